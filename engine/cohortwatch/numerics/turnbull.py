"""Turnbull's nonparametric maximum-likelihood estimate of a distribution, from intervals (left, right]."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from cohortwatch.numerics.arrays import Floats, Ints, Mask

MOST_CELLS = 1000
MOST_STEPS = 2000
TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Turnbull:
    """`mass` (m,) lies on the cells (start, stop]; observation i covers cells first[i] to last[i] - 1."""

    start: Floats
    stop: Floats
    mass: Floats
    first: Ints
    last: Ints

    def reached(self, times: Floats) -> Floats:
        """(times, m): the share of each cell's mass by each time. The data do not place it, so it is spread evenly."""
        return np.clip((times[:, None] - self.start) / (self.stop - self.start), 0, 1)

    def shares(self, some: Mask, among: Mask) -> Floats:
        """(m,): of the mass that the observations `among` put on each cell, the part from `some` of them."""
        part, whole = (_covering(self.first, self.last, one / self._chances(), len(self.mass)) for one in (some, among))
        return np.divide(part, whole, out=np.zeros_like(part), where=whole > 1e-9)

    def variance(self, weights: Floats) -> Floats:
        """Of each row of `weights` @ mass, from the observed information of the distribution function."""
        size = len(self.mass) + 1
        pairs = np.bincount(self.first * size + self.last, self._chances() ** -2.0, size**2).reshape(size, size)
        pairs += pairs.T
        information = (np.diag(pairs.sum(axis=1)) - pairs)[1:-1, 1:-1]
        slopes = -np.diff(weights, axis=1)
        return np.sum(slopes * np.linalg.solve(information, slopes.T).T, axis=1)

    def _chances(self) -> Floats:
        cumulative = np.r_[0, np.cumsum(self.mass)]
        return cumulative[self.last] - cumulative[self.first]


def turnbull(left: Floats, right: Floats) -> Turnbull:
    """`right` is infinite for a censored time. Very many distinct times are widened to MOST_CELLS quantiles."""
    left = np.minimum(left, right - 1e-9)
    edges = np.unique(np.r_[left, right, np.inf])
    if len(edges) > MOST_CELLS:
        edges = np.r_[np.unique(np.quantile(edges[:-1], np.linspace(0, 1, MOST_CELLS), method="nearest")), np.inf]
    low, high = np.searchsorted(edges, left, "right") - 1, np.searchsorted(edges, right)
    # Mass can lie only where a left end is followed directly by a right end.
    ends = np.unique(np.r_[2 * low + 1, 2 * high])
    opens = np.flatnonzero((ends[:-1] % 2 == 1) & (ends[1:] % 2 == 0))
    start, stop = ends[opens] // 2, ends[opens + 1] // 2
    first, last, size = np.searchsorted(start, low), np.searchsorted(stop, high, "right"), len(opens) + 1
    kinds, counts = np.unique(first * size + last, return_counts=True)
    mass = _maximise(kinds // size, kinds % size, counts / len(left), size - 1)
    kept = mass > 0.01 / len(left)
    before = np.r_[0, np.cumsum(kept)]
    return Turnbull(edges[start[kept]], edges[stop[kept]], mass[kept] / mass[kept].sum(), before[first], before[last])


def _covering(first: Ints, last: Ints, values: Floats, cells: int) -> Floats:
    """For each cell, the sum of the values of the observations that cover it."""
    return np.cumsum(np.bincount(first, values, cells + 1) - np.bincount(last, values, cells + 1))[:-1]


def _maximise(first: Ints, last: Ints, weight: Floats, cells: int) -> Floats:
    """Wellner and Zhan's hybrid: an EM step, then a Newton step on the distribution function made monotone."""

    def log_likelihood(cumulative: Floats) -> float:
        chance = cumulative[last] - cumulative[first]
        return float(weight @ np.log(chance)) if chance.min() > 0 else -np.inf

    cumulative = np.linspace(0, 1, cells + 1)
    for _ in range(MOST_STEPS):
        gain = _covering(first, last, weight / (cumulative[last] - cumulative[first]), cells)
        if gain.max() < 1 + TOLERANCE:
            break
        cumulative = np.r_[0, np.cumsum(np.diff(cumulative) * gain)]
        chance = cumulative[last] - cumulative[first]
        gradient = -np.diff(_covering(first, last, weight / chance, cells))
        curvature = sum(np.bincount(side, weight / chance**2, cells + 1)[1:-1] for side in (first, last))
        target = isotonic_regression(cumulative[1:-1] + gradient / curvature, weights=curvature).x
        step, so_far = np.r_[0, np.clip(target, 0, 1), 1] - cumulative, log_likelihood(cumulative)
        trials = (cumulative + step / 2**halvings for halvings in range(10))
        cumulative = next((trial for trial in trials if log_likelihood(trial) > so_far), cumulative)
    return np.diff(cumulative)
