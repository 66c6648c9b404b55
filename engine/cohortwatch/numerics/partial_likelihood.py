"""The partial likelihoods of Cox and of Fine and Gray, by running sums: O(n p²) an iteration after one sort."""

from dataclasses import dataclass

import numpy as np

from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.numerics.survival import RiskSets, life_table, remaining

MOST_STEPS = 60


@dataclass(frozen=True)
class Evaluation:
    """For each of d events, in time order: its step of the baseline `hazard` (d,) and its risk set's `mean` (d, p).

    ratio: (n,) each person's hazard ratio.
    """

    log_likelihood: float
    score: Floats
    information: Floats
    ratio: Floats
    hazard: Floats
    mean: Floats


class PartialLikelihood:
    """Cox's Π exp(x'β) / Σ exp(x'β) over each event's risk set, with Efron's handling of ties (Cox, JRSS B 1972).

    Given `competing`, it is Fine and Gray's (JASA 1999): those people stay in the risk set with inverse probability of
    censoring weights, and ties are handled as by Breslow.
    """

    def __init__(self, time: Floats, event: Mask, competing: Mask | None = None, entry: Floats | None = None) -> None:
        self.time, self.event, self.competing = time, event, competing
        self.cases = np.flatnonzero(event)[np.argsort(time[event], kind="stable")]
        self.times, self.group, counts = np.unique(time[self.cases], return_inverse=True, return_counts=True)
        self.first = np.r_[0, np.cumsum(counts)]
        self.at_risk = RiskSets.at(self.times, time, entry)
        self.fraction = (np.arange(len(self.cases)) - self.first[self.group]) / counts[self.group]
        if competing is not None:
            self.censoring = life_table(time, ~event & ~competing, entry)
            uncensored = self.censoring.kaplan_meier(time, just_before=True)
            self.fraction = np.zeros(len(self.cases))
            self.after_exit = RiskSets.at(self.times, np.full(len(time), np.inf), time)
            self.stays = competing / uncensored
            self.uncensored = uncensored[self.cases]

    def evaluate(self, x: Floats, beta: Floats) -> Evaluation:
        linear_predictor = x @ beta
        ratio = np.exp(linear_predictor)
        sums = _moments(self.at_risk, ratio, x)[self.group]
        of_cases = ratio[self.cases, None] * np.c_[np.ones(len(self.cases)), x[self.cases]]
        sums -= self.fraction[:, None] * self._by_time(of_cases)[self.group]
        if self.competing is not None:
            sums += self.uncensored[:, None] * _moments(self.after_exit, ratio * self.stays, x)[self.group]
        hazard = 1 / sums[:, 0]
        mean = sums[:, 1:] * hazard[:, None]
        expected = ratio * self.exposure(hazard[:, None])[:, 0]
        return Evaluation(
            log_likelihood=float(linear_predictor[self.cases].sum() + np.log(hazard).sum()),
            score=(self.event - expected) @ x,
            information=(x.T * expected) @ x - mean.T @ mean,
            ratio=ratio,
            hazard=hazard,
            mean=mean,
        )

    def exposure(self, values: Floats) -> Floats:
        """(n, m) each person's sum of `values` (d, m) over the events, weighted by presence in the risk set."""
        total = self.at_risk.while_at_risk(self._by_time(values))
        total[self.cases] -= self._by_time(self.fraction[:, None] * values)[self.group]
        if self.competing is not None:
            later = self.after_exit.while_at_risk(self._by_time(self.uncensored[:, None] * values))
            total += self.stays[:, None] * later
        return total

    def influence(self, x: Floats, at: Evaluation) -> Floats:
        """(n, p) the influence function of the Fine-Gray score, with its part through the estimated weights."""
        steps = at.hazard[:, None] * np.c_[np.ones(len(at.hazard)), at.mean]
        exposure = self.exposure(steps)
        parts = at.ratio[:, None] * (exposure[:, 1:] - x * exposure[:, :1])
        parts[self.cases] += x[self.cases] - at.mean

        censored, losses = ~self.event & (self.stays == 0), self.censoring
        followed = RiskSets.at(losses.times, self.time)
        exited = RiskSets.at(losses.times, np.full(len(x), np.inf), self.time)
        before = _moments(exited, at.ratio * self.stays, x)
        after = remaining(self.uncensored[:, None] * steps)[np.searchsorted(self.time[self.cases], losses.times)]
        effect = (before[:, 1:] * after[:, :1] - before[:, :1] * after[:, 1:]) / losses.at_risk[:, None]
        parts -= followed.while_at_risk(effect * losses.hazard[:, None])
        parts[censored] += effect[followed.last[censored] - 1]
        return parts

    def _by_time(self, values: Floats) -> Floats:
        """Sums of `values` (d, m) over the events that are tied."""
        return np.add.reduceat(values, self.first[:-1])


def _moments(sets: RiskSets, weight: Floats, x: Floats) -> Floats:
    """(times, 1 + p) weighted sums of 1 and x over each risk set."""
    return np.c_[sets.totals(weight), sets.totals(weight, x)]


@dataclass(frozen=True)
class Maximum:
    """infinite: the coefficients along which the likelihood rises without end."""

    beta: Floats
    at: Evaluation
    infinite: Mask


def maximise(sets: PartialLikelihood, x: Floats, start: Floats | None = None) -> Maximum:
    """Newton's method with step halving, for standardised, independent columns."""
    beta = np.zeros(x.shape[1]) if start is None else start
    at = sets.evaluate(x, beta)
    for _ in range(MOST_STEPS):
        step = np.asarray(np.linalg.lstsq(at.information, at.score, rcond=1e-15)[0], float)
        if step @ at.score < 1e-10 or (better := _improve(sets, x, beta, step, at.log_likelihood)) is None:
            break
        beta, at = better
    # Near a maximum the steps vanish. Under separation the gain vanishes and the steps do not.
    return Maximum(beta, at, np.abs(step) > 1e-3)


def _improve(
    sets: PartialLikelihood, x: Floats, beta: Floats, step: Floats, best: float
) -> tuple[Floats, Evaluation] | None:
    for share in 0.5 ** np.arange(20):
        with np.errstate(all="ignore"):
            at = sets.evaluate(x, beta + share * step)
        if at.log_likelihood >= best - 1e-13 * abs(best) and np.isfinite(at.information).all():
            return beta + share * step, at
    return None


def drift(sets: PartialLikelihood, x: Floats, at: Evaluation, clock: Floats) -> tuple[Floats, Floats]:
    """The score (p,) for adding `clock` (d,) times a slope to each coefficient, and its covariance given the fit."""

    def information(weight: Floats) -> Floats:
        expected = at.ratio * sets.exposure((weight * at.hazard)[:, None])[:, 0]
        return (x.T * expected) @ x - (at.mean.T * weight) @ at.mean

    cross = information(clock)
    return clock @ (x[sets.cases] - at.mean), information(clock**2) - cross @ np.linalg.pinv(at.information) @ cross
