"""What biopsies say of when an event began."""

import numpy as np

from cohortwatch.cohort.history import History
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.landmark.outcomes import OnsetWeights


def onset_weights(history: History, sensitivity: float, found: Floats | None = None) -> OnsetWeights:
    row, time = history.negative_biopsies
    count = np.bincount(row, minlength=len(history))
    times = np.zeros((len(history), count.max(initial=0) + 1))
    times[row, np.arange(len(row)) - np.searchsorted(row, row)] = time
    if found is not None:
        times[:, -1] = np.nan_to_num(found)
    weight = (1 - sensitivity) ** (count[:, None] - np.arange(times.shape[1] + 1)).clip(0).astype(float)
    if found is not None:
        weight[:, -1] = np.isnan(found)
    return OnsetWeights(np.maximum.accumulate(times, axis=1), weight)
