"""Summaries of each marker's values up to a landmark.

None of them falls when the latest value rises, or when all values rise alike. A risk that rises with each summary
therefore rises with the marker.
"""

import math

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.kernels import compiled

SUMMARIES = ("last", "recent mean", "mean", "fitted value", "fitted slope", "recent slope")
LAST, RECENT_MEAN, MEAN, FITTED_VALUE, FITTED_SLOPE, RECENT_SLOPE = range(len(SUMMARIES))
# As shares of the length of follow-up: the time over which a value's weight falls by a factor of e.
_MEAN_MEMORY, _SLOPE_MEMORY = 0.05, 0.2


@compiled(error_model="numpy")
def summarise(
    first: Ints, marker: Ints, time: Floats, y: Floats, owner: Ints, as_of: Floats, line: Floats, ratios: Floats
) -> Floats:
    """(rows, markers, SUMMARIES) from the values of each row's `owner` up to its `as_of`.

    Owner i has the values first[i]:first[i + 1], in order of time. `line` and `ratios` are of `RandomLines`, which
    gives the fitted value and slope (empirical Bayes estimates). Without a value, a person is on the average line.
    """
    markers = len(line)
    out = np.empty((len(owner), markers, 6))
    plain, recent, weighted = np.empty((markers, 5)), np.empty((markers, 2)), np.empty((markers, 5))
    latest = np.empty((markers, 2))
    for row in range(len(owner)):
        plain[:], recent[:], weighted[:] = 0.0, 0.0, 0.0
        for i in range(first[owner[row] + 1] - 1, first[owner[row]] - 1, -1):
            if time[i] > as_of[row]:
                continue
            m, t = marker[i], max(time[i], 0.0)
            if plain[m, 0] == 0:
                latest[m, 0], latest[m, 1] = time[i], y[i]
            residual = y[i] - line[m, 0] - line[m, 1] * t
            _add(plain[m], 1.0, t, residual)
            _add(weighted[m], math.exp((time[i] - latest[m, 0]) / _SLOPE_MEMORY), t, residual)
            weight = math.exp((time[i] - latest[m, 0]) / _MEAN_MEMORY)
            recent[m, 0] += weight
            recent[m, 1] += weight * y[i]
        for m in range(markers):
            average = line[m, 0] + line[m, 1] * as_of[row]
            count, t, tt, r, tr = plain[m]
            if count == 0:
                out[row, m, :4], out[row, m, 4:] = average, line[m, 1]
                continue
            determinant = (count + ratios[m, 0]) * (tt + ratios[m, 1]) - t * t
            level = ((tt + ratios[m, 1]) * r - t * tr) / determinant
            slope = ((count + ratios[m, 0]) * tr - t * r) / determinant
            out[row, m, 0] = latest[m, 1]
            out[row, m, 1] = recent[m, 1] / recent[m, 0]
            out[row, m, 2] = line[m, 0] + (r + line[m, 1] * t) / count
            out[row, m, 3] = average + level + slope * as_of[row]
            out[row, m, 4] = line[m, 1] + slope
            count, t, tt, r, tr = weighted[m]
            out[row, m, 5] = line[m, 1] + (tr - t * r / count) / (tt - t * t / count + ratios[m, 1])
    return out


@compiled()
def _add(sums: Floats, weight: float, t: float, residual: float) -> None:
    sums[0] += weight
    sums[1] += weight * t
    sums[2] += weight * t * t
    sums[3] += weight * residual
    sums[4] += weight * t * residual


def load_kernels() -> None:
    none, empty, nobody = np.zeros(0, np.intp), np.zeros(0), np.zeros((0, 2))
    summarise(np.zeros(1, np.intp), none, empty, empty, none, empty, nobody, nobody)
