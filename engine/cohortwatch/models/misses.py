"""Biopsies that miss, for any family: the sensitivity that a fit goes by, and risks that allow for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.base import checked
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.cohort.observation import PERFECT, Sensitivity
from cohortwatch.models.contract import Fit, Summary, risk_table
from cohortwatch.models.imaging import MOST_IMAGING, Imaging
from cohortwatch.models.onset import Detection, OnsetIntervals
from cohortwatch.models.scans import ScanModel, prompting_scans, with_scans
from cohortwatch.models.spec import ModelSpec
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.binned_onset import rises_within

_STATE_IT = (
    "State `biopsy_sensitivity` in the question (1 if a biopsy never misses), and fit the model again. In the app, "
    "the question is on the Cohort page."
)
UNSTATED = f"Schedules and delays depend on how often a biopsy misses, and this model was not told. {_STATE_IT}"
_TAKEN_AS_PERFECT = (
    "No `biopsy_sensitivity` is stated, so every negative biopsy is taken at its word. If biopsies miss, these risks "
    "are too low after one. No schedule or delay is given until it is stated."
)

Predict = Callable[[History, Sequence[float], bool], pd.DataFrame]


def for_model(spec: ModelSpec, cohort: Cohort) -> Cohort:
    """With the model's usual sensitivity, if the question has none, and reading its scans or else the cohort's."""
    usual = spec.usual_sensitivity
    cohort = replace(cohort, sensitivity=usual) if usual and not cohort.observation.sensitivity else cohort
    return with_scans(cohort, spec.imaging, getattr(spec, "imaging_accuracy", "cohort"))


def as_fitted(summary: Summary, cohort: Cohort) -> Cohort:
    """With the sensitivity that a fit went by, unless the question states one, so that it is scored as it was meant."""
    if not cohort.by_biopsy or cohort.question.biopsy_sensitivity or summary.sensitivity_unstated:
        return cohort
    assumed = summary.assumed_sensitivity or PERFECT
    return cohort if assumed == (cohort.observation.sensitivity or PERFECT) else replace(cohort, sensitivity=assumed)


def holding_sensitivity(summary: Summary, sensitivity: float) -> Summary:
    """The summary of the same fit, moved to a sensitivity that is held fixed."""
    held = checked(Sensitivity, {"mean": sensitivity}, "The sensitivity")
    told = {"sensitivity": held.mean, "assumed_sensitivity": held, "sensitivity_unstated": False}
    return summary.model_copy(update=told)


def with_sensitivity(summary: Summary, cohort: Cohort, estimate: float | None = None) -> Summary:
    """The summary of a fit to `cohort`, with what it took the sensitivity to be."""
    observation = cohort.observation
    assumed = observation.sensitivity
    fields = {
        "sensitivity": observation.detection_chance if estimate is None else estimate,
        "assumed_sensitivity": assumed,
        "sensitivity_unstated": observation.interval_censored and assumed is None,
    }
    notes = [_TAKEN_AS_PERFECT] if fields["sensitivity_unstated"] else []
    if assumed and observation.misses:
        spread = f", give or take {assumed.sd:.0%}" if assumed.sd else ""
        notes.append(f"Biopsies are taken to find {assumed.mean:.0%} of the events that have happened{spread}.")
    if isinstance(scans := cohort.scans, ScanModel):
        prompting = [cohort.about.name(name) for name in scans.names if name in scans.prompting]
        notes += [f"The {name} results decide who is biopsied, so the risks allow for them." for name in prompting]
    return summary.model_copy(update=fields | {"notes": tuple(dict.fromkeys([*summary.notes, *notes]))})


def with_prompting_scans(spec: ModelSpec, cohort: Cohort) -> ModelSpec:
    """A model that can take `imaging` takes the scans that prompt biopsies, whether or not it was given them."""
    if not spec.takes_imaging() or getattr(spec, "imaging_accuracy", "cohort") != "cohort":
        return spec
    read = *spec.marker_names, *spec.carried
    names = dict.fromkeys([*spec.imaging, *(name for name in prompting_scans(cohort) if name not in read)])
    return spec.model_copy(update={"imaging": tuple(names)[:MOST_IMAGING]})


def implied_scans(spec: ModelSpec, cohort: Cohort) -> tuple[tuple[Imaging, ...], tuple[Floats, ...]]:
    """For a family without `imaging`: the scans that prompt biopsies or that it carries, and their accuracies.

    Where scans decide, a man's long run without a biopsy is good news, which his risk must weigh. The fit has weighed
    its intervals by a carried scan too, so the term `last(x)` holds only what a score says before the event begins.
    """
    if not isinstance(scans := cohort.scans, ScanModel):
        return (), ()
    names = {*scans.prompting, *spec.carried} - {marker.name for marker in spec.markers}
    kept = [k for k, name in enumerate(scans.names) if name in names]
    imaging = tuple(scans.imaging[k].model_copy(update={"rounds": True}) for k in kept)
    return imaging, tuple(scans.accuracies[k] for k in kept)


def takes_biopsies_at_their_word(fit: Fit, cohort: Cohort) -> bool:
    """Whether a fit is older than the sensitivity that fitting it again would go by."""
    return not fit.summary.assumed_sensitivity and for_model(fit.spec, cohort).observation.misses


def refit_cautions(fit: Fit, cohort: Cohort) -> list[str]:
    """Why a fit that took biopsies as perfect, without being told so, should be replaced."""
    target = fit.spec.target(cohort.question)
    # Being diagnosed during follow-up is observed as it is.
    if not cohort.by_biopsy or fit.summary.assumed_sensitivity or (target.by_class and not target.horizon):
        return []
    taken, observation = "This model takes every negative biopsy at its word", for_model(fit.spec, cohort).observation
    if observation.misses:
        return [
            f"{taken}, though a biopsy misses {cohort.event} about {1 - observation.detection_chance:.0%} of the time. "
            "Its risks after a biopsy, and its delays, are too low. Refit it on the Review page, and approve the refit."
        ]
    return [] if observation.sensitivity else [f"{taken}. If biopsies miss, its risks are too low. {_STATE_IT}"]


def allowing_for_misses(
    predict: Predict,
    history: History,
    horizons: Sequence[float],
    bands: bool,
    sensitivity: float,
    imaging: Sequence[Imaging] = (),
    accuracies: Sequence[Floats] = (),
) -> pd.DataFrame:
    """The risk table of a model that counts its risks from `free_until`, given biopsies that miss and any scans.

    With w_j the weights of `OnsetIntervals`, summing by parts gives Σ π_j risk(u | free at t_j), where
    π_j ∝ (w_{j+1} - w_j) S(t_j), and S(t_j) ∝ 1 / (1 - risk(now | free at t_j)). The limits of a band are mixed
    likewise, which takes their errors to move together.
    """
    if (sensitivity == 1 and not imaging) or not history.interval_censored or not len(history):
        return predict(history, horizons, bands)
    intervals = OnsetIntervals.of(history, history.free_until, sensitivity < 1, imaging)
    row, first = intervals.row, intervals.first[:-1]
    weights = intervals.relative_weights(Detection.at(sensitivity, accuracies))[:, 0]
    rise = rises_within(weights, first)
    table = predict(history.take(row).with_biopsies(np.arange(len(row)), intervals.start), [0.0, *horizons], bands)
    limits = table[["risk", "lower", "upper"]].to_numpy(float).reshape(len(row), len(horizons) + 1, -1, 3)
    share = rise / np.maximum(1 - limits[:, 0, :, 0].sum(axis=1), 1e-9)
    share /= np.add.reduceat(share, first)[row]
    risk, lower, upper = np.moveaxis(np.add.reduceat(limits[:, 1:] * share[:, None, None, None], first), -1, 0).clip(
        0, 1
    )
    outcomes = table["outcome"].iloc[: limits.shape[2]].tolist()
    return risk_table(history, horizons, outcomes, risk, np.minimum(lower, risk), np.maximum(upper, risk))
