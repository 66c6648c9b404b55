"""Minimising many similar functions at once over positive semidefinite matrices.

A step is Newton's for the fixed point X = Π(X − tG), where G is the gradient and Π sets negative eigenvalues to zero.
Inside the cone that is the ordinary Newton step. On its boundary it converges as fast, to an exactly singular matrix,
and it leaves the boundary when the gradient points inwards, where a search over Cholesky factors stalls at a saddle.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.derivatives import damped_bfgs

# Given points (b, n) and which functions they are for: values (b,), gradients (b, n) and by-products (b, ...).
Objective = Callable[[Floats, Ints], tuple[Floats, Floats, Floats]]

_ROUNDING = 1e-12
_LEAST_DAMPING = 0.02


class Cone:
    """Symmetric matrices that are zero outside the diagonal blocks marked in `free`, in an orthonormal basis."""

    def __init__(self, free: Mask) -> None:
        self.size = len(free)
        self.row, self.column = np.nonzero(np.tril(free))
        self.scale = np.where(self.row == self.column, 1.0, np.sqrt(2))

    def vectors(self, matrices: Floats) -> Floats:
        return matrices[..., self.row, self.column] * self.scale

    def matrices(self, vectors: Floats) -> Floats:
        matrices = np.zeros((*vectors.shape[:-1], self.size, self.size))
        matrices[..., self.row, self.column] = matrices[..., self.column, self.row] = vectors / self.scale
        return matrices

    def project(self, points: Floats) -> Floats:
        return self._clipped(*np.linalg.eigh(self.matrices(points)))

    def newton_step(self, points: Floats, gradients: Floats, hessians: Floats) -> Floats:
        """The step for gradients and Hessians already multiplied by t."""
        values, vectors = np.linalg.eigh(self.matrices(points - gradients))
        system, edge = hessians.copy(), np.flatnonzero(values[:, 0] < 0)
        if len(edge):
            system[edge] += self._blocked(values[edge], vectors[edge]) @ (np.eye(len(self.row)) - hessians[edge])
        residual = self._clipped(values, vectors) - points
        return np.asarray(np.linalg.solve(system, residual[..., None])[..., 0], dtype=float)

    def _clipped(self, values: Floats, vectors: Floats) -> Floats:
        return self.vectors((vectors * values.clip(0)[:, None]) @ vectors.swapaxes(1, 2))

    def _blocked(self, values: Floats, vectors: Floats) -> Floats:
        """I − Π′, which acts only on pairs of eigenvectors of which one has a negative eigenvalue."""
        first, second = np.triu_indices(self.size)
        first, second = (index[first < (values < 0).sum(axis=1).max()] for index in (first, second))
        low, high = values[:, first], values[:, second]
        share = low.clip(max=0) / np.minimum(low - high.clip(0), -np.finfo(float).tiny)
        rows, columns = vectors[:, self.row], vectors[:, self.column]
        basis = (rows[..., first] * columns[..., second] + rows[..., second] * columns[..., first]) * self.scale[
            :, None
        ]
        return (basis * (share * np.where(first == second, 0.25, 0.5))[:, None]) @ basis.swapaxes(1, 2)


@dataclass(frozen=True)
class Minima:
    points: Floats
    values: Floats
    by_products: Floats
    converged: Mask
    first_values: Floats


def minimise(objective: Objective, cone: Cone, start: Floats, hessian: Floats, tolerance: float, steps: int) -> Minima:
    """From `start` (b, n), with one positive definite first guess at the Hessians that BFGS then corrects.

    A step that goes uphill is tried again with more of the identity added to the Hessian, which tends to a projected
    gradient step. A function has converged when an undamped step promises less than `tolerance`.
    """
    points, active = start.copy(), np.arange(len(start))
    values, gradients, by_products = objective(points, active)
    first_values = values.copy()
    hessians = np.repeat(hessian[None], len(points), axis=0)
    typical, identity = np.median(np.diag(hessian)), np.eye(len(hessian))
    damping, converged = np.zeros(len(points)), np.zeros(len(points), dtype=bool)
    for _ in range(steps):
        added, gradient = damping[active, None], gradients[active]
        system = (hessians[active] / typical + added[..., None] * identity) / (1 + added[..., None])
        step = cone.newton_step(points[active], gradient / (typical * (1 + added)), system)
        promise = np.maximum(np.abs(_dot(gradient, step)), _dot(step, _times(hessians[active], step))) / 2
        small = promise < tolerance
        converged[active] = small & (damping[active] == 0)
        damping[active[small]] = 0
        going = ~converged[active]
        if not len(active := active[going]):
            break
        trial = cone.project(points[active] + step[going])
        value, gradient, by_product = objective(trial, active)
        better = value <= values[active] + _ROUNDING * np.abs(values[active])
        moved, stuck = active[better], active[~better]
        hessians[moved] = damped_bfgs(
            hessians[moved], trial[better] - points[moved], gradient[better] - gradients[moved]
        )
        points[moved], values[moved] = trial[better], value[better]
        gradients[moved], by_products[moved] = gradient[better], by_product[better]
        damping[moved] = np.where(damping[moved] > _LEAST_DAMPING, damping[moved] / 8, 0)
        damping[stuck] = np.maximum(damping[stuck] * 5, _LEAST_DAMPING)
    return Minima(points, values, by_products, converged, first_values)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("bi,bi->b", a, b)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
