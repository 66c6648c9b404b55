"""Whether a validated model is clearly miscalibrated, or clearly worse than its comparator, over all its landmarks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.validation import metrics
from cohortwatch.validation.calibration import calibration_slope
from cohortwatch.validation.metrics import Measure
from cohortwatch.validation.pooling import pooled, pooled_brier
from cohortwatch.validation.result import Validation
from cohortwatch.validation.sample import ScoredSample, in_common, samples_at, windows_of

TABLE = "failed_checks"
# A check fails if the estimate lies outside its range, and its 95% interval leaves out the ideal.
RATIO_RANGE, LOWEST_SLOPE = (0.8, 1.25), 0.6
_SENTENCES = {
    "too_low": "Its risks are too low: {estimate:.2f} times as many events were seen as it expected ({limits}).",
    "too_high": "Its risks are too high: only {estimate:.2f} times as many events were seen as it expected ({limits}).",
    "too_extreme": "Its risks are too extreme: the calibration slope is {estimate:.2f} ({limits}), where 1 is right.",
    "flat": "Its higher risks do not go with more events: the calibration slope is {estimate:.2f} ({limits}).",
    "worse": "Values at entry alone do better: its Brier score is {estimate:.2f} times theirs ({limits}).",
}


def with_checks(own: Validation, comparator: Validation | None, cohort: Cohort, calibrated: bool) -> Validation:
    """With the table of any failed checks. `calibrated`: whether its numbers are meant as these people's risks."""
    windows = [window for window in windows_of(own.metrics) if np.isfinite(window.as_of)]
    samples = samples_at(own.risks, cohort, windows)
    judged = [position for position, sample in enumerate(samples) if len(sample) and sample.weights.enough]
    samples = [samples[position] for position in judged]
    failed: list[tuple[str, float, float, float]] = []
    if samples and calibrated:
        failed += _miscalibrated(samples, len(cohort))
    if samples and calibrated and comparator and not own.in_sample:
        theirs = samples_at(comparator.risks, cohort, [windows[position] for position in judged])
        failed += _worse(samples, theirs, len(cohort))
    if not failed:
        return own
    return replace(
        own, tables=own.tables | {TABLE: pd.DataFrame(failed, columns=["check", "estimate", "lower", "upper"])}
    )


def failures(validation: Validation | None) -> list[str]:
    """In sentences; none for a run that passed, or was not validated."""
    if validation is None or (table := validation.tables.get(TABLE)) is None:
        return []
    said = [
        _SENTENCES[check].format(estimate=estimate, limits=f"95% interval {lower:z.2f} to {upper:z.2f}")
        for check, estimate, lower, upper in table.itertuples(index=False)
    ]
    return [" ".join(["This model failed its check.", *said])]


def _miscalibrated(samples: list[ScoredSample], people: int) -> Iterator[tuple[str, float, float, float]]:
    observed = pooled((metrics.mean(sample.weights, 1, 0) for sample in samples), samples, people)
    means = (Measure(one.risk.mean(), (one.risk - one.risk.mean()) / len(one)) for one in samples)
    ratio, lower, upper = metrics.ratio(observed, pooled(means, samples, people), "log").confidence_interval()
    if ratio > RATIO_RANGE[1] and lower > 1:
        yield "too_low", ratio, lower, upper
    if ratio < RATIO_RANGE[0] and upper < 1:
        yield "too_high", ratio, lower, upper
    slopes = {sample: calibration_slope(sample.risk, sample.weights) for sample in samples}
    if slopes := {sample: slope for sample, slope in slopes.items() if np.isfinite(slope.estimate)}:
        slope, lower, upper = pooled(slopes.values(), list(slopes), people).confidence_interval()
        if slope < LOWEST_SLOPE and upper < 1:
            yield "too_extreme" if slope > 0 else "flat", slope, lower, upper


def _worse(
    own: list[ScoredSample], theirs: list[ScoredSample], people: int
) -> Iterator[tuple[str, float, float, float]]:
    pairs = [in_common([first, second]) for first, second in zip(own, theirs, strict=True)]
    first, second = (pooled_brier([pair[side] for pair in pairs], people) for side in (0, 1))
    ratio, lower, upper = metrics.ratio(first, second, "log").confidence_interval()
    if lower > 1:
        yield "worse", ratio, lower, upper
