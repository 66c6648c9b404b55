"""Proportional hazards for interval-censored times, with a smoothed piecewise-constant baseline (Finkelstein, 1986).

A person adds log Σ c S(t) over a few points t. For an event in (left, right] they are left with c = 1 and right with
c = -1; for none, left alone. A test that can miss adds a point at each earlier negative one. The times of tests are
assumed to say nothing more of the event. With S at a person's first point taken out of the sum, the time up to it adds
as a Poisson model's does, and only later points need more.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cohortwatch.numerics.absolute_risk import time_grid
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.partial_likelihood import Evaluation

MOST_PIECES = 12
EVENTS_A_PIECE = 15
# On differences of successive log rates. It is weak, and decides only what the tests cannot.
SMOOTHING = 2.0
# Keeps the rate of a stratum without events finite.
_RIDGE = 1e-3
_MOST_STEPS = 50
_TINY = 1e-300


class Points(NamedTuple):
    """Sorted by `person` and `time`."""

    person: Ints
    time: Floats
    coefficient: Floats

    def of(self, people: Ints) -> "Points":
        own = np.isin(self.person, people)
        return Points(self.person[own], self.time[own], self.coefficient[own])


class IntervalLikelihood:
    """Of rows (entry, end], sorted by `person`. The baseline is profiled out, so it is used as a PartialLikelihood is.

    An Evaluation's `hazard` holds the log rates, stratum by stratum, and its `mean` the information of the log rates
    and the coefficients together.
    """

    def __init__(
        self, points: Points, person: Ints, entry: Floats, end: Floats, event: Mask, stratum: Ints, strata: int
    ) -> None:
        self.event = event
        pieces = int(np.clip(event.sum() // (EVENTS_A_PIECE * strata), 1, MOST_PIECES))
        informative = points.time[points.time > entry.min()]
        self.edges = np.concatenate([[entry.min()], time_grid(informative, pieces)[:-1], [np.inf]])
        starts = np.diff(points.person, prepend=-1) != 0
        first, later, owner = np.flatnonzero(starts), np.flatnonzero(~starts), np.cumsum(starts) - 1
        since = np.full(max(person.max(), points.person.max()) + 1, -np.inf)
        since[points.person[first]] = points.time[first]
        self._lived = self._exposure(entry, np.minimum(end, since[person]), stratum, strata)
        # A pair is a later point with one of its person's rows.
        rows, whose = np.bincount(person, minlength=len(since)), points.person[later]
        self._point = np.repeat(np.arange(len(later)), rows[whose])
        self._row = row = np.arange(len(self._point)) + (rows.cumsum()[whose] - rows[whose].cumsum())[self._point]
        start, stop = np.maximum(entry, since[person])[row], np.minimum(end[row], points.time[later][self._point])
        self._since = self._exposure(start, stop, stratum[row], strata)
        self._by_point = _summing(self._point, len(later))
        uncertain = np.diff(first, append=len(starts)) > 1
        self._person = (np.cumsum(uncertain) - 1)[owner[later]]
        self._by_person = _summing(self._person, uncertain.sum())
        self._leading, self._coefficient = points.coefficient[first[uncertain]], points.coefficient[later]
        self._constant = np.log(np.maximum(points.coefficient[first[~uncertain]], _TINY)).sum()
        size = len(self._lived)
        differences = np.diff(np.eye(size).reshape(strata, -1, size), axis=1).reshape(-1, size)
        self._penalty = SMOOTHING * differences.T @ differences + _RIDGE * np.eye(size)
        self._typical = np.log(max(event.sum(), 0.5) / max((end - entry).sum(), _TINY))
        self._log_rates = np.full(size, self._typical)
        self._x = self._columns = np.empty((0, 0))
        self._last: tuple[Floats, Floats] | None = None

    def _exposure(self, start: Floats, stop: Floats, stratum: Ints, strata: int) -> Floats:
        """(rates, n) the time that each spends in each piece of its stratum's baseline.

        `survival.exposure` gives the transpose, whose layout makes a fit up to a tenth slower.
        """
        spent = np.maximum(np.minimum(stop, self.edges[1:, None]) - np.maximum(start, self.edges[:-1, None]), 0)
        if strata == 1:
            return spent
        by_stratum = np.zeros((strata, *spent.shape))
        by_stratum[stratum, :, np.arange(len(start))] = spent.T
        return by_stratum.reshape(strata * len(spent), len(start))

    def evaluate(self, x: Floats, beta: Floats) -> Evaluation:
        if x is not self._x:
            # Products along a column are far quicker where its values lie together.
            self._x, self._columns, self._last = x, np.ascontiguousarray(x.T), None
        ratio, of_pairs = np.exp(beta @ self._columns), self._columns.take(self._row, axis=1)
        lived, weighted = self._lived @ ratio, self._since * ratio[self._row]
        by_point = self._by_point(weighted)
        log_rates = self._profile(lived, by_point, self._guess(beta))
        rates, size = np.exp(log_rates), len(log_rates)
        hazard = rates @ weighted
        slopes = np.vstack([by_point, self._by_point(of_pairs * hazard)])
        value, share = self._shares(rates @ by_point)
        score, information = self._derivatives(lived, slopes, share, log_rates)
        shared, tilted = of_pairs * share[self._point], self._columns * ratio
        before = rates @ self._lived
        score[size:] -= tilted @ before
        information[size:, :size] += (shared @ weighted.T + tilted @ self._lived.T) * rates
        information[size:, size:] += shared * hazard @ of_pairs.T + tilted * before @ x
        information[:size, size:] = information[size:, :size].T
        value += self._constant - lived @ rates
        if not np.isfinite(value + information.sum()):
            return Evaluation(-np.inf, score[size:], information[size:, size:], ratio, log_rates, information)
        cross = information[:size, size:]
        fall = np.asarray(np.linalg.solve(information[:size, :size], cross), float)
        self._log_rates, self._last = log_rates, (beta, fall)
        profiled = information[size:, size:] - cross.T @ fall
        return Evaluation(value - self._roughness(log_rates), score[size:], profiled, ratio, log_rates, information)

    def _guess(self, beta: Floats) -> Floats:
        """The last log rates, moved along their derivative by the coefficients if the columns are the same."""
        if self._last is None:
            return self._log_rates
        return self._log_rates - (self._last[1] @ (beta - self._last[0])).clip(-1, 1)

    def _profile(self, lived: Floats, weighted: Floats, log_rates: Floats) -> Floats:
        """The best log rates, given exposures times hazard ratios: up to first points, and (rates, later points)."""

        def at(log_rates: Floats) -> tuple[float, Floats]:
            rates = np.exp(log_rates)
            value, share = self._shares(rates @ weighted)
            return value - float(lived @ rates) - self._roughness(log_rates), share

        value, share = at(log_rates)
        for _ in range(_MOST_STEPS if np.isfinite(value) else 0):
            score, information = self._derivatives(lived, weighted, share, log_rates)
            if not np.isfinite(information).all():
                break
            # Far from the top the likelihood need not be concave. Where a rate is too low, its logarithm alone takes
            # the score from the curvature, and the step would overshoot.
            curvatures, axes = np.linalg.eigh(information + np.diag(np.maximum(score, 0)))
            step = axes @ (score @ axes / np.maximum(np.abs(curvatures), _RIDGE))
            # Newton's method squares the distance, so this last step leaves under a hundredth of a standard error.
            if step @ score < 1e-2:
                return log_rates + step
            while not (trial := at(moved := log_rates + step.clip(-2, 2)))[0] >= value and np.abs(step).max() > 1e-9:
                step /= 2
            log_rates, (value, share) = moved, trial
        return log_rates

    def _shares(self, hazard: Floats) -> tuple[float, Floats]:
        """Σ log Σ c S, and each later point's share c S / Σ c S of its person's, from the hazards since the first."""
        terms = self._coefficient * np.exp(-hazard)
        chance = np.maximum(self._leading + self._by_person(terms), _TINY)
        return float(np.log(chance).sum()), terms / chance[self._person]

    def _derivatives(self, lived: Floats, slopes: Floats, share: Floats, log_rates: Floats) -> tuple[Floats, Floats]:
        """The score and information; `lived` and the hazards' curvature count only in the log rates.

        `slopes` are the hazards', by the rates themselves and then the coefficients. Scaling the sums, not the slopes,
        saves large arrays, whose allocation would take half the time of a fit.
        """
        size, scale = len(log_rates), np.ones(len(slopes))
        scale[:size] = np.exp(log_rates)
        # With one later point a person, one product does for two.
        if len(self._leading) == len(share):
            information = slopes * (share * (share - 1)) @ slopes.T
        else:
            shared = slopes * share
            scores = self._by_person(shared)
            information = scores @ scores.T - shared @ slopes.T
        score = -(slopes @ share)
        score[:size] -= lived
        score, information = score * scale, information * scale * scale[:, None]
        information[:size, :size] += self._penalty - np.diag(score[:size])
        score[:size] -= self._penalty @ (log_rates - self._typical)
        return score, information

    def _roughness(self, log_rates: Floats) -> float:
        return float((log_rates - self._typical) @ self._penalty @ (log_rates - self._typical) / 2)


def _summing(owner: Ints, owners: int) -> Callable[[Floats], Floats]:
    """Sums the last axis by the sorted `owner`."""
    if np.array_equal(owner, np.arange(owners)):
        return lambda values: values
    matrix = csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))), shape=(owners, len(owner)))
    return lambda values: (matrix @ values.T).T
