"""Algebra on many small matrices at once, shaped (batch, rows, columns, units).

With the units last, the innermost loop is long and contiguous and runs on the processor's vector registers, which is
several times faster than one LAPACK call a matrix.
"""

from typing import Any

import numpy as np

from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.kernels import compiled

_STACK = "float64[:, :, :, ::1]"
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}


@compiled(f"void({_STACK}, {_STACK}, boolean, {_STACK})", **_OPTIONS)
def _multiply(left: Floats, right: Floats, transposed: bool, out: Floats) -> None:
    for batch in range(out.shape[0]):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                total = out[batch, i, j]
                for unit in range(len(total)):
                    total[unit] = 0.0
                for k in range(left.shape[2]):
                    a, b = left[batch, i, k], right[batch, j, k] if transposed else right[batch, k, j]
                    for unit in range(len(total)):
                        total[unit] += a[unit] * b[unit]


@compiled(f"void({_STACK}, float64[:, :, ::1])", **_OPTIONS)
def _sweep(stack: Floats, pivots: Floats) -> None:
    """Gauss-Jordan inversion in place, which needs no row exchanges on a positive definite matrix.

    Columns beyond the square are right-hand sides, and become the solutions.
    """
    _, size, width, units = stack.shape
    factor = np.empty(units)
    for batch in range(len(stack)):
        a = stack[batch]
        for k in range(size):
            for unit in range(units):
                pivots[batch, k, unit] = a[k, k, unit]
                factor[unit] = 1.0 / a[k, k, unit]
                a[k, k, unit] = 1.0
            for j in range(width):
                for unit in range(units):
                    a[k, j, unit] *= factor[unit]
            for i in range(size):
                if i != k:
                    for unit in range(units):
                        factor[unit] = a[i, k, unit]
                        a[i, k, unit] = 0.0
                    for j in range(width):
                        target, source = a[i, j], a[k, j]
                        for unit in range(units):
                            target[unit] -= factor[unit] * source[unit]


def product(left: Floats, right: Floats, transposed: bool = False) -> Floats:
    """Each unit's `left` times its `right`, or times the transpose of its `right`."""
    out = np.empty((*left.shape[:2], right.shape[1 if transposed else 2], left.shape[3]))
    _multiply(np.ascontiguousarray(left), np.ascontiguousarray(right), transposed, out)
    return out


def inverse(stack: Floats) -> tuple[Floats, Floats]:
    """[M⁻¹, M⁻¹B] from [M, B], with M positive definite and B optional, and log|M| (batch, units)."""
    out, pivots = np.array(stack, order="C"), np.empty((*stack.shape[:2], stack.shape[3]))
    _sweep(out, pivots)
    return out, np.log(pivots).sum(axis=1)


def before(shared: Floats, stack: Floats) -> Floats:
    """F S for each unit's S, with one square F (batch, rows, rows) for all units."""
    return (shared @ stack.reshape(*stack.shape[:2], stack.shape[2] * stack.shape[3])).reshape(stack.shape)


def after(stack: Floats, shared: Floats) -> Floats:
    """S F′, likewise."""
    return shared[:, None] @ stack


def root(covariance: Floats) -> Floats:
    """L with LL′ = `covariance` (..., q, q), which may be singular or have variances of very different sizes."""
    sd = np.sqrt(np.abs(np.diagonal(covariance, axis1=-2, axis2=-1)))[..., None]
    sd = np.where(sd > 0, sd, 1.0)
    values, vectors = np.linalg.eigh(covariance / (sd * np.swapaxes(sd, -1, -2)))
    return sd * vectors * np.sqrt(values.clip(0))[..., None, :]
