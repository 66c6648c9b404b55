"""Harrell's bootstrap: how much better a model looks on the people it was fitted to."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

from cohortwatch.errors import FitError
from cohortwatch.models.resampling import Failure, Fitted, Request
from cohortwatch.numerics.arrays import Floats
from cohortwatch.parallel import Progress
from cohortwatch.validation.sample import LandmarkWindow, ScoredSample, samples_at
from cohortwatch.validation.scoring import MEASURES, measure

_KEYS = ["metric", "as_of", "horizon"]
_UNBOUNDED = {"calibration_slope": (-np.inf, np.inf), "observed_over_expected": (0, np.inf)}


def optimism(
    fitted: Fitted, request: Request, windows: list[LandmarkWindow], resamples: int, workers: int, progress: Progress
) -> tuple[pd.DataFrame, list[str]]:
    """Each measure's `optimism`, with the `resamples` that gave it and those that `failed`; and notes."""
    work = partial(_resample, fitted, request, windows)
    results = list(fitted.repeat(work, range(resamples), workers, progress, "resample"))
    reasons = Counter(result.reason for result in results if isinstance(result, Failure))
    note = f"Bootstrap resamples that could not be fitted, and are left out: {reasons.total()} of {resamples}."
    note += "".join(f" Most often: {reason}" for reason, _ in reasons.most_common(1))
    if 2 * reasons.total() > resamples:
        raise FitError(f"{note} Simplify the model, or choose another validation method.")
    gaps = pd.DataFrame([result for result in results if not isinstance(result, Failure)])
    table = pd.DataFrame([(name, *window) for window in windows for name in MEASURES], columns=_KEYS)
    # A resample whose risks hardly vary has a slope of any size, which would swamp a mean.
    typical = gaps.mean().mask(table["metric"] == "calibration_slope", gaps.median())
    table = table.assign(optimism=typical, resamples=gaps.count(), failed=resamples - gaps.count())
    return table[table["resamples"] > 0].reset_index(drop=True), [note]


def corrected(metrics: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The metrics with estimate and interval moved by the optimism; and its table with the `apparent` values."""
    shift = metrics[_KEYS].merge(table, how="left")["optimism"].fillna(0)
    low, high = np.array([_UNBOUNDED.get(name, (0, 1)) for name in metrics["metric"]]).T
    moved = {
        name: metrics[name].where(shift == 0, np.clip(metrics[name] - shift, low, high))
        for name in ("estimate", "lower", "upper")
    }
    apparent = metrics[_KEYS].assign(apparent=metrics["estimate"], corrected=moved["estimate"])
    return metrics.assign(**moved), apparent.merge(table)


def _resample(fitted: Fitted, request: Request, windows: list[LandmarkWindow], number: int) -> Floats:
    """Each measure on the resample, less the same on the whole cohort, both from the resample's fit."""
    cohort = fitted.cohort
    drawn = np.sort(np.random.default_rng([fitted.seed, number]).integers(len(cohort), size=len(cohort)))
    copies = np.bincount(drawn, minlength=len(cohort))
    gaps = []
    for window, whole in zip(
        windows, samples_at(request.of(fitted.refit(cohort.take(drawn))), cohort, windows), strict=True
    ):
        own = whole.take(np.repeat(np.arange(len(whole)), copies[whole.subject]))
        gaps.append(_estimates(own, window) - _estimates(whole, window))
    return np.concatenate(gaps)


def _estimates(sample: ScoredSample, window: LandmarkWindow) -> Floats:
    found = measure(sample, ranked=bool(np.isfinite(window.as_of)))
    return np.array([found[name].estimate if name in found else np.nan for name in MEASURES])
