"""Who had the event within a window, when it is known only to lie between two biopsies.

Where the biopsies leave the status open, a person counts as a case by the chance of it given his own interval.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import ndtri

from cohortwatch.formula.splines import natural_spline
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.validation.follow_up import FollowUp
from cohortwatch.validation.ipcw import CaseControlWeights, censored, known

MOST_PIECES = 10
EVENTS_A_PIECE = 15
EVENTS_FOR_A_CURVE = 50
# Weak penalties, which decide only what the biopsies cannot: the hazard's shape where nobody is biopsied.
SMOOTHING, RIDGE = 2.0, 0.1


def model_free(seen: FollowUp, horizon: float, risk: Floats) -> CaseControlWeights:
    """Chances from the biopsies themselves. The model under test supplies only the order of its risks."""
    found = seen.found & (seen.left < horizon)
    if not found.any():
        return replace(known(found), reached=bool((seen.left >= horizon).any()))
    # Follow-up stops at the first biopsy past the horizon: later years say nothing about this window.
    left = np.minimum(seen.left, seen.cleared)
    right = np.where(found, seen.right, left)
    cuts = _cuts(np.r_[left[left > seen.start], right[found]], int(found.sum()))
    hazard = _Hazard(
        _covariates(risk, seen.start, int(found.sum())),
        _exposure(seen.start, left, cuts),
        _exposure(left, right, cuts),
        found,
    )
    spans = [_exposure(seen.left, time, cuts) for time in _milestones(seen, horizon)]
    chance = _chance(seen, horizon)

    def case_at(theta: Floats) -> Floats:
        return chance(*(hazard.pieces(theta, span).sum(axis=1) for span in spans))

    theta = hazard.maximise()
    case = case_at(theta)
    slopes = np.stack([(case_at(theta + step) - case) / 1e-6 for step in 1e-6 * np.eye(len(theta))])
    _, scores, information = hazard.derivatives(theta)
    pulls = scores @ np.linalg.pinv(information, hermitian=True)
    return replace(_truth(seen, horizon, case), through_weights=lambda f, g: pulls @ (slopes @ (f - g)))


def model_weighted(
    seen: FollowUp, horizon: float, times: Floats, incidence: Floats, any_cause: Floats
) -> CaseControlWeights:
    """Chances from the model under test: its (people, times) risks of the event, and of any event or exit."""
    free = 1 - np.pad(any_cause, ((0, 0), (1, 0)))[:, :-1] - np.diff(any_cause - incidence, prepend=0) / 2
    steps = np.clip(np.diff(incidence, prepend=0) / np.maximum(free, 1e-9), 1e-12, 1 - 1e-9)
    rates = -np.log1p(-steps) / np.column_stack([times[0] - seen.start, np.tile(np.diff(times), (len(steps), 1))])
    hazards = ((_exposure(seen.left, time, times[:-1]) * rates).sum(axis=1) for time in _milestones(seen, horizon))
    return _truth(seen, horizon, _chance(seen, horizon)(*hazards))


def _milestones(seen: FollowUp, horizon: float) -> tuple[Floats, Floats, Floats]:
    """The end of the part of the window under surveillance, the window's end, and the positive biopsy."""
    return np.minimum(seen.end, horizon), np.full(len(seen.end), horizon), np.where(seen.found, seen.right, seen.left)


def _chance(seen: FollowUp, horizon: float) -> Callable[[Floats, Floats, Floats], Floats]:
    """The chance of being a case, from the hazard that accrues between the last negative biopsy and each milestone."""
    staying = np.where(seen.lost, _stays(seen, horizon), 0)
    share = seen.event.sum() / max(seen.found.sum(), 1) if seen.found.any() else 1

    def chance(*hazards: Floats) -> Floats:
        watched, by_horizon, by_biopsy = (-np.expm1(-hazard) for hazard in hazards)
        if_found = np.where(seen.right <= horizon, 1, watched / np.maximum(by_biopsy, 1e-300))
        return np.where(seen.found, seen.event * if_found, share * (watched + staying * (by_horizon - watched)))

    return chance


