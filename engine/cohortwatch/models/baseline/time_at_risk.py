"""How much a cohort can say of a window in which it had no event."""

import numpy as np

from cohortwatch.base import Frozen
from cohortwatch.numerics.arrays import Array, Floats, Ints

PIECES = 64


class TimeAtRisk(Frozen):
    """Person-time, weighted by each person's hazard ratio: E(t) = ∫ Σ ratio_i Y_i(s) ds up to t, in each stratum.

    first, step: (strata,) of an even grid over the stratum's follow-up. total: (strata, PIECES + 1) E on that grid.
    """

    first: Array
    step: Array
    total: Array

    @classmethod
    def of(cls, entry: Floats, end: Floats, ratio: Floats, stratum: Ints, strata: int) -> "TimeAtRisk":
        first, last = np.full(strata, end.max()), np.full(strata, entry.min())
        np.minimum.at(first, stratum, entry)
        np.maximum.at(last, stratum, end)
        step = np.where(last > first, last - first, 1.0) / PIECES

        def time_since(times: Floats) -> Floats:
            position = ((times - first[stratum]) / step[stratum]).clip(0, PIECES)
            cell = stratum * (PIECES + 1) + np.ceil(position).astype(np.intp)
            count, moment = (
                np.bincount(cell, weight, strata * (PIECES + 1)).reshape(strata, -1).cumsum(axis=1)
                for weight in (ratio, ratio * position)
            )
            return (count * np.arange(PIECES + 1) - moment) * step[:, None]

        return cls(first=first, step=step, total=time_since(entry) - time_since(end))

    def mean_at_risk(self, start: Floats, ends: Floats, stratum: Ints | None) -> Floats:
        """(n, k) the mean weighted size of the risk set from `start` (n,) to `ends` (n, k); zero for no time."""
        own = np.zeros((1, 1), np.intp) if stratum is None else stratum[:, None]
        position = ((np.c_[start, ends] - self.first[own]) / self.step[own]).clip(0, PIECES)
        piece = np.minimum(position.astype(np.intp), PIECES - 1)
        before, after = self.total[own, piece], self.total[own, piece + 1]
        total = before + (position - piece) * (after - before)
        length = ends - start[:, None]
        return np.divide(total[:, 1:] - total[:, :1], length, out=np.zeros(length.shape), where=length > 0)
