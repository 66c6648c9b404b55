"""Applying a protocol to a cohort: its own names for the tests, its scans, and what stands in for no protocol."""

from collections.abc import Collection, Mapping
from typing import cast

import numpy as np

from cohortwatch.base import per_year
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.records import Metadata
from cohortwatch.errors import SpecError, listing
from cohortwatch.models.contract import Fit, ReadsScans
from cohortwatch.presets.gleason import RANKS
from cohortwatch.presets.mri import LOWEST_POSITIVE, SCORES
from cohortwatch.schedules.protocols import PRIAS, STAND_IN, ImagingRule, SurveillanceProtocol, Timetable

PSA = "psa"
NO_PROTOCOL = "There are no schedules until this cohort has a protocol with biopsies. Set one on the Review page."


def is_prostate(cohort: Cohort, fit: Fit) -> bool:
    """Whether a prostate protocol may stand in unasked: there is PSA, a Gleason grade or the PRIAS model."""
    has_psa = PSA in (marker.lower() for marker in cohort.markers)
    return has_psa or fit.spec.published_names != {} or bool(cohort.biopsies["result"].isin(list(RANKS)).any())


def compared_with(protocol: SurveillanceProtocol | None, cohort: Cohort, fit: Fit) -> SurveillanceProtocol:
    """The protocol that a cohort's schedules are matched to."""
    if protocol and protocol.has_biopsies:
        return protocol
    if not is_prostate(cohort, fit):
        raise SpecError(NO_PROTOCOL)
    return STAND_IN


def default_protocol(cohort: Cohort, fit: Fit) -> SurveillanceProtocol:
    if not is_prostate(cohort, fit):
        raise SpecError(
            "Say which protocol the schedules are to match, such as protocol={'biopsies': {'then_every': 2}, "
            "'minimum_gap': 1}. The default, PRIAS, is for prostate cancer, and this cohort has no PSA or "
            "Gleason grades."
        )
    return PRIAS


def in_own_names(
    protocol: SurveillanceProtocol, markers: Collection[str], aliases: Mapping[str, str] = {}
) -> SurveillanceProtocol:
    """With each test named as among `markers`, whatever its case, or else as in `aliases`. Others keep their names."""
    spelling = {**aliases, **{marker.lower(): marker for marker in markers}}

    def own(name: str) -> str:
        return name if name in markers else spelling.get(name.lower(), name)

    rules = {"doubling": protocol.doubling, "imaging": protocol.imaging}
    renamed = {key: rule and rule.model_copy(update={"marker": own(rule.marker)}) for key, rule in rules.items()}
    return protocol.model_copy(update=renamed | {"visits": {own(name): one for name, one in protocol.visits.items()}})


def preset_in(
    preset: SurveillanceProtocol, about: Metadata, markers: Collection[str], aliases: Mapping[str, str] = {}
) -> SurveillanceProtocol:
    """In a cohort's own names. Where its scan is yes or no, yes is suspicious."""
    protocol = in_own_names(preset, markers, aliases)
    if protocol.imaging and about.variable(protocol.imaging.marker).is_yes_no:
        return protocol.model_copy(update={"imaging": protocol.imaging.model_copy(update={"suspicious": 1.0})})
    return protocol


def preset_for(preset: SurveillanceProtocol, cohort: Cohort, fit: Fit) -> SurveillanceProtocol:
    """The model says which result is the scan and, if it is a published one, which is PSA."""
    scans = {preset.imaging.marker: fit.spec.imaging[0]} if preset.imaging and len(fit.spec.imaging) == 1 else {}
    protocol = preset_in(preset, cohort.about, cohort.markers, fit.spec.published_names | scans)
    rule = protocol.imaging
    scores = _scores(fit, rule.marker) if rule and rule.marker in fit.spec.imaging else []
    if rule and 0 in scores and max(scores) == LOWEST_POSITIVE:
        raise SpecError(
            f"The {preset.name} protocol takes scores from 1 to 5, of which 4 and 5 are suspicious, but "
            f"'{rule.marker}' runs from 0 to 4. Number it from 1, or give a protocol with its own `suspicious`."
        )
    return protocol


def check_rules(protocol: SurveillanceProtocol, cohort: Cohort, fit: Fit) -> None:
    """A rule that could never fire, or whose worth the model cannot see, would make the protocol look slower than it
    is, and so make every personalised biopsy later."""
    if (rule := protocol.doubling) and rule.marker not in cohort.markers:
        raise SpecError(
            f"The {protocol.name} protocol's doubling rule reads '{rule.marker}', and the model's cohort has only "
            f"{listing(cohort.markers) or 'biopsies'}. Give a protocol whose rule names one of its markers."
        )
    if not (trigger := protocol.trigger):
        return
    if trigger.marker not in fit.spec.imaging:
        raise SpecError(
            f"The {protocol.name} protocol has a biopsy after a suspicious '{trigger.marker}', which this model does "
            "not read, so it cannot tell what the protocol finds. Fit a model with that result under `imaging`."
        )
    scores = _scores(fit, trigger.marker)
    if not min(scores) < trigger.suspicious <= max(scores):
        raise SpecError(
            f"The {protocol.name} protocol calls '{trigger.marker}' suspicious from {trigger.suspicious:g}, but its "
            f"scores run from {min(scores):g} to {max(scores):g}. Correct the protocol."
        )


def scans_read(protocol: SurveillanceProtocol, cohort: Cohort, fit: Fit) -> ImagingRule | None:
    """The scans that the model reads: as the protocol has them or, where it has none, as often as the cohort did."""
    if protocol.imaging and protocol.imaging.marker in fit.spec.imaging:
        return protocol.imaging
    if not fit.spec.imaging:
        return None
    marker, quarter = fit.spec.imaging[0], per_year(cohort.about.time_unit) / 4
    scans = cohort.measurements[cohort.measurements["marker"] == marker]
    intervals = scans.groupby("subject")["time"].diff().dropna()
    every = max(round(intervals.median() / quarter), 1) * quarter if len(intervals) else None
    top = max(_scores(fit, marker))
    suspicious = LOWEST_POSITIVE if top == SCORES[-1] else top
    timetable = protocol.visits.get(marker, Timetable(then_every=every))
    return ImagingRule(marker=marker, scans=timetable, suspicious=suspicious, triggers_biopsy=False)


def longest_without_scan(rule: ImagingRule, horizon: float) -> float:
    return float(np.diff([0, *rule.scans.until(horizon), horizon]).max())


def _scores(fit: Fit, marker: str) -> list[float]:
    return [score for group in cast(ReadsScans, fit).imaging_of(marker).scores for score in group]
