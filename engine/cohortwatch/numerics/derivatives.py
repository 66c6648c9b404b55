"""Derivatives by finite differences, and the quasi-Newton update that stands in for them."""

from collections.abc import Callable

import numpy as np

from cohortwatch.numerics.arrays import Floats


def jacobian(
    function: Callable[[Floats], Floats], point: Floats, step: float = 1e-6, directions: Floats | None = None
) -> Floats:
    """(..., k) forward differences of a function's values (...) along the rows of `directions`; by default the axes.

    Along the rows of a square root of a covariance, their norm is the delta method's standard error.
    """
    here = function(point)
    directions = np.eye(len(point)) if directions is None else directions
    return np.stack([(function(point + step * direction) - here) / step for direction in directions], axis=-1)


def observed_information(score: Callable[[Floats], Floats], point: Floats, root: Floats, step: float) -> Floats:
    """(d, d) minus the Jacobian of the `score`: the Hessian by differences, not made symmetric.

    The steps follow the columns of `root`, a square root of a guess at the covariance, so `step` is in standard errors.
    """
    return -jacobian(score, point, step, root.T) @ np.linalg.inv(root)


def damped_bfgs(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update of Hessians (..., d, d), after a `step` (..., d) has made this `change` in the gradient.

    Powell's damping keeps them positive definite where the function is not convex (Nocedal and Wright, section 18.3).
    """
    expected = (hessian @ step[..., None])[..., 0]
    curvature = (step * expected).sum(axis=-1) + np.finfo(float).tiny
    observed = (step * change).sum(axis=-1)
    trust = (0.8 * curvature / np.maximum(curvature - observed, 0.8 * curvature))[..., None]
    pair = np.stack([trust * change + (1 - trust) * expected, expected], axis=-1)
    weights = np.stack([1 / np.maximum(observed, 0.2 * curvature), -1 / curvature], axis=-1)
    return hessian + (pair * weights[..., None, :]) @ pair.swapaxes(-1, -2)
