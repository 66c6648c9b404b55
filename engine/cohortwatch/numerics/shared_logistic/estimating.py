"""The maximum of a sum over subjects, and how it would move under resampling."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.derivatives import observed_information
from cohortwatch.numerics.logistic import root_of_inverse
from cohortwatch.numerics.sampler import Batched
from cohortwatch.numerics.shared_logistic.likelihood import Terms

# All in standard errors. A second difference needs the longer step to stay clear of rounding.
_TOLERANCE, _DIFFERENCE, _SECOND_DIFFERENCE = 1e-4, 1e-4, 1e-2


@dataclass(frozen=True)
class MEstimator:
    """The sum of `terms` and a log `prior`. All three are functions of a batch (b, d)."""

    terms: Callable[[Floats], Terms]
    prior: Batched | None = None

    def __call__(self, theta: Floats) -> tuple[Floats, Floats]:
        values, scores = self.terms(theta)
        value, gradient = self.prior(theta) if self.prior else (0.0, 0.0)
        return value + values.sum(axis=1), gradient + scores.sum(axis=2)

    def rough_root(self, theta: Floats) -> Floats:
        """A square root of the inverse of the scores' outer product, which is near the estimates' covariance."""
        scores = self.terms(theta[None])[1][0]
        information = scores @ scores.T
        if self.prior:
            step = _DIFFERENCE / np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1))
            moved = self.prior(theta + np.diag(step))[1] - self.prior(theta[None])[1]
            information += np.diag(np.abs(moved.diagonal() / step))
        return root_of_inverse(information + 0.01 * np.diag(information.diagonal()))

    def maximum(self, start: Floats, root: Floats | None = None) -> Floats | None:
        """By BFGS in coordinates that `root`, of a guess at the covariance, makes round. None if it is not found."""
        for _ in range(4):
            try:
                root = self.rough_root(start) if root is None else root
            except np.linalg.LinAlgError:
                break
            with np.errstate(all="ignore"):
                options = {"gtol": _TOLERANCE, "maxiter": 50 + 10 * len(start)}
                search = minimize(self._loss, 0 * start, (start, root), "BFGS", jac=True, options=options)
            start, root = start + root @ search.x, None
            if not np.isfinite(search.fun):
                break
            # Rounding in a large cohort's likelihood can end the line search a little short of the tolerance.
            if np.abs(search.jac).max() < 10 * _TOLERANCE:
                return start
        return None

    def curvature(self, theta: Floats) -> Floats:
        """Minus the Jacobian of the gradient (d, d), by differences."""
        return observed_information(lambda point: self(point[None])[1][0], theta, self.rough_root(theta), _DIFFERENCE)

    def resampled(self, theta: Floats, resamples: Iterable[Ints]) -> Floats:
        """(count, d): the estimates from each resample of the subjects, by expanding its gradient about `theta`.

        A move z solves g + z(J + K) + T[z, z] / 2 = 0, where J and T are the first and second derivatives of the whole
        gradient, and g and K what the resample adds to it and to J. Newton's step leaves out K and T, and with them
        the skew of the estimates.
        """
        axes = self.rough_root(theta).T
        change, second_derivative = self._derivatives(theta, axes)
        scores = np.array([self.terms(point[None])[1][0] for point in (theta, *(theta + _SECOND_DIFFERENCE * axes))])
        scores[1:] = (scores[1:] - scores[0]) / _SECOND_DIFFERENCE
        scores -= scores.mean(axis=2, keepdims=True)
        by_subject = scores.reshape(-1, count := scores.shape[2])
        added = np.array([by_subject @ np.bincount(subjects, minlength=count) for subjects in resamples])
        added = added.reshape(-1, *scores.shape[:2])
        added, second_derivative = (part @ np.linalg.inv(-change) for part in (added, second_derivative))

        def improved(z: Floats) -> Floats:
            return added[:, 0] + np.einsum("bj,bjd->bd", z, added[:, 1:] + np.tensordot(z, second_derivative, 1) / 2)

        first = added[:, 0]
        third = improved(second := improved(first))
        # Successive solutions fall on either side of the answer. Where they draw apart, the second is the safest.
        closing = np.linalg.norm(third - second, axis=1) < np.linalg.norm(second - first, axis=1)
        return theta + np.where(closing[:, None], (second + third) / 2, second) @ axes

    def _derivatives(self, theta: Floats, axes: Floats) -> tuple[Floats, Floats]:
        """The gradient's first (d, d) and second (d, d, d) derivatives along the rows of `axes`, by differences."""
        steps = _SECOND_DIFFERENCE * axes
        here, once = self(theta[None])[1], self(theta + steps)[1]
        twice = np.empty((len(theta),) * 3)
        for row, step in enumerate(steps):
            twice[row, row:] = twice[row:, row] = self(theta + step + steps[row:])[1]
        return (once - here) / _SECOND_DIFFERENCE, (twice - once[:, None] - once + here) / _SECOND_DIFFERENCE**2

    def _loss(self, z: Floats, start: Floats, root: Floats) -> tuple[float, Floats]:
        (value,), (gradient,) = self((start + root @ z)[None])
        return (-value, -gradient @ root) if np.isfinite(value + gradient.sum()) else (np.inf, z)
