"""The partial likelihoods of Cox and of Fine and Gray, by running sums: O(n p²) an iteration after one sort."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from cohortwatch.numerics.arrays import Floats, Ints, Mask

# Times closer than this, relatively, differ only by rounding and are tied.
TIED = 1e-9
MOST_STEPS = 60


def tie(time: Floats) -> Floats:
    """The times, with those that differ only by rounding made equal."""
    distinct, index = np.unique(time, return_inverse=True)
    first = np.r_[True, np.diff(distinct) > TIED * np.abs(distinct[1:])]
    return distinct[first][(np.cumsum(first) - 1)[index]]


def reached(steps: Floats, time: Floats) -> Ints:
    """How many of the sorted `steps` are at or before each time."""
    return np.searchsorted(steps, time * (1 + TIED), "right")


def running(values: Floats) -> Floats:
    """Sums of the first 0, 1, ... m rows."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])


def remaining(values: Floats) -> Floats:
    """Sums of all rows but the first 0, 1, ... m."""
    return running(values[::-1])[::-1]


def independent(gram: Floats, tolerance: float = 1e-10) -> Mask:
    """Which columns are no combination of those before them, given their cross-products."""
    rest, kept = gram.copy(), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        kept[j] = rest[j, j] > tolerance * max(gram[j, j], 1.0)
        if kept[j]:
            rest[j:, j:] -= np.outer(rest[j:, j], rest[j, j:] / rest[j, j])
    return kept


def censoring_survival(time: Floats, censored: Mask, at: Floats) -> Floats:
    """Kaplan and Meier's chance of being uncensored just before `at`."""
    distinct, lost, at_risk = _censorings(time, censored)
    return np.r_[1.0, np.cumprod(1 - lost / at_risk)][np.searchsorted(distinct, at, "left")]


def _censorings(time: Floats, censored: Mask) -> tuple[Floats, Ints, Ints]:
    distinct, lost = np.unique(time[censored], return_counts=True)
    return distinct, lost, len(time) - np.searchsorted(np.sort(time), distinct, "left")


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


class RiskSets:
    """Who is at risk at each event time, with Efron's handling of ties.

    Given `competing`, those people stay in the risk set, weighted by the chance of being still uncensored, and ties
    are handled as by Breslow.
    """

    def __init__(self, time: Floats, event: Mask, competing: Mask | None = None) -> None:
        self.time, self.event, self.competing = time, event, competing
        self.cases = np.flatnonzero(event)[np.argsort(time[event], kind="stable")]
        self.times, self.group, counts = np.unique(time[self.cases], return_inverse=True, return_counts=True)
        self.first = np.r_[0, np.cumsum(counts)]
        self.seen = np.searchsorted(self.times, time, "right")
        self.fraction = (np.arange(len(self.cases)) - self.first[self.group]) / counts[self.group]
        if competing is not None:
            uncensored = censoring_survival(time, ~event & ~competing, time)
            self.fraction = np.zeros(len(self.cases))
            self.stays = competing / uncensored
            self.uncensored = uncensored[self.cases]

    def evaluate(self, x: Floats, beta: Floats) -> Evaluation:
        predictor = x @ beta
        ratio = np.exp(predictor)
        sums = remaining(self._by_exit(ratio, x))[self.group + 1]
        own = ratio[self.cases, None] * np.c_[np.ones(len(self.cases)), x[self.cases]]
        sums -= self.fraction[:, None] * np.add.reduceat(own, self.first[:-1])[self.group]
        if self.competing is not None:
            sums += self.uncensored[:, None] * running(self._by_exit(ratio * self.stays, x))[self.group + 1]
        hazard = 1 / sums[:, 0]
        mean = sums[:, 1:] * hazard[:, None]
        expected = ratio * self.exposure(hazard[:, None])[:, 0]
        return Evaluation(
            log_likelihood=float(predictor[self.cases].sum() + np.log(hazard).sum()),
            score=(self.event - expected) @ x,
            information=(x.T * expected) @ x - mean.T @ mean,
            ratio=ratio,
            hazard=hazard,
            mean=mean,
        )

    def exposure(self, values: Floats) -> Floats:
        """(n, m) each person's sum of `values` (d, m) over the events, weighted by presence in the risk set."""
        total = running(values)[self.first][self.seen]
        total[self.cases] -= np.add.reduceat(self.fraction[:, None] * values, self.first[:-1])[self.group]
        if self.competing is not None:
            total += self.stays[:, None] * remaining(self.uncensored[:, None] * values)[self.first][self.seen]
        return total

    def influence(self, x: Floats, at: Evaluation) -> Floats:
        """(n, p) each person's part in the Fine-Gray score, with that through the estimated censoring weights."""
        steps = at.hazard[:, None] * np.c_[np.ones(len(at.hazard)), at.mean]
        exposure = self.exposure(steps)
        parts = at.ratio[:, None] * (exposure[:, 1:] - x * exposure[:, :1])
        parts[self.cases] += x[self.cases] - at.mean

        censored = ~self.event & (self.stays == 0)
        distinct, lost, at_risk = _censorings(self.time, censored)
        passed = np.searchsorted(distinct, self.time, "right")
        before = running(_totals(passed, len(distinct) + 1, at.ratio * self.stays, x))[1:-1]
        after = remaining(self.uncensored[:, None] * steps)[np.searchsorted(self.time[self.cases], distinct)]
        effect = (before[:, 1:] * after[:, :1] - before[:, :1] * after[:, 1:]) / at_risk[:, None]
        parts -= running(effect * (lost / at_risk)[:, None])[passed]
        parts[censored] += effect[passed[censored] - 1]
        return parts

    def _by_exit(self, weight: Floats, x: Floats) -> Floats:
        return _totals(self.seen, len(self.times) + 1, weight, x)


def _totals(group: Ints, groups: int, weight: Floats, x: Floats) -> Floats:
    """(groups, 1 + p) weighted sums of 1 and x."""
    members = csc_array((weight, group, np.arange(len(x) + 1)), shape=(groups, len(x)))
    return np.c_[np.bincount(group, weight, groups), members @ x]


@dataclass(frozen=True)
class Maximum:
    """infinite: the coefficients along which the likelihood rises without end."""

    beta: Floats
    at: Evaluation
    infinite: Mask


def maximise(sets: RiskSets, x: Floats, start: Floats | None = None) -> Maximum:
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


def _improve(sets: RiskSets, x: Floats, beta: Floats, step: Floats, best: float) -> tuple[Floats, Evaluation] | None:
    for share in 0.5 ** np.arange(20):
        with np.errstate(all="ignore"):
            at = sets.evaluate(x, beta + share * step)
        if at.log_likelihood >= best - 1e-13 * abs(best) and np.isfinite(at.information).all():
            return beta + share * step, at
    return None


def drift(sets: RiskSets, x: Floats, at: Evaluation, clock: Floats) -> tuple[Floats, Floats]:
    """The score (p,) for adding `clock` (d,) times a slope to each coefficient, and its covariance given the fit."""

    def information(weight: Floats) -> Floats:
        expected = at.ratio * sets.exposure((weight * at.hazard)[:, None])[:, 0]
        return (x.T * expected) @ x - (at.mean.T * weight) @ at.mean

    cross = information(clock)
    return clock @ (x[sets.cases] - at.mean), information(clock**2) - cross @ np.linalg.pinv(at.information) @ cross
