"""What biopsies and scans of a known accuracy say of when an event began, and what the next scan may show."""

import numpy as np

from cohortwatch.base import Frozen
from cohortwatch.cohort.history import History
from cohortwatch.models.contract import GivesCurves
from cohortwatch.models.imaging import Imaging
from cohortwatch.models.onset import Detection, OnsetIntervals
from cohortwatch.numerics.arrays import Array, Floats
from cohortwatch.numerics.landmark.outcomes import OnsetWeights


class KnownAccuracy(Frozen):
    """The biopsy's sensitivity and each imaging's accuracy. A landmark model is told them, and learns neither."""

    sensitivity: float = 1.0
    imaging: tuple[Imaging, ...] = ()
    accuracies: tuple[Array, ...] = ()

    def weights(self, history: History, found: Floats | None = None) -> OnsetWeights:
        """`found` is the time of each row's positive biopsy, or infinite."""
        intervals = OnsetIntervals.of(history, history.free_until, self.sensitivity < 1, self.imaging, found)
        logs = intervals.log_weights(Detection.at(self.sensitivity, self.accuracies))[:, 0]
        first, last = intervals.first[:-1], intervals.first[1:] - 1
        weight = np.exp(logs - np.maximum.reduceat(logs, first)[intervals.row])
        starts = intervals.padded_starts()
        own = np.minimum(first[:, None] + np.arange(starts.shape[1]), last[:, None])
        return OnsetWeights(starts, np.pad(weight[own], ((0, 0), (1, 0))))

    def imaging_of(self, name: str) -> Imaging:
        return self.imaging[self._position(name)]

    def score_chances(self, fit: GivesCurves, history: History, name: str) -> Floats:
        """As `ReadsScans` gives them, with the onsets of `fit`."""
        position = self._position(name)
        onsets = OnsetIntervals.of(history, history.free_until, self.sensitivity < 1, self.imaging)
        reached = fit.curves(history, np.c_[onsets.padded_starts(), history.as_of])
        return onsets.score_chances(position, self.accuracies[position], reached)

    def _position(self, name: str) -> int:
        return [one.name for one in self.imaging].index(name)
