"""Proportional hazards for interval-censored times, with a smoothed piecewise-constant baseline (Finkelstein, 1986).

A person adds log Σ c S(t) over a few points t. For an event in (left, right] they are left with c = 1 and right with
c = -1; for none, left alone. A test that can miss adds a point at each earlier negative one. The times of tests are
assumed to say nothing more of the event.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.partial_likelihood import Evaluation
from cohortwatch.numerics.survival import exposure

MOST_PIECES = 12
EVENTS_A_PIECE = 15
# On differences of successive log rates. It is weak, and decides only what the tests cannot.
SMOOTHING = 2.0
# Keeps the rate of a stratum without events finite.
_RIDGE = 1e-3
_MOST_STEPS = 50


class Points(NamedTuple):
    """Sorted by `person` and `time`."""

    person: Ints
    time: Floats
    coefficient: Floats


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
        cuts = np.unique(np.quantile(informative, np.arange(1, pieces) / pieces)) if len(informative) else np.empty(0)
        self.edges = np.r_[entry.min(), cuts, np.inf]
        # A pair is a point with one of its person's rows.
        low, high = np.searchsorted(person, points.person, "left"), np.searchsorted(person, points.person, "right")
        point = np.repeat(np.arange(len(low)), high - low)
        self._row = row = np.arange(len(point)) + (high - np.cumsum(high - low))[point]
        spent = exposure(entry[row], np.minimum(end[row], points.time[point]), self.edges)
        by_stratum = np.zeros((len(row), strata, spent.shape[1]))
        by_stratum[np.arange(len(row)), stratum[row]] = spent
        self._exposure = by_stratum.reshape(len(row), -1)
        self._point, self._coefficient = point, points.coefficient
        self._by_point = _sums(point, len(low))
        _, self._first, self._person = np.unique(points.person, return_index=True, return_inverse=True)
        self._by_person = _sums(self._person, len(self._first))
        differences = np.kron(np.eye(strata), np.diff(np.eye(spent.shape[1]), axis=0))
        self._penalty = SMOOTHING * differences.T @ differences + _RIDGE * np.eye(differences.shape[1])
        self._typical = np.log(max(event.sum(), 0.5) / max((end - entry).sum(), 1e-300))
        self._log_rates = np.full(len(self._penalty), self._typical)

    def evaluate(self, x: Floats, beta: Floats) -> Evaluation:
        ratio = np.exp(x @ beta)
        weighted = self._exposure * ratio[self._row, None]
        log_rates = self._profile(self._by_point @ weighted)
        by_pair = weighted * np.exp(log_rates)
        x_of_pair, size = x[self._row], len(log_rates)
        by_coefficient = by_pair.sum(axis=1)[:, None] * x_of_pair
        slopes = np.c_[self._by_point @ by_pair, self._by_point @ by_coefficient]
        value, share = self._shares(slopes[:, :size].sum(axis=1))
        score, information = self._derivatives(slopes, share, log_rates)
        shared = x_of_pair * share[self._point, None]
        information[size:] += shared.T @ np.c_[by_pair, by_coefficient]
        information[:size, size:] = information[size:, :size].T
        if not np.isfinite(value + information.sum()):
            return Evaluation(-np.inf, score[size:], information[size:, size:], ratio, log_rates, information)
        self._log_rates, cross = log_rates, information[:size, size:]
        profiled = information[size:, size:] - cross.T @ np.linalg.solve(information[:size, :size], cross)
        return Evaluation(value - self._roughness(log_rates), score[size:], profiled, ratio, log_rates, information)

    def _profile(self, weighted: Floats) -> Floats:
        """The log rates that are best given each point's (points, rates) exposure times its hazard ratio."""

        def at(log_rates: Floats) -> tuple[float, Floats]:
            value, share = self._shares(weighted @ np.exp(log_rates))
            return value - self._roughness(log_rates), share

        log_rates = self._log_rates
        value, share = at(log_rates)
        for _ in range(_MOST_STEPS if np.isfinite(value) else 0):
            score, information = self._derivatives(weighted * np.exp(log_rates), share, log_rates)
            if not np.isfinite(information).all():
                break
            # Far from the top the likelihood need not be concave.
            curvatures, axes = np.linalg.eigh(information)
            step = axes @ (score @ axes / np.maximum(np.abs(curvatures), _RIDGE))
            if step @ score < 1e-6:
                return log_rates + step
            step /= max(1, np.abs(step).max() / 2)
            while not (trial := at(log_rates + step))[0] >= value and np.abs(step).max() > 1e-9:
                step /= 2
            log_rates, (value, share) = log_rates + step, trial
        return log_rates

    def _shares(self, hazard: Floats) -> tuple[float, Floats]:
        """The log likelihood, and each point's share c S / Σ c S of its person's, from their cumulative hazards."""
        least = hazard[self._first]
        terms = self._coefficient * np.exp(least[self._person] - hazard)
        chance = np.maximum(self._by_person @ terms, 1e-300)
        return float(np.log(chance).sum() - least.sum()), terms / chance[self._person]

    def _derivatives(self, slopes: Floats, share: Floats, log_rates: Floats) -> tuple[Floats, Floats]:
        """The score and information, from the cumulative hazards' `slopes`; their curvature only in the log rates."""
        size, shared = len(log_rates), slopes * share[:, None]
        scores = -(self._by_person @ shared)
        score, information = scores.sum(axis=0), scores.T @ scores - shared.T @ slopes
        information[:size, :size] += self._penalty - np.diag(score[:size])
        score[:size] -= self._penalty @ (log_rates - self._typical)
        return score, information

    def _roughness(self, log_rates: Floats) -> float:
        return float((log_rates - self._typical) @ self._penalty @ (log_rates - self._typical) / 2)


def _sums(owner: Ints, owners: int) -> csr_array:
    return csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))), shape=(owners, len(owner)))
