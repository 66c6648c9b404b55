"""The parameter vector: β, a Cholesky factor with its diagonal logged, log σ, then the outcome's γ and α.

The factor is that of the random effects in a basis that makes Z orthonormal. The data pin down how people differ in
their average level far better than in level at time zero or slope, which would otherwise trade off along a curve.
"""

import numpy as np

from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.linear_algebra import from_log_cholesky, to_log_cholesky


class ParameterLayout:
    """Slices of the vector, for p fixed effects, a `basis` (q, q) of random effects, m markers and k covariates.

    The `markers` part comes first, so functions of it alone take either that part or the whole vector.
    """

    def __init__(self, p: int, basis: Floats, m: int, k: int) -> None:
        self.basis, q = basis, len(basis)
        self.q, (self.row, self.column) = q, np.tril_indices(q)
        self.diagonal = self.row == self.column
        edges = np.cumsum([0, p, len(self.row), m, k, q]).tolist()
        self.beta, self.lower, self.log_sigma, self.gamma, self.alpha = map(slice, edges, edges[1:])
        self.size = edges[-1]
        self.markers, self.outcome = slice(0, edges[3]), slice(edges[3], self.size)

    def factor(self, theta: Floats) -> Floats:
        """L, the basis times the Cholesky factor: (..., d) to (..., q, q)."""
        return self.basis @ from_log_cholesky(theta[..., self.lower], self.q)

    def by_lower(self, theta: Floats, by_factor: Floats) -> Floats:
        """From derivatives by L (b, q, q, n) to those by its parameters (b, entries, n)."""
        turned = (self.basis.T @ by_factor.reshape(len(theta), self.q, -1)).reshape(by_factor.shape)
        return turned[:, self.row, self.column] * np.exp(theta[:, self.lower] * self.diagonal)[..., None]

    def marker_part(self, beta: Floats, effects: Floats, errors: Floats) -> Floats:
        """From β, a positive definite D and a diagonal Σ."""
        back = np.linalg.inv(self.basis)
        return np.r_[beta, to_log_cholesky(back @ effects @ back.T), np.log(np.diag(errors)) / 2]

    def readable(self, theta: Floats) -> Floats:
        """(b, d) with the factor's entries replaced by log SDs, on the diagonal, and Fisher's z of the correlations."""
        sd, unit = polar(self.factor(theta))
        correlation = (unit @ unit.swapaxes(1, 2))[:, self.row, self.column].clip(-1 + 1e-15, 1 - 1e-15)
        result = theta.copy()
        result[:, self.lower] = np.where(self.diagonal, np.log(sd)[:, self.row], np.arctanh(correlation))
        return result

    def natural(self, readable: Floats) -> Floats:
        """`readable` parameters (b, d) with SDs and correlations on their own scales."""
        result, spreads = readable.copy(), readable[:, self.lower]
        result[:, self.lower] = np.where(self.diagonal, np.exp(spreads), np.tanh(spreads))
        result[:, self.log_sigma] = np.exp(readable[:, self.log_sigma])
        return result


def polar(factor: Floats) -> tuple[Floats, Floats]:
    """The random effects' SDs (..., q), and a square root of their correlations (..., q, q)."""
    sd = np.sqrt((factor * factor).sum(axis=-1))
    return sd, factor / sd[..., None]
