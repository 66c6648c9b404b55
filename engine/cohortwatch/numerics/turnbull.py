"""Turnbull's nonparametric maximum-likelihood estimate of a distribution, from intervals (left, right].

Where tests miss, a person has several intervals and his likelihood is Σ prior × P(interval); see `imperfect_tests`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression

from cohortwatch.numerics.arrays import Floats, Ints, Mask

MOST_CELLS = 1000
MOST_STEPS = 2000
TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Turnbull:
    """`mass` (m,) lies on the cells (start, stop]; interval i, of `person`[i], covers cells first[i] to last[i] - 1."""

    start: Floats
    stop: Floats
    mass: Floats
    first: Ints
    last: Ints
    person: Ints
    prior: Floats

    def reached(self, times: Floats) -> Floats:
        """(times, m): the share of each cell's mass by each time. The data do not place it, so it is spread evenly."""
        return np.clip((times[:, None] - self.start) / (self.stop - self.start), 0, 1)

    def unplaced(self, times: Floats) -> tuple[Floats, Floats]:
        """The start and stop of the cell that each time lies strictly inside; the time itself, twice, if in none."""
        cell = np.searchsorted(self.stop, times, "right").clip(max=len(self.stop) - 1)
        inside = (self.start[cell] < times) & (times < self.stop[cell])
        return np.where(inside, self.start[cell], times), np.where(inside, self.stop[cell], times)

    def distribution(self, times: Floats) -> Floats:
        """The chance of the event by each finite time."""
        return np.interp(times, np.r_[0, np.c_[self.start, self.stop].ravel()].clip(max=1e300), self._steps())

    def shares(self, some: Mask, among: Mask) -> Floats:
        """(m,): of the mass that the people `among` put on each cell, the part from `some` of them."""
        slope = self.prior / self._likelihoods()[self.person]
        part, whole = (
            _covering(self.first, self.last, one[self.person] * slope, len(self.mass)) for one in (some, among)
        )
        return np.divide(part, whole, out=np.zeros_like(part), where=whole > 1e-9)

    def variance(self, weights: Floats) -> Floats:
        """Of each row of `weights` @ mass, from the observed information of the distribution function."""
        slopes = -np.diff(weights, axis=1)
        return np.sum(slopes * np.linalg.solve(self._information, slopes.T).T, axis=1)

    @cached_property
    def _information(self) -> Floats:
        slope = self.prior / self._likelihoods()[self.person]
        places = np.tile(self.person, 2), np.r_[self.last, self.first]
        scores = sparse.csr_array((np.r_[slope, -slope], places), (self.person[-1] + 1, len(self.mass) + 1))
        return (scores.T @ scores).toarray()[1:-1, 1:-1]

    def _steps(self) -> Floats:
        return np.r_[0, np.cumsum(self.mass)].repeat(2)[:-1]

    def _likelihoods(self) -> Floats:
        cumulative = np.r_[0, np.cumsum(self.mass)]
        return np.bincount(self.person, self.prior * (cumulative[self.last] - cumulative[self.first])).astype(float)


def turnbull(
    left: Floats, right: Floats, person: Ints | None = None, prior: Floats | None = None, tolerance: float = TOLERANCE
) -> Turnbull:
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
    person = np.arange(len(left)) if person is None else person
    prior, people = np.ones(len(left)) if prior is None else prior, person[-1] + 1
    if people == len(left):
        kinds, counts = np.unique(first * size + last, return_counts=True)
        intervals = kinds // size, kinds % size, np.arange(len(kinds)), np.ones(len(kinds))
        mass = _maximise(*intervals, counts / people, size - 1, tolerance)
    else:
        mass = _maximise(first, last, person, prior, np.full(people, 1 / people), size - 1, tolerance)
    kept = mass > 0.01 / len(left)
    before = np.r_[0, np.cumsum(kept)]
    cells = edges[start[kept]], edges[stop[kept]], mass[kept] / mass[kept].sum()
    return Turnbull(*cells, before[first], before[last], person, prior)


def _covering(first: Ints, last: Ints, values: Floats, cells: int) -> Floats:
    """For each cell, the sum of the values of the observations that cover it."""
    return np.cumsum(np.bincount(first, values, cells + 1) - np.bincount(last, values, cells + 1))[:-1]


def _maximise(
    first: Ints, last: Ints, person: Ints, prior: Floats, weight: Floats, cells: int, tolerance: float
) -> Floats:
    """Wellner and Zhan's hybrid: an EM step, then a Newton step on the distribution function made monotone."""

    def likelihoods(cumulative: Floats) -> Floats:
        return np.asarray(np.bincount(person, prior * (cumulative[last] - cumulative[first])), float)

    def log_likelihood(cumulative: Floats) -> float:
        chance = likelihoods(cumulative)
        return float(weight @ np.log(chance)) if chance.min() > 0 else -np.inf

    cumulative = np.linspace(0, 1, cells + 1)
    for _ in range(MOST_STEPS):
        gain = _covering(first, last, prior * (weight / likelihoods(cumulative))[person], cells)
        if gain.max() < 1 + tolerance:
            break
        cumulative[1:] = np.cumsum(np.diff(cumulative) * gain)
        chance = likelihoods(cumulative)
        gradient = -np.diff(_covering(first, last, prior * (weight / chance)[person], cells))
        second = prior * (weight / chance**2)[person]
        curvature = np.bincount(first, prior * second, cells + 1)[1:-1] + np.bincount(last, second, cells + 1)[1:-1]
        target = isotonic_regression(cumulative[1:-1] + gradient / curvature, weights=curvature).x
        step = np.concatenate(([0], target.clip(0, 1), [1])) - cumulative
        so_far = weight @ np.log(chance) if chance.min() > 0 else -np.inf
        trials = (cumulative + step / 2**halvings for halvings in range(10))
        cumulative = next((trial for trial in trials if log_likelihood(trial) > so_far), cumulative)
    return np.diff(cumulative)
