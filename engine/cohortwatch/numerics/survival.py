"""Nonparametric survival analysis with delayed entry: risk sets, Kaplan-Meier, Nelson-Aalen and Aalen-Johansen.

A person is at risk at t when entry < t ≤ end. Without `entry`, everyone is at risk from the start.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csc_array
from scipy.special import chdtrc, ndtri

from cohortwatch.numerics.arrays import Floats, Ints, Mask

# Times closer than this, relatively, differ only by rounding and are tied.
TIED = 1e-9


def tie(time: Floats) -> Floats:
    """The times, with those that differ only by rounding made equal."""
    distinct = np.unique(time)
    if (apart := np.diff(distinct) > TIED * np.abs(distinct[1:])).all():
        return time
    kept = distinct[np.r_[True, apart]]
    return kept[np.searchsorted(kept, time, "right") - 1]


def reached(steps: Floats, time: Floats) -> Ints:
    """How many of the sorted `steps` are at or before each time."""
    return np.searchsorted(steps, time * (1 + TIED), "right")


def running(values: Floats) -> Floats:
    """Sums of the first 0, 1, ... m rows."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])


def remaining(values: Floats) -> Floats:
    """Sums of all rows but the first 0, 1, ... m."""
    return running(values[::-1])[::-1]


def stacked(time: Floats, stratum: Ints | None, width: float) -> Floats:
    """Each stratum's times on a stretch of one axis, `width` long, so that no risk set mixes strata."""
    return time if stratum is None else stratum * width + np.clip(time, -width / 4, width / 2)


def sum_until(times: Floats, steps: Floats, at: Floats) -> Floats:
    """The sum of the `steps` taken at the sorted `times`, up to and including each of `at`."""
    return running(steps)[np.searchsorted(times, at, "right")]


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Which of n people are at risk at each of m sorted `times`: person i at times[first[i]:last[i]].

    `first` is None where everyone is at risk from the start.
    """

    times: Floats
    first: Ints | None
    last: Ints

    @classmethod
    def at(cls, times: Floats, end: Floats, entry: Floats | None = None) -> "RiskSets":
        last = np.searchsorted(times, end, "right")
        return cls(times, None if entry is None else np.minimum(np.searchsorted(times, entry, "right"), last), last)

    def totals(self, weight: Floats | Mask | None = None, x: Floats | None = None) -> Floats:
        """Over each risk set: the number of people (m,), the sum of `weight` (m,), or that of `weight` × x (m, p)."""
        if self.first is not None and self._nobody_leaves:
            return np.cumsum(self._by_position(self.first, weight, x), axis=0)[:-1]
        change = self._by_position(self.last, weight, x)
        if self.first is not None:
            change = change - self._by_position(self.first, weight, x)
        return remaining(change)[1:-1]

    def while_at_risk(self, values: Floats) -> Floats:
        """(n, ...) each person's sum of `values` (m, ...) over the times at which he is at risk."""
        if self.first is not None and self._nobody_leaves:
            return remaining(values)[self.first]
        so_far = running(values)
        return so_far[self.last] if self.first is None else so_far[self.last] - so_far[self.first]

    @cached_property
    def _nobody_leaves(self) -> bool:
        """Then sums need no subtraction, which is slower and loses digits."""
        return bool((self.last == len(self.times)).all())

    def _by_position(self, position: Ints, weight: Floats | Mask | None, x: Floats | None) -> Floats:
        size = len(self.times) + 1
        if x is None:
            return np.bincount(position, weight, size).astype(float, copy=False)
        return csc_array((weight, position, np.arange(len(x) + 1)), shape=(size, len(x))) @ x


@dataclass(frozen=True, eq=False)
class LifeTable:
    """The number of `events` and the number `at_risk` at each of `times`, the distinct times of an event."""

    times: Floats
    events: Floats
    at_risk: Floats

    @property
    def hazard(self) -> Floats:
        return self.events / self.at_risk

    @property
    def greenwood(self) -> Floats:
        """Each time's part in the variance of log survival, d / (n (n - d))."""
        return self.hazard / np.maximum(self.at_risk - self.events, 1)

    def kaplan_meier(self, at: Floats, just_before: bool = False) -> Floats:
        """The product-limit estimate of survival, S(t) = Π (1 - d / n) (Kaplan and Meier, JASA 1958)."""
        survival = np.r_[1.0, np.cumprod(1 - self.hazard)]
        return survival[np.searchsorted(self.times, at, "left" if just_before else "right")]

    def nelson_aalen(self, at: Floats) -> Floats:
        """The cumulative hazard, H(t) = Σ d / n (Aalen, Annals of Statistics 1978)."""
        return sum_until(self.times, self.hazard, at)


