"""Each subject's log-likelihood, scores and risk, for a batch of b parameter vectors at once.

Shapes are as in `mixed.stacks`, with the n subjects last.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.numerics.logistic_normal import log_mean_expit, mean_expit
from cohortwatch.numerics.mixed.stacks import after, before, inverse, product
from cohortwatch.numerics.mixed.visits import Visits, cross_products
from cohortwatch.numerics.shared_logistic.parameters import ParameterLayout, polar

# Each subject's log-likelihood (b, n) and its derivatives (b, d, n).
Terms = tuple[Floats, Floats]

_BLOCK = 60_000


@dataclass(frozen=True)
class _Given:
    """What the markers say: u is normal with `mean` (b, q, n) and `covariance` (b, q, q, n).

    With r the `residuals` (b, m, v) from Xβ: `information` is Z′R⁻¹Z, `score` is Z′R⁻¹r, `whitened_score` L′Z′R⁻¹r.
    """

    factor: Floats
    precision: Floats
    residuals: Floats
    information: Floats
    score: Floats
    whitened_score: Floats
    mean: Floats
    covariance: Floats
    log_determinant: Floats


class SharedLogistic:
    """The model for these `visits`, and the outcome's design `w` (n, k). It is never told an outcome to predict."""

    def __init__(self, visits: Visits, w: Floats, basis: Floats) -> None:
        self.visits, self.w = visits, w
        self.layout = ParameterLayout(visits.x.shape[1], basis, visits.markers, w.shape[1])
        owner, marker = visits.subject, np.arange(visits.markers)[:, None]
        self._owners = csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))), (visits.subjects, len(owner)))
        self._x, self._z, self._y = (np.ascontiguousarray(part.T) for part in (visits.x, visits.z, visits.y))
        self._of_x, self._of_z = (1.0 * (marker == own) for own in (visits.x_marker, visits.z_marker))
        same_marker = (self._of_z.T @ self._of_z)[..., None]
        self._zz = cross_products(visits.z, visits.z, owner, visits.subjects) * same_marker
        self._eye = np.eye(self.layout.q)[..., None]
        self._counts = self._totals(visits.seen.T[None].astype(float))[0]

    def markers(self, theta: Floats) -> Terms:
        """Of the markers alone, by the markers' parameters."""
        given = self._given(theta)
        return self._marker_terms(theta, given, given.mean, given.covariance, 0.0)

    def joint(self, theta: Floats, event: Mask) -> Terms:
        """Fisher's identity gives the markers' scores from the moments of u given the outcome as well."""
        given, sign = self._given(theta), 2.0 * event - 1
        sd, unit = polar(given.factor)
        centre, variance, shared = self._predictor(theta, given, unit)
        log_chance, by_centre, by_variance = log_mean_expit(sign * centre, variance)
        by_centre, by_variance = (by_centre * sign)[:, None], 2 * by_variance[:, None]
        by_loading = by_centre * given.mean + by_variance * shared
        by_alpha = unit @ by_loading
        by_row = by_loading[:, None] - unit[..., None] * by_alpha[:, :, None]
        value, scores = self._marker_terms(
            theta,
            given,
            given.mean + by_centre * shared,
            given.covariance + _outer((by_variance - by_centre**2) * shared, shared),
            (theta[:, self.layout.alpha] / sd)[..., None, None] * by_row,
        )
        return value + log_chance, np.concatenate([scores, by_centre * self.w.T, by_alpha], axis=1)

    def two_stage(self, theta: Floats, event: Mask) -> Terms:
        """Both stages' equations, one under the other. They are not the derivatives of one function."""
        first = self.markers(theta)
        second = logistic(theta[:, self.layout.outcome], self.predictors(theta), event)
        return first[0] + second[0], np.concatenate([first[1], second[1]], axis=1)

    def predictors(self, theta: Floats) -> Floats:
        """(b, k + q, n): w, then the predicted random effects in SDs."""
        given = self._given(theta)
        w = np.broadcast_to(self.w.T, (len(theta), *self.w.T.shape))
        return np.concatenate([w, polar(given.factor)[1] @ given.mean], axis=1)

    def risks(self, theta: Floats, plug_in: bool) -> Floats:
        """(b, n), averaged over what the markers leave unknown or, with `plug_in`, at the predicted random effects."""
        given = self._given(theta)
        centre, variance, _ = self._predictor(theta, given, polar(given.factor)[1])
        return expit(centre) if plug_in else mean_expit(centre, variance)

    def in_blocks(self, theta: Floats) -> list[Floats]:
        """`theta` in batches whose arrays stay in the processor's cache."""
        size = max(1, _BLOCK // max(self._z.size + self._zz.size, 1))
        return [theta[at : at + size] for at in range(0, len(theta), size)]

    def _predictor(self, theta: Floats, given: _Given, unit: Floats) -> tuple[Floats, Floats, Floats]:
        """The log-odds' mean and variance (b, n), and its covariance with u (b, q, n)."""
        loading = theta[:, None, self.layout.alpha] @ unit
        shared = (loading[:, None] @ given.covariance)[:, :, 0]
        centre = theta[:, self.layout.gamma] @ self.w.T + (loading @ given.mean)[:, 0]
        return centre, (loading @ shared)[:, 0], shared

    def _given(self, theta: Floats) -> _Given:
        factor, precision = self.layout.factor(theta), np.exp(-2 * theta[:, self.layout.log_sigma])
        residuals = self._y - (theta[:, None, self.layout.beta] * self._of_x) @ self._x
        weight = (precision @ self._of_z)[..., None]
        information = self._zz * weight[..., None]
        score = self._totals(self._z * residuals[:, self.visits.z_marker]) * weight
        transposed = factor.swapaxes(1, 2)
        whitened_information, whitened_score = (
            after(before(transposed, information), transposed) + self._eye,
            transposed @ score,
        )
        solved, log_determinant = inverse(np.concatenate([whitened_information, whitened_score[:, :, None]], axis=2))
        mean, covariance = solved[:, :, -1], solved[:, :, :-1]
        return _Given(
            factor, precision, residuals, information, score, whitened_score, mean, covariance, log_determinant
        )

    def _marker_terms(
        self, theta: Floats, given: _Given, mean: Floats, covariance: Floats, more_by_factor: Floats | float
    ) -> Terms:
        """The markers' log density, and their expected scores when u has this mean and covariance."""
        layout, factor, precision = self.layout, given.factor, given.precision[..., None]
        effects = factor @ mean
        spread = before(factor, covariance + _outer(mean, mean))
        by_factor = _outer(given.score, mean) - product(given.information, spread)
        left = (given.residuals - self._of_z @ (self._z * effects.take(self.visits.subject, axis=2))) * precision
        by_beta = self._totals(self._x * left[:, self.visits.x_marker])
        squares = self._totals(given.residuals**2) * precision
        explained = given.score * effects + (factor[:, :, None] @ by_factor)[:, :, 0]
        by_sigma = squares - self._counts - self._of_z @ explained
        by_lower = layout.by_lower(theta, by_factor + more_by_factor)
        deviance = (2 * theta[:, layout.log_sigma] + np.log(2 * np.pi)) @ self._counts + given.log_determinant
        deviance += squares.sum(axis=1) - (given.whitened_score * given.mean).sum(axis=1)
        return deviance / -2, np.concatenate([by_beta, by_lower, by_sigma], axis=1)

    def _totals(self, by_visit: Floats) -> Floats:
        """(b, j, v) summed within subjects to (b, j, n)."""
        batch, rows, visits = by_visit.shape
        totals = self._owners @ by_visit.reshape(batch * rows, visits).T
        return np.ascontiguousarray(totals.T).reshape(batch, rows, self.visits.subjects)


def logistic(coefficients: Floats, predictors: Floats, event: Mask) -> Terms:
    """Logistic regression, for `coefficients` (b, d) and `predictors` (d, n) or (b, d, n)."""
    log_odds = (coefficients[:, None] @ predictors)[:, 0]
    return log_expit(np.where(event, log_odds, -log_odds)), (event - expit(log_odds))[:, None] * predictors


def _outer(left: Floats, right: Floats) -> Floats:
    return left[:, :, None] * right[:, None]
