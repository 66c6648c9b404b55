"""Case and control weights under interval censoring, where an event is known only to lie between two biopsies.

Where the biopsies leave the status open, a person counts as a case by the chance of it given his own interval. If
biopsies miss or scans are read, that is averaged over the intervals between his tests, by the chance of his results.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtri

from cohortwatch.formula.splines import natural_spline
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.derivatives import jacobian
from cohortwatch.numerics.survival import exposure
from cohortwatch.validation.follow_up import FollowUp
from cohortwatch.validation.ipcw import CaseControlWeights, ipc_weights, known_status

MOST_PIECES = 10
EVENTS_A_PIECE = 15
EVENTS_FOR_A_CURVE = 50
# Weak penalties, which decide only what the biopsies cannot: the hazard's shape where nobody is biopsied.
SMOOTHING, RIDGE = 2.0, 0.1


def model_free(follow_up: FollowUp, horizon: float, risk: Floats) -> CaseControlWeights:
    """Chances from the biopsies themselves. The model under test supplies only the order of its risks."""
    found = follow_up.found & (follow_up.left < horizon)
    if not found.any():
        return replace(known_status(found), reached=bool((follow_up.left >= horizon).any()))
    own = _Intervals.of(follow_up)
    left = np.minimum(follow_up.left, follow_up.cleared)
    tested = left > np.where(follow_up.weights.shape[1] > 1, 0, follow_up.start)
    cuts = _cuts(np.r_[left[tested], follow_up.right[found]], int(found.sum()))
    hazard = _Hazard(
        _covariates(risk, follow_up.start, int(found.sum()))[own.person],
        _exposure(follow_up.start[own.person], own.left, cuts),
        _exposure(own.left, own.right, cuts),
        own,
    )
    spans = [_exposure(own.left, time, cuts) for time in own.milestones(follow_up, horizon)]
    chance = _chance(follow_up, own, horizon)

    def case_at(theta: Floats) -> Floats:
        return chance(*(hazard.cumulative(theta, span) for span in (hazard.free, *spans)))

    theta = hazard.maximise()
    case = case_at(theta)
    slopes = jacobian(case_at, theta).T
    _, scores, information = hazard.derivatives(theta)
    parameter_influence = scores @ np.linalg.pinv(information, hermitian=True)
    return replace(
        _weights(follow_up, horizon, case), weight_influence=lambda f, g: parameter_influence @ (slopes @ (f - g))
    )


def model_weighted(
    follow_up: FollowUp, horizon: float, times: Floats, incidence: Floats, any_cause: Floats
) -> CaseControlWeights:
    """Chances from the model under test: its (people, times) risks of the event, and of any event or exit."""
    free = 1 - np.pad(any_cause, ((0, 0), (1, 0)))[:, :-1] - np.diff(any_cause - incidence, prepend=0) / 2
    steps = np.clip(np.diff(incidence, prepend=0) / np.maximum(free, 1e-9), 1e-12, 1 - 1e-9)
    rates = -np.log1p(-steps) / np.column_stack([times[0] - follow_up.start, np.tile(np.diff(times), (len(steps), 1))])
    own = _Intervals.of(follow_up)
    spans = [
        (follow_up.start[own.person], own.left),
        *((own.left, time) for time in own.milestones(follow_up, horizon)),
    ]
    hazards = ((_exposure(*span, times[:-1]) * rates[own.person]).sum(axis=1) for span in spans)
    return _weights(follow_up, horizon, _chance(follow_up, own, horizon)(*hazards))


class _Intervals(NamedTuple):
    """Where each `person`'s event may have begun: after `left`, and if `closed`, by `right`.

    Follow-up stops at the first biopsy past the horizon: later years say little about this window.
    """

    person: Ints
    left: Floats
    right: Floats
    closed: Mask
    weight: Floats

    @classmethod
    def of(cls, follow_up: FollowUp) -> "_Intervals":
        person, column = np.nonzero(follow_up.weights)
        left, right = follow_up.lefts[person, column], follow_up.rights[person, column]
        closed = np.isfinite(right)
        return cls(person, left, np.where(closed, right, left), closed, follow_up.weights[person, column])

    def milestones(self, follow_up: FollowUp, horizon: float) -> tuple[Floats, Floats, Floats]:
        """The end of the part of the window under surveillance, the window's end, and the interval's."""
        return np.minimum(follow_up.end, horizon)[self.person], np.full(len(self.left), horizon), self.right

    def posterior(self, free: Floats, within: Floats) -> tuple[Floats, Floats]:
        """Each person's log likelihood and each interval's share of it, from the hazard up to `left` and after it."""
        logs = np.log(self.weight) - free + np.log(-np.expm1(-np.where(self.closed, within.clip(1e-12), np.inf)))
        if len(logs) == self.person[-1] + 1:
            return logs, np.ones(len(logs))
        total = np.logaddexp.reduceat(logs, self.first)
        return total, np.exp(logs - total[self.person])

    @property
    def first(self) -> Ints:
        return np.flatnonzero(np.diff(self.person, prepend=-1))


def _chance(follow_up: FollowUp, own: _Intervals, horizon: float) -> Callable[[Floats, Floats, Floats, Floats], Floats]:
    """The chance of being a case, from the hazard that accrues up to each `left`, and from it to each milestone."""
    staying = np.where(follow_up.lost, _stays(follow_up, horizon), 0)[own.person]
    share = follow_up.event.sum() / max(follow_up.found.sum(), 1) if follow_up.found.any() else 1
    of_interest = np.where(follow_up.found, follow_up.event, share)[own.person]

    def chance(free: Floats, *hazards: Floats) -> Floats:
        watched, by_horizon, by_biopsy = (-np.expm1(-hazard) for hazard in hazards)
        if_found = np.where(own.right <= horizon, 1, watched / np.maximum(by_biopsy, 1e-300))
        if_not = share * (watched + staying * (by_horizon - watched))
        case = np.where(own.closed, of_interest * if_found, if_not)
        if len(case) == len(follow_up.end):
            return case
        return np.bincount(own.person, own.posterior(free, hazards[2])[1] * case).astype(float)

    return chance


def _stays(follow_up: FollowUp, horizon: float) -> Floats:
    """For someone lost before the horizon, the mean chance of no competing exit over the rest of the window."""
    exits = ~follow_up.found & ~follow_up.lost
    left_by = ipc_weights(follow_up.end, exits, ~exits, horizon).case / len(exits)
    order = np.argsort(follow_up.end)
    time, stays = np.minimum(follow_up.end[order], horizon), 1 - np.cumsum(left_by[order])
    area = np.cumsum((stays * np.diff(time, append=horizon))[::-1])[::-1]
    return (area / np.maximum(stays * (horizon - time), 1e-12))[order.argsort()]


def _weights(follow_up: FollowUp, horizon: float, case: Floats) -> CaseControlWeights:
    settled = ((follow_up.left >= horizon) & (case == 0)) | (follow_up.found & (follow_up.right <= horizon))
    reached = bool((np.where(follow_up.found, follow_up.right, follow_up.left) >= horizon).any())
    return CaseControlWeights(case, 1 - case, round(case[follow_up.event].sum()), int((~settled).sum()), reached)


def _cuts(biopsies: Floats, events: int) -> Floats:
    pieces = int(np.clip(events // EVENTS_A_PIECE, 1, MOST_PIECES))
    return np.unique(np.quantile(biopsies, np.arange(1, pieces) / pieces))


def _exposure(start: Floats, stop: Floats, cuts: Floats) -> Floats:
    """(people, pieces): the time that each (start, stop] spends between successive cuts."""
    return exposure(start, stop, np.r_[-np.inf, cuts, np.inf])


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

    An interval has the log-likelihood -H(free), and if closed log(1 - exp(-H(between))) more. A person's is the mixture
    of his intervals', whose information is by Louis's formula.
    """

    x: Floats
    free: Floats
    between: Floats
    intervals: _Intervals

    def pieces(self, theta: Floats, spans: Floats) -> Floats:
        levels, effects = np.split(theta, [spans.shape[1]])
        return spans * np.exp(levels) * np.exp(self.x @ effects)[:, None]

    def cumulative(self, theta: Floats, spans: Floats) -> Floats:
        levels, effects = np.split(theta, [spans.shape[1]])
        return spans @ np.exp(levels) * np.exp(self.x @ effects)

    def derivatives(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The penalised log-likelihood, each person's share of its gradient, and minus its Hessian."""
        free, between = self.pieces(theta, self.free), self.pieces(theta, self.between)
        within = np.clip(between.sum(axis=1), 1e-12, 500)
        log_likelihoods, share = self.intervals.posterior(free.sum(axis=1), within)
        first = self.intervals.closed / np.expm1(within)
        net = first[:, None] * between - free
        own_scores = np.column_stack([net, net.sum(axis=1)[:, None] * self.x])
        net, scores = share[:, None] * net, share[:, None] * own_scores
        gradient = np.column_stack([between, within[:, None] * self.x])
        curvature = np.block([[np.diag(net.sum(axis=0)), net.T @ self.x], [self.x.T @ scores]])
        count = free.shape[1]
        differences = np.diff(np.eye(len(theta))[:count], axis=0)
        penalty = SMOOTHING * differences.T @ differences + RIDGE * np.diag(np.arange(len(theta)) >= count)
        value = log_likelihoods.sum() - theta @ penalty @ theta / 2
        information = (gradient.T * (share * first * (1 + first))) @ gradient - curvature + penalty
        if len(log_likelihoods) < len(share):
            by_person = np.add.reduceat(scores, self.intervals.first)
            information -= scores.T @ own_scores - by_person.T @ by_person
            scores = by_person
        return value, scores - penalty @ theta / len(scores), information

    def maximise(self) -> Floats:
        def loss(theta: Floats) -> tuple[float, Floats]:
            value, scores, _ = self.derivatives(theta)
            return -value, -scores.sum(axis=0)

        events = len(self.intervals.first) - (~self.intervals.closed).sum()
        last = np.r_[self.intervals.first[1:], len(self.free)] - 1
        level = np.log(events / max(self.free[last].sum() + self.between[last].sum() / 2, 1e-12))
        start = np.r_[np.full(self.free.shape[1], level), np.zeros(self.x.shape[1])]
        return scipy.optimize.minimize(
            loss, start, jac=True, hess=lambda theta: self.derivatives(theta)[2], method="trust-exact"
        ).x
