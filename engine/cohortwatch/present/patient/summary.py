"""The answer first: where a patient stands."""

import numpy as np
import pandas as pd

from cohortwatch.base import per_year
from cohortwatch.clinic.assessment import Assessment
from cohortwatch.clinic.patient import TYPED, Patient
from cohortwatch.clinic.scan_today import scan_of
from cohortwatch.clinic.worklist import REPEAT_TEST
from cohortwatch.present.patient.markers import main_markers, marker_charts, reading
from cohortwatch.present.patient.risk import misses_notes, risk_chart, risk_figures
from cohortwatch.present.patient.scans import scan_figures, scan_first
from cohortwatch.present.section import Headline, Section
from cohortwatch.schedules.protocols import DOUBLING_TIME, SUSPICIOUS_SCAN, TINY, doubling
from cohortwatch.words import duration, outcome_name

HINDSIGHT = "The figures are from the markers up to the last visit. The model may have learned from this patient."
_WHY_SOONER = {DOUBLING_TIME: " (short doubling time)", SUSPICIOUS_SCAN: " (suspicious MRI)"}


def summary_section(assessment: Assessment) -> Section:
    """Who, the next biopsy, the risk and the latest value; then the main marker beside the risk to come."""
    patient, markers = assessment.patient, main_markers(assessment)[:1]
    title = "Typed-in patient" if patient.key == TYPED else f"Patient {patient.cohort.people['label'].iloc[0]}"
    latest = [_latest(assessment, marker) for marker in markers if marker != scan_of(assessment)]
    return Section(
        title,
        _standing(patient),
        alerts=[*assessment.cautions, *_not_today(patient)],
        warnings=[*_ended(patient), *attention(assessment.reasons), *assessment.warnings],
        notes=[HINDSIGHT] if assessment.by_class and not patient.followed else misses_notes(assessment),
        figures=[
            *_to_repeat(assessment),
            *_next_biopsy(assessment),
            *risk_figures(assessment),
            *latest,
            *scan_figures(assessment),
        ],
        charts=marker_charts(assessment, markers) + ([risk_chart(assessment)] if assessment.looks_ahead else []),
    )


def attention(reasons: pd.DataFrame) -> list[str]:
    """Why the review lists a patient, from their rows of its `reasons`."""
    if reasons.empty:
        return []
    held = reasons["held"].iloc[0]
    start = f"Held back from the worklist ({held})." if reasons["held"].all() else "On the worklist."
    return [" ".join([start, *(reasons["reason"] + " – " + reasons["detail"] + ".")])]


def _ended(patient: Patient) -> list[str]:
    if patient.followed or not patient.cohort.timed:
        return []
    found = " found" if patient.cause in patient.cohort.question.biopsy_events else ""
    what = f"Left ({patient.left})" if patient.left else outcome_name(patient.cause)
    return [f"{what}{found} {patient.on(patient.now)}. Surveillance has ended: do not act on an earlier list or plan."]


def _not_today(patient: Patient) -> list[str]:
    if not patient.earlier:
        return []
    return [
        f"Shown as of {patient.when(patient.now)}, an earlier visit: 'today' and 'now' mean that day, and later "
        "results are left out. Do not act on this view."
    ]


def _standing(patient: Patient) -> str:
    about, cohort, entry = patient.about, patient.cohort, patient.history.covariates.iloc[0]
    sentences = [f"Entered {patient.on(0)}"] if patient.dated else []
    sentences += [
        f"{about.name(name)} at entry {entry[name]:.0f}"
        for name in entry.index
        if name.lower() == "age" and isinstance(entry[name], float) and pd.notna(entry[name])
    ]
    sentences += [f"Site {site}"] if (site := cohort.people["site"].iloc[0]) else []
    last = patient.history.free_until.item()
    if not patient.followed:
        what = f"Left ({patient.left})" if patient.left else f"{outcome_name(patient.cause)} recorded"
        sentences.append(f"Followed for {duration(patient.now, about.time_unit)}" if cohort.timed else what)
    elif cohort.by_biopsy:
        sentences.append(f"Under surveillance for {duration(patient.now, about.time_unit)}")
        sentences.append(f"Last negative biopsy {patient.on(last)}" if last > 0 else "No biopsy since entry")
    elif cohort.timed:
        sentences.append(f"No {' or '.join(cohort.causes)} in {duration(patient.now, about.time_unit)}")
    else:
        sentences.append(f"No {' or '.join(cohort.causes)} recorded")
    return ". ".join(sentences) + "."


def _to_repeat(assessment: Assessment) -> list[Headline]:
    patient = assessment.patient
    effect = "The risks here may be too low." if assessment.model else "No risk is shown, since it may be far too low."
    return [
        Headline(
            REPEAT_TEST,
            f"{patient.about.name(one.marker)} {reading(patient, one.marker, one.value)}",
            f"The model takes this result ({patient.when(one.time)}) "
            f"{'to be out of date' if one.old else 'for an error'}. {effect}",
        )
        for one in assessment.to_repeat.itertuples()
    ]


def _next_biopsy(assessment: Assessment) -> list[Headline]:
    """An overdue biopsy comes first, whatever the personalised schedule says."""
    patient, protocol, fixed = assessment.patient, assessment.protocol, assessment.protocol_biopsy
    if not (patient.followed and patient.cohort.by_biopsy):
        return []
    figures, by_protocol = [], ""
    if protocol and fixed is not None:
        when = patient.when(fixed["due"])
        why = _WHY_SOONER.get(fixed["reason"], "")
        by_protocol = (
            f"{protocol.name} protocol: {'due since ' if fixed['due'] < patient.now - TINY else ''}{when}{why}"
        )
        if assessment.biopsy_overdue:
            figures, by_protocol = [Headline("Biopsy overdue", f"Since {when}", f"{protocol.name} protocol{why}")], ""
        elif not assessment.scheduled:
            figures = [Headline("Next biopsy, by protocol", assessment.due(fixed["due"]), by_protocol)]
    if assessment.scheduled:
        plan = assessment.next_biopsy
        closing = "None is planned before this, the model's horizon. " if plan["basis"] == "horizon" else ""
        note = scan_first(assessment) + closing + by_protocol
        figures.append(Headline("Next biopsy, personalised", assessment.due(plan["due"]), note))
    return figures


def _latest(assessment: Assessment, marker: str) -> Headline:
    patient, protocol, last = assessment.patient, assessment.protocol, assessment.patient.values(marker).iloc[-1]
    notes = [patient.when(last["time"])]
    if protocol and protocol.doubling and protocol.doubling.marker == marker:
        time = doubling(protocol.doubling, patient.history)[0].item()
        years = time / per_year(patient.about.time_unit)
        shown = duration(years, "years") if years >= 1 else duration(12 * years, "months")
        notes += [f"doubles in {shown}"] if time <= 3 * protocol.doubling.within else []
    if patient.followed and np.isfinite(due := assessment.marker_due(marker)):
        notes.append(f"{'due since' if due < patient.now - TINY else 'next'} {patient.when(due)}")
    return Headline(
        f"Latest {patient.about.axis(marker)}", reading(patient, marker, last["value"], last["limit"]), "; ".join(notes)
    )
