"""Priors, as log densities (b,) of a batch of unconstrained parameters, up to a constant, with their gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.mixed.stacks import inverse
from cohortwatch.numerics.shared_logistic.parameters import ParameterLayout

# From L (b, q, q) and σ (b, m) to the log density of D = LL′ and log σ, and its derivatives by L and by log σ.
Spread = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]


@dataclass(frozen=True)
class Normal:
    """Each of `rows` (d, d) times the coefficients is independently N(`mean`, `sd`²)."""

    rows: Floats
    mean: Floats
    sd: Floats

    def __call__(self, coefficients: Floats) -> tuple[Floats, Floats]:
        z = (coefficients @ self.rows.T - self.mean) / self.sd
        return (z * z).sum(axis=1) / -2, -(z / self.sd) @ self.rows

    def with_coefficient(self, index: int, mean: float, sd: float) -> "Normal":
        """The same, but for a prior on that coefficient itself."""
        rows, means, sds = self.rows.copy(), self.mean.copy(), self.sd.copy()
        rows[index], means[index], sds[index] = np.eye(len(rows))[index], mean, sd
        return Normal(rows, means, sds)


@dataclass(frozen=True)
class HalfT:
    """Half-t with 3 degrees of freedom and these scales for the SDs, and uniform over correlation matrices.

    With `smooth`, the Jacobian from SDs and correlations to D is left out. It has a pole where an SD is zero.
    """

    effects: Floats
    errors: Floats
    smooth: bool = False

    def __call__(self, factor: Floats, sigma: Floats) -> tuple[Floats, Floats, Floats]:
        q, variance = 0 if self.smooth else len(self.effects), (factor * factor).sum(axis=2)
        effects, errors = 3 * self.effects**2 + variance, 3 * self.errors**2 + sigma**2
        value = np.log(sigma / errors**2).sum(axis=1) - (2 * np.log(effects) + q / 2 * np.log(variance)).sum(axis=1)
        return value, factor * (-4 / effects - q / variance)[..., None], 1 - 4 * sigma**2 / errors


def conjugate(factor: Floats, sigma: Floats) -> tuple[Floats, Floats, Floats]:
    """D⁻¹ is Wishart with the identity and q + 1 degrees of freedom, and each σ⁻² is gamma(0.01, 0.01)."""
    stack, log_determinant = inverse((factor @ factor.swapaxes(1, 2))[..., None])
    precision, power = stack[..., 0], factor.shape[1] + 1
    errors = (0.02 * np.log(sigma) + 0.01 / sigma**2).sum(axis=1)
    value = -power * log_determinant[:, 0] - precision.trace(axis1=1, axis2=2) / 2 - errors
    return value, (precision @ precision - 2 * power * precision) @ factor, 0.02 * (sigma**-2 - 1)


@dataclass(frozen=True)
class Priors:
    """`fixed` is for β, and `outcome` for γ and α."""

    layout: ParameterLayout
    fixed: Normal
    spread: Spread
    outcome: Normal

    def as_penalty(self) -> "Priors":
        """For a search for the mode, which must not be drawn to a singular D."""
        return replace(self, spread=replace(self.spread, smooth=True)) if isinstance(self.spread, HalfT) else self

    def markers(self, theta: Floats) -> tuple[Floats, Floats]:
        layout = self.layout
        factor = layout.factor(theta)
        fixed, by_beta = self.fixed(theta[:, layout.beta])
        spread, by_factor, by_sigma = self.spread(factor, np.exp(theta[:, layout.log_sigma]))
        # The Jacobian from D to the parameters is a product of powers of the Cholesky factor's diagonal.
        powers = (layout.q + 1 - layout.row) * layout.diagonal
        by_lower = layout.by_lower(theta, by_factor[..., None])[..., 0] + powers
        return fixed + spread + theta[:, layout.lower] @ powers, np.concatenate([by_beta, by_lower, by_sigma], axis=1)

    def joint(self, theta: Floats) -> tuple[Floats, Floats]:
        first, second = self.markers(theta), self.outcome(theta[:, self.layout.outcome])
        return first[0] + second[0], np.concatenate([first[1], second[1]], axis=1)
