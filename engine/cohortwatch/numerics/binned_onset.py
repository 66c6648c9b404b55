"""A distribution of onset that is uniform within a few bins, from weighted intervals: a sieve estimate.

A person's likelihood is Σ_j w_j P(start_j < T ≤ stop_j). Scans cut follow-up into many intervals that each say little,
and Turnbull's estimate would then be all noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from cohortwatch.numerics.arrays import Floats, Ints, Mask

MOST_BINS = 10
# People's worth of prior in each bin, which keeps it from being empty.
PSEUDO_COUNT = 0.25


def rises_within(weight: Floats, first: Ints) -> Floats:
    """Each weight less the one before it. People's weights begin at the positions `first`, and rise from zero."""
    rises = np.diff(weight, prepend=0)
    rises[first] = weight[first]
    return rises


class WeightedIntervals(NamedTuple):
    """Sorted by person and time. Each person's last interval has no end."""

    person: Ints
    start: Floats
    stop: Floats
    log_weight: Floats

    @property
    def first(self) -> Ints:
        return np.flatnonzero(np.diff(self.person, prepend=-1))

    @property
    def weight(self) -> Floats:
        """Beside each person's largest."""
        return np.exp(self.log_weight - np.maximum.reduceat(self.log_weight, self.first)[self.person])

    @property
    def rises(self) -> Floats:
        """Of `weight` at each start, so that a person's likelihood is Σ rise × P(T > start)."""
        return rises_within(self.weight, self.first)

    def edges(self) -> Floats:
        """Of the bins: from zero, at quantiles of the tests' times, and on to infinity."""
        tests = self.start[self.start > 0]
        inner = np.quantile(tests, np.linspace(0, 1, MOST_BINS + 1)[1:], method="higher") if len(tests) else [1.0]
        return np.unique(np.r_[0, inner, np.inf])

    def coverage(self, edges: Floats) -> Floats:
        """(intervals, bins): the share of each bin that lies in each interval."""
        return _reached(self.stop, edges) - _reached(self.start, edges)


@dataclass(frozen=True, eq=False)
class BinnedOnset:
    """It answers as a `Turnbull` does. by_bin: (people, bins), each one's likelihood given onset in each bin."""

    edges: Floats
    mass: Floats
    by_bin: Floats

    def reached(self, times: Floats) -> Floats:
        return _reached(times, self.edges)

    def distribution(self, times: Floats) -> Floats:
        return self.reached(times) @ self.mass

    def shares(self, some: Mask, among: Mask) -> Floats:
        """The data are too thin to tell causes apart bin by bin."""
        return np.full(len(self.mass), some.sum() / max(among.sum(), 1))

    def variance(self, weights: Floats) -> Floats:
        """Of each row of `weights` @ mass, from the observed information of the masses, which sum to one."""
        scores = self.by_bin / (self.by_bin @ self.mass)[:, None]
        information = scores.T @ scores + np.diag(PSEUDO_COUNT / self.mass**2)
        free = np.r_[np.eye(len(self.mass) - 1), -np.ones((1, len(self.mass) - 1))]
        slopes = weights @ free
        return np.sum(slopes * np.linalg.solve(free.T @ information @ free, slopes.T).T, axis=1)


def binned_onset(intervals: WeightedIntervals) -> BinnedOnset:
    edges = intervals.edges()
    by_bin = np.add.reduceat(intervals.weight[:, None] * intervals.coverage(edges), intervals.first)
    best = minimize(binned_loss, np.zeros(len(edges) - 1), (by_bin,), jac=True, method="BFGS", options={"gtol": 1e-4})
    return BinnedOnset(edges, softmax(best.x), by_bin)


def binned_loss(log_mass: Floats, by_bin: Floats) -> tuple[float, Floats]:
    """Minus the penalised log likelihood, and its gradient."""
    mass = softmax(log_mass)
    likelihood = by_bin @ mass
    counts = mass * (by_bin.T @ (1 / likelihood)) + PSEUDO_COUNT
    return -np.log(likelihood).sum() - PSEUDO_COUNT * np.log(mass).sum(), counts.sum() * mass - counts


def _reached(times: Floats, edges: Floats) -> Floats:
    """(times, bins): the share of each bin by each time."""
    finite = np.clip((times[:, None] - edges[:-2]) / np.diff(edges[:-1]), 0, 1)
    return np.c_[finite, np.isinf(times)]