def life_table(
    end: Floats, event: Mask, entry: Floats | None = None, others: Literal["stay", "leave first"] = "stay"
) -> LifeTable:
    """`others` is the rule for ties: whether those who end without the event at its time are still at risk of it.

    They stay by the usual convention. For the reverse Kaplan-Meier estimate of censoring they leave first, since an
    event precedes a loss at the same time. Entry and censoring are assumed independent of the event.
    """
    if entry is not None:
        event = event & (entry < end)
    times, events = np.unique(end[event], return_counts=True)
    if others == "leave first":
        end = np.where(event, end, np.nextafter(end, -np.inf))
    return LifeTable(times, events.astype(float), RiskSets.at(times, end, entry).totals())


def aalen_johansen(
    exits: LifeTable, cause_times: Floats, at: Floats, outside: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """The cumulative incidence F(t) = Σ S(u-) d(u) / n(u) of one cause by each of `at`, and its delta-method variance.

    `exits` counts events of every cause, and `cause_times` are those of this one. `outside` is the chance, at each of
    the table's times, of being free of an event that it does not count. Aalen and Johansen, Scand J Statist 1978.
    """
    times = exits.times
    hazard = np.bincount(np.searchsorted(times, cause_times), minlength=len(times)) / exits.at_risk
    event_free = exits.kaplan_meier(times, just_before=True) * outside
    steps = event_free * hazard
    so_far = np.cumsum(steps)
    cross = steps / exits.at_risk
    # The variance is a quadratic in F(t), whose coefficients are running sums.
    square = sum_until(times, exits.greenwood, at)
    linear = sum_until(times, so_far * exits.greenwood + cross, at)
    constant = sum_until(times, so_far**2 * exits.greenwood + (2 * so_far + event_free * (1 - hazard)) * cross, at)
    incidence = sum_until(times, steps, at)
    return incidence, incidence**2 * square - 2 * incidence * linear + constant


def log_rank(end: Floats, event: Mask, group: Ints, entry: Floats | None = None) -> float:
    """The p-value of the log-rank test that the groups, numbered from zero, have one hazard (Mantel, 1966)."""
    event = event if entry is None else event & (entry < end)
    table, member = life_table(end, event, entry), np.eye(group.max() + 1)[group]
    share = RiskSets.at(table.times, end, entry).totals(np.ones(len(end)), member) / table.at_risk[:, None]
    excess = event @ member - table.events @ share
    weight = table.events * (table.at_risk - table.events) / np.maximum(table.at_risk - 1, 1)
    covariance = np.diag(weight @ share) - (share.T * weight) @ share
    freedom = np.linalg.matrix_rank(covariance, rtol=1e-10)
    return float(chdtrc(freedom, excess @ np.linalg.pinv(covariance, rcond=1e-10) @ excess)) if freedom else np.nan


def cloglog_band(risk: Floats, variance: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """Confidence limits that are symmetric on the complementary log-log scale, log(-log(1 - risk)).

    Where no event was seen, `variance` is the square of what one would add, and the upper limit is Poisson's.
    """
    with np.errstate(all="ignore"):
        hazard = -np.log1p(-risk)
        factor = np.exp(ndtri((1 + level) / 2) * np.sqrt(np.maximum(variance, 0)) / ((1 - risk) * hazard))
        lower, upper = -np.expm1(-hazard / factor), -np.expm1(-hazard * factor)
        upper = np.where(risk <= 0, 1 - ((1 - level) / 2) ** np.sqrt(np.maximum(variance, 0)), upper)
    none, certain = ((end & ~np.isnan(variance)) for end in (risk <= 0, risk >= 1 - 1e-12))
    return np.where(none | certain, risk, np.minimum(lower, risk)), np.where(certain, risk, np.maximum(upper, risk))


def exposure(start: Floats | float, stop: Floats, edges: Floats) -> Floats:
    """(n, k) the time that each (start, stop] spends between successive `edges`, which are (k + 1,) or (n, k + 1).

    With a piecewise-constant hazard, the cumulative hazard is this times the pieces' rates.
    """
    latest_start = np.maximum(np.asarray(start)[..., None], edges[..., :-1])
    return np.maximum(np.minimum(stop[:, None], edges[..., 1:]) - latest_start, 0)