def _stays(seen: FollowUp, horizon: float) -> Floats:
    """For someone lost before the horizon, the mean chance of no competing exit over the rest of the window."""
    exits = ~seen.found & ~seen.lost
    left_by = censored(seen.end, exits, ~exits, horizon).case / len(exits)
    order = np.argsort(seen.end)
    time, stays = np.minimum(seen.end[order], horizon), 1 - np.cumsum(left_by[order])
    area = np.cumsum((stays * np.diff(time, append=horizon))[::-1])[::-1]
    return (area / np.maximum(stays * (horizon - time), 1e-12))[order.argsort()]


def _truth(seen: FollowUp, horizon: float, case: Floats) -> CaseControlWeights:
    settled = (seen.left >= horizon) | (seen.found & (seen.right <= horizon))
    reached = bool((np.where(seen.found, seen.right, seen.left) >= horizon).any())
    return CaseControlWeights(case, 1 - case, round(case[seen.event].sum()), int((~settled).sum()), reached)


def _cuts(biopsies: Floats, events: int) -> Floats:
    pieces = int(np.clip(events // EVENTS_A_PIECE, 1, MOST_PIECES))
    return np.unique(np.quantile(biopsies, np.arange(1, pieces) / pieces))


def _exposure(start: Floats, stop: Floats, cuts: Floats) -> Floats:
    """(people, pieces): the time that each (start, stop] spends between successive cuts."""
    edges = np.r_[-np.inf, cuts, np.inf]
    return np.maximum(np.minimum(stop[:, None], edges[1:]) - np.maximum(start[:, None], edges[:-1]), 0)


def _covariates(risk: Floats, start: Floats, events: int) -> Floats:
    """A curve in the risk's rank, and the time since the last biopsy, over which a given risk is spread."""
    score = ndtri(scipy.stats.rankdata(risk) / (len(risk) + 1))
    curve = natural_spline(score, (-0.5, 0.7), (-2.0, 2.0)) if events >= EVENTS_FOR_A_CURVE else score
    columns = np.column_stack([curve, start])
    columns = columns[:, np.ptp(columns, axis=0) > 1e-9]
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


@dataclass(frozen=True, eq=False)
class _Hazard:
    """h(t) = exp(level of t's piece + x . effects), with theta = (levels, effects).

    A person adds -H(free) to the log-likelihood, and if found log(1 - exp(-H(between))).
    """

    x: Floats
    free: Floats
    between: Floats
    found: Mask

    def pieces(self, theta: Floats, exposure: Floats) -> Floats:
        levels, effects = np.split(theta, [exposure.shape[1]])
        return exposure * np.exp(levels) * np.exp(self.x @ effects)[:, None]

    def derivatives(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The penalised log-likelihood, each person's share of its gradient, and minus its Hessian."""
        free, between = self.pieces(theta, self.free), self.pieces(theta, self.between)
        within = np.clip(between.sum(axis=1), 1e-12, 500)
        first = self.found / np.expm1(within)
        net = first[:, None] * between - free
        scores = np.column_stack([net, net.sum(axis=1)[:, None] * self.x])
        gradient = np.column_stack([between, within[:, None] * self.x])
        curvature = np.block([[np.diag(net.sum(axis=0)), net.T @ self.x], [self.x.T @ scores]])
        count = free.shape[1]
        differences = np.diff(np.eye(len(theta))[:count], axis=0)
        penalty = SMOOTHING * differences.T @ differences + RIDGE * np.diag(np.arange(len(theta)) >= count)
        value = np.log(-np.expm1(-within[self.found])).sum() - free.sum() - theta @ penalty @ theta / 2
        information = (gradient.T * (first * (1 + first))) @ gradient - curvature + penalty
        return value, scores - penalty @ theta / len(scores), information

    def maximise(self) -> Floats:
        def loss(theta: Floats) -> tuple[float, Floats]:
            value, scores, _ = self.derivatives(theta)
            return -value, -scores.sum(axis=0)

        level = np.log(self.found.sum() / max(self.free.sum() + self.between.sum() / 2, 1e-12))
        start = np.r_[np.full(self.free.shape[1], level), np.zeros(self.x.shape[1])]
        return scipy.optimize.minimize(
            loss, start, jac=True, hess=lambda theta: self.derivatives(theta)[2], method="trust-exact"
        ).x
