"""Measures summed over several landmarks, whose samples share people."""

from collections.abc import Iterable, Sequence

import numpy as np

from cohortwatch.validation import metrics
from cohortwatch.validation.metrics import Measure
from cohortwatch.validation.sample import ScoredSample


def pooled(measures: Iterable[Measure], samples: Sequence[ScoredSample], people: int) -> Measure:
    """The mean of a measure of each sample, weighted by its size. A person's influences add up over the samples."""
    total = sum(map(len, samples))
    estimate, influence = 0.0, np.zeros(people)
    for measure, sample in zip(measures, samples, strict=True):
        estimate += measure.estimate * len(sample) / total
        influence[sample.subject] += measure.influence * len(sample) / total
    return Measure(estimate, influence)


def pooled_brier(samples: Sequence[ScoredSample], people: int) -> Measure:
    return pooled((metrics.brier(sample.risk, sample.weights) for sample in samples), samples, people)
