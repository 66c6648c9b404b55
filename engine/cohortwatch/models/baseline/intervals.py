"""The proportional hazard of an event that only biopsies find, fitted to the intervals between them."""

from collections.abc import Sequence

import numpy as np

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.numerics.arrays import Array, Floats, Ints
from cohortwatch.numerics.imperfect_tests import last_true_tests
from cohortwatch.numerics.interval_likelihood import Points
from cohortwatch.numerics.survival import exposure

LARGEST_LOG_RATIO = 100


class Ratios(Frozen):
    """One cause's log hazard ratios. A column that is not `used` has a coefficient of zero.

    first_column: where its own columns begin in x.
    """

    centre: Array
    coefficients: Array
    covariance: Array
    used: Array
    log_likelihood: float
    first_column: int = 0

    def centred(self, x: Floats) -> Floats:
        return x[:, self.first_column : self.first_column + len(self.centre)] - self.centre

    def ratio(self, x: Floats) -> Floats:
        return np.exp(np.minimum(self.centred(x) @ self.coefficients, LARGEST_LOG_RATIO))


class Piecewise(Ratios):
    """rates: (strata, pieces) of the baseline hazard at `centre`, between `edges`, the last of which is infinite.

    joint_covariance: of the log rates, stratum by stratum, and then the coefficients.
    """

    edges: Array
    rates: Array
    joint_covariance: Array

    def baseline(self, times: Floats, stratum: Ints | None) -> Floats:
        """The cumulative baseline hazard at `times` (n or 1, m)."""
        own = 0 if stratum is None else stratum[:, None]
        times = np.maximum(times, self.edges[0])
        piece = np.searchsorted(self.edges[1:-1], times, "right")
        return self._before[own, piece] + self.rates[own, piece] * (times - self.edges[piece])

    def time_of(self, hazard: Floats, stratum: Ints) -> Floats:
        """(n,) when the cumulative baseline hazard reaches `hazard` (n,)."""
        piece = (self._before[stratum, 1:] < hazard[:, None]).sum(axis=1)
        return self.edges[piece] + (hazard - self._before[stratum, piece]) / self.rates[stratum, piece]

    def drawn(self, x: Floats, rng: np.random.Generator) -> "Piecewise":
        """With parameters drawn about the estimates, for the people with covariates `x`.

        In a group without events the log hazard has a vast variance, though the data rule out a high one. So in no
        direction is the SD of anybody's more than about one.
        """
        reach = np.r_[np.ones(self.rates.size), np.abs(self.centred(x)).max(axis=0).clip(1e-100)]
        variances, axes = np.linalg.eigh(self.joint_covariance * np.outer(reach, reach))
        root = axes * np.sqrt(variances.clip(0, 1)) @ axes.T
        of_rates, of_coefficients = np.split(root @ rng.standard_normal(len(root)) / reach, [self.rates.size])
        rates = self.rates * np.exp(of_rates.reshape(self.rates.shape))
        return self.model_copy(update={"rates": rates, "coefficients": self.coefficients + of_coefficients * self.used})

    @property
    def _before(self) -> Floats:
        """(strata, pieces) the cumulative baseline hazard at the start of each."""
        return np.cumsum(np.pad(self.rates[:, :-1] * np.diff(self.edges[:-1]), ((0, 0), (1, 0))), axis=1)

    def log_variance(self, x: Floats, start: Floats, ends: Floats, stratum: Ints | None) -> Floats:
        """(n, k) variances of the log of the hazard that accrues from `start` (n,) to `ends` (n, k)."""
        row = np.arange(len(x)).repeat(ends.shape[1])
        own = np.zeros_like(row) if stratum is None else stratum[row]
        shares = np.zeros((len(row), *self.rates.shape))
        shares[np.arange(len(row)), own] = exposure(start[row], ends.ravel(), self.edges) * self.rates[own]
        shares = shares.reshape(len(row), self.rates.size)
        slopes = np.c_[shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300), self.centred(x)[row]]
        return (slopes @ self.joint_covariance * slopes).sum(axis=1).reshape(ends.shape)


def biopsy_points(cohort: Cohort, causes: Sequence[str]) -> Points:
    """Σ prior_j [S(t_j) - S(found)] over a person's `last_true_tests`, times the chance that the last one found it.

    With scans it is Σ w_j [S(t_j) - S(t_j+1)] over the intervals between all his tests, summed by parts. On the
    hazard's clock.
    """
    outcomes, sensitivity, count = cohort.outcomes, cohort.observation.detection_chance, len(cohort)
    if cohort.scans:
        intervals = cohort.weighed_by_scans(sensitivity)
        return Points(intervals.person, cohort.origins[intervals.person] + intervals.start, intervals.rises)
    if cohort.observation.misses:
        findings = cohort.findings
        person, time, prior = last_true_tests(findings.person, findings.time, count, sensitivity)
    else:
        person, time, prior = np.arange(count), outcomes["left"].to_numpy(float), np.ones(count)
    is_found = np.isin(outcomes["cause"].to_numpy(), causes)
    weight = prior * np.where(is_found[person], sensitivity, 1)
    found = np.flatnonzero(is_found)
    coefficient = np.concatenate([weight, -np.bincount(person, weight)[found]], dtype=float)
    person, time = np.concatenate([person, found]), np.concatenate([time, outcomes["right"].to_numpy(float)[found]])
    order = np.argsort(person, kind="stable")
    return Points(person[order], (cohort.origins[person] + time)[order], coefficient[order])
