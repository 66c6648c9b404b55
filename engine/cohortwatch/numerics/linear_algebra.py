"""Rank checks, whitening and the log-Cholesky form of a covariance."""

import numpy as np
from scipy.linalg import qr, solve_triangular

from cohortwatch.numerics.arrays import Floats, Mask

_DEPENDENT = 1e-7


def independent(gram: Floats, tolerance: float = 1e-10) -> Mask:
    """Which columns are no combination of those before them, given their cross-products."""
    rest, kept = gram.copy(), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        kept[j] = rest[j, j] > tolerance * max(gram[j, j], 1.0)
        if kept[j]:
            rest[j:, j:] -= np.outer(rest[j:, j], rest[j, j:] / rest[j, j])
    return kept


def whitening(x: Floats) -> tuple[Floats, Mask]:
    """A (p, p) such that x A has orthogonal columns of unit mean square, by QR; and which columns of x it uses.

    One that follows from those before it is not used: its row and column of A are zero.
    """
    size = x.shape[1]
    triangle = qr(np.r_[x, np.zeros((size, size))] / np.sqrt(len(x)), mode="r")[0][:size]
    kept = np.abs(triangle.diagonal()) > _DEPENDENT * np.linalg.norm(triangle, axis=0)
    triangle = qr(triangle[:, kept], mode="r")[0][: kept.sum()]
    axes = np.zeros((size, size))
    axes[np.ix_(kept, kept)] = solve_triangular(triangle, np.eye(len(triangle)))
    return axes, kept


def to_log_cholesky(covariance: Floats) -> Floats:
    """The lower triangle of the Cholesky factor, by rows, with its diagonal logged (Pinheiro and Bates, 1996)."""
    lower = np.tri(len(covariance), dtype=bool)
    factor = np.linalg.cholesky(covariance)
    np.fill_diagonal(factor, np.log(factor.diagonal()))
    return factor[lower]


def from_log_cholesky(entries: Floats, size: int) -> Floats:
    """The Cholesky factors (..., size, size) of such `entries` (..., size (size + 1) / 2)."""
    factor = np.zeros((*entries.shape[:-1], size, size))
    factor[..., np.tri(size, dtype=bool)] = entries
    diagonal = np.einsum("...ii->...i", factor)
    np.exp(diagonal, out=diagonal)
    return factor
