"""The parameter vector: β, the Cholesky factor L with its diagonal logged, log σ, then the outcome's γ and α."""

import numpy as np

from engine.numerics.arrays import Floats


class Layout:
    """Slices of the vector, for p fixed effects, q random effects, m markers and k outcome covariates.

    The `markers` part comes first, so functions of it alone take either that part or the whole vector.
    """

    def __init__(self, p: int, q: int, m: int, k: int) -> None:
        self.q, (self.row, self.column) = q, np.tril_indices(q)
        self.diagonal = self.row == self.column
        edges = np.cumsum([0, p, len(self.row), m, k, q]).tolist()
        self.beta, self.lower, self.log_sigma, self.gamma, self.alpha = map(slice, edges, edges[1:])
        self.size = edges[-1]
        self.markers, self.outcome = slice(0, edges[3]), slice(edges[3], self.size)

    def factor(self, theta: Floats) -> Floats:
        """L: (..., d) to (..., q, q)."""
        entries = theta[..., self.lower].copy()
        np.exp(entries, out=entries, where=self.diagonal)
        factor = np.zeros((*theta.shape[:-1], self.q, self.q))
        factor[..., self.row, self.column] = entries
        return factor

    def slopes(self, factor: Floats) -> Floats:
        """The derivative of each entry of L by its own parameter."""
        return np.where(self.diagonal, factor[..., self.row, self.column], 1)

    def marker_part(self, beta: Floats, effects: Floats, errors: Floats) -> Floats:
        """From β, a positive definite D and a diagonal Σ."""
        entries = np.linalg.cholesky(effects)[self.row, self.column]
        np.log(entries, out=entries, where=self.diagonal)
        return np.r_[beta, entries, np.log(np.diag(errors)) / 2]

    def readable(self, theta: Floats) -> Floats:
        """(b, d) with L's entries replaced by log SDs, on the diagonal, and Fisher's z of the correlations."""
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
    """The random effects' SDs (..., q), and the Cholesky factor of their correlations (..., q, q)."""
    sd = np.sqrt((factor * factor).sum(axis=-1))
    return sd, factor / sd[..., None]
