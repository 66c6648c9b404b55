"""Rubin's rules for pooling over multiple imputations (Rubin, 1987)."""

import numpy as np
from scipy.special import stdtrit

from cohortwatch.models.contract import Estimate
from cohortwatch.numerics.arrays import Floats


def rubin(estimates: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """Pool along the first axis: the estimate, its variance, and the share of that due to what is missing."""
    count = len(estimates)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=min(count - 1, 1))
    total = variances.mean(axis=0) + between
    return estimates.mean(axis=0), total, between / np.maximum(total, 1e-300)


def pooled(part: str, term: str, estimates: Floats, variances: Floats) -> Estimate:
    if len(estimates) == 1:
        return Estimate.wald(part, term, float(estimates[0]), float(variances[0]) ** 0.5)
    estimate, variance, missing = map(float, rubin(estimates, variances))
    if missing < 1e-8:
        return Estimate.wald(part, term, estimate, variance**0.5)
    half = stdtrit((len(estimates) - 1) / missing**2, 0.975) * variance**0.5
    return Estimate(
        part=part, term=term, estimate=estimate, se=variance**0.5, lower=estimate - half, upper=estimate + half
    )


def pooled_covariance(estimates: Floats, covariances: list[Floats]) -> Floats:
    """Rubin's total covariance of `estimates` (imputations, p)."""
    count, spread = len(estimates), estimates - estimates.mean(axis=0)
    return np.mean(covariances, axis=0) + (1 + 1 / count) * spread.T @ spread / max(count - 1, 1)
