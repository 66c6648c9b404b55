"""The maximum of a sum over subjects, and how it would move under resampling."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from engine.numerics.arrays import Floats, Ints, Mask
from engine.numerics.linked.likelihood import Terms
from engine.numerics.sampler import Batched

# Both in standard errors.
_TOLERANCE, _DIFFERENCE = 1e-4, 1e-4


@dataclass(frozen=True)
class Objective:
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
                found = minimize(self._loss, 0 * start, (start, root), "BFGS", jac=True, options=options)
            start, root = start + root @ found.x, None
            if not np.isfinite(found.fun):
                break
            # Rounding in a large cohort's likelihood can end the line search a little short of the tolerance.
            if np.abs(found.jac).max() < 10 * _TOLERANCE:
                return start
        return None

    def curvature(self, theta: Floats) -> Floats:
        """Minus the Jacobian of the gradient (d, d), by differences."""
        root = self.rough_root(theta)
        here, *nearby = (self(point[None])[1][0] for point in (theta, *(theta + _DIFFERENCE * root.T)))
        return np.linalg.solve(root.T, here - nearby).T / _DIFFERENCE

    def newton_steps(self, theta: Floats, curvature: Floats, resamples: Iterable[Ints]) -> Floats:
        """(count, d): for each resample of the subjects, the first step from `theta` towards its estimate."""
        scores = self.terms(theta[None])[1][0]
        pulls = np.linalg.solve(curvature, scores - scores.mean(axis=1, keepdims=True))
        return np.array([pulls @ np.bincount(subjects, minlength=pulls.shape[1]) for subjects in resamples])

    def _loss(self, z: Floats, start: Floats, root: Floats) -> tuple[float, Floats]:
        (value,), (gradient,) = self((start + root @ z)[None])
        return (-value, -gradient @ root) if np.isfinite(value + gradient.sum()) else (np.inf, z)


def root_of_inverse(information: Floats) -> Floats:
    """S with SS′ the inverse of a positive definite matrix; LinAlgError for any other."""
    return np.linalg.inv(np.linalg.cholesky((information + information.T) / 2)).T


def unshrunk_steps(coefficients: Floats, steps: Floats, uncertainty: Floats) -> Floats:
    """Move the joint model's (γ, α) by linear `steps` (b, k + q), taken on the scale where the estimates are normal.

    The data pin down the coefficients divided by √(π²/3 + α′Cα), C being the `uncertainty` of the random effects.
    Undoing that division gives the coefficients their long tail. A step past its reach gives very large ones.
    """
    alpha, noise = slice(-len(uncertainty), None), np.pi**2 / 3
    total = noise + coefficients[alpha] @ uncertainty @ coefficients[alpha]
    growth = steps[:, alpha] @ uncertainty @ coefficients[alpha] / total
    shrunk = (coefficients * (1 - growth[:, None]) + steps) / np.sqrt(total)
    room = 1 - (shrunk[:, alpha] @ uncertainty * shrunk[:, alpha]).sum(axis=1, keepdims=True)
    return shrunk * np.sqrt(noise / room.clip(min=0.01))


def fit_logistic(predictors: Floats, event: Mask) -> tuple[Floats, Floats | None]:
    """Newton's method for `predictors` (d, n) of full rank: the coefficients, and any direction in which they escape.

    Under separation each step moves someone's log-odds by about one for ever, while the likelihood stands still.
    """
    coefficients, step = np.zeros(len(predictors)), None
    for _ in range(25):
        chance = expit(coefficients @ predictors)
        try:
            root = root_of_inverse((predictors * (chance * (1 - chance))) @ predictors.T)
        except np.linalg.LinAlgError:
            return coefficients, coefficients
        step = root @ (root.T @ (predictors @ (event - chance)))
        coefficients = coefficients + step
        if np.abs(step @ predictors).max() < 1e-6:
            return coefficients, None
    return coefficients, step
