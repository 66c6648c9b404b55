"""A penalised hazard over rows, each one person at one landmark, and pieces of time.

    η = cells'θ + plain'γ + exp(fading'κ) × summaries'β,    log h = η - ¾ log(1 + exp(η - knee))

Past the knee the log hazard rises a quarter as fast. Even those who are sure to have the event wait for it, such as
for the visit that records it, and without a knee that wait would flatten a steep effect for everyone.

The factor lets the markers count for less as they grow old, and is positive, so it never turns an effect round. Every
coefficient has a normal prior (a ridge penalty). Each marker's has its own width, by empirical Bayes with a mixture of
widths learned from all markers (adaptive shrinkage; Stephens, Biostatistics 2017): narrow for all where most are noise.
One person's rows overlap, so the log likelihood is divided by the design effect of that clustering.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear
from scipy.sparse import csr_array
from scipy.special import softmax

from cohortwatch.errors import FitError
from cohortwatch.numerics.arrays import Floats, Ints, Mask

Outcomes = Callable[[Floats], tuple[float, Floats, Floats]]

WIDTHS = np.array([0.01, 0.03, 0.06, 0.12, 0.24, 0.48])
_WIDTH_COUNTS = np.array([0.3, 0.3, 0.6, 0.8, 0.8, 0.4])
_LARGEST_LOG_RATE = 12.0
_FURTHEST_FROM_KNEE, _LOST_PAST_KNEE = 60.0, 0.75
_ROWS_IN_CACHE = 1000
_LEARNING_STEPS, _MOST_STEPS, _STEPS_REMEMBERED, _TOLERANCE = 8, 60, 4, 1e-3


@dataclass(frozen=True, eq=False)
class HazardTerms:
    """cells: (rows, pieces, a). plain: (rows, b). fading: (rows, pieces, c). summaries: (rows, markers, d).

    A vector of coefficients is the knee if it `has_knee`, θ, κ, γ, then β marker by marker.
    offset: (rows, pieces), a known part of η.
    """

    cells: Floats
    fading: Floats
    plain: Floats
    summaries: Floats
    has_knee: bool = False
    offset: Floats | None = None

    @cached_property
    def _cuts(self) -> list[int]:
        return np.cumsum([self.has_knee, self.cells.shape[2], self.fading.shape[2], self.plain.shape[1]]).tolist()

    @cached_property
    def _flat(self) -> Floats:
        return self.summaries.reshape(len(self.summaries), math.prod(self.summaries.shape[1:]))

    def take(self, rows: Mask | slice) -> "HazardTerms":
        arrays = self.cells[rows], self.fading[rows], self.plain[rows], self.summaries[rows]
        return HazardTerms(*arrays, self.has_knee, None if self.offset is None else self.offset[rows])

    def linear_predictor(self, coefficients: Floats) -> Floats:
        """η (rows, pieces)."""
        return self._with_markers(coefficients, self._markers(coefficients)[1])

    def rates(self, coefficients: Floats) -> Floats:
        log_rate = self.linear_predictor(coefficients)
        if self.has_knee:
            log_rate -= _LOST_PAST_KNEE * np.log1p(_past_knee(log_rate, coefficients[0]))
        return np.exp(log_rate.clip(-60, _LARGEST_LOG_RATE))

    def _markers(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The markers' factor, and their part of η."""
        _, _, kappa, _, beta = np.split(coefficients, self._cuts)
        factor = np.exp(np.tensordot(self.fading, kappa, 1))
        return factor, factor * (self._flat @ beta)[:, None]

    def _with_markers(self, coefficients: Floats, markers: Floats) -> Floats:
        _, theta, _, gamma, _ = np.split(coefficients, self._cuts)
        eta = np.tensordot(self.cells, theta, 1) + (self.plain @ gamma)[:, None] + markers
        return eta if self.offset is None else eta + self.offset

    def derivatives(self, coefficients: Floats, score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        """Each row's score (rows, p) and the Gauss-Newton information (p, p), from those by the log rates."""
        parts = [slice(start, start + _ROWS_IN_CACHE) for start in range(0, max(len(score), 1), _ROWS_IN_CACHE)]
        each = (self.take(rows)._derivatives(coefficients, score[rows], curvature[rows]) for rows in parts)
        scores, information = zip(*each, strict=True)
        return np.concatenate(scores), np.sum(information, axis=0)

    def _derivatives(self, coefficients: Floats, score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        factor, markers = self._markers(coefficients)
        columns = [self.cells, self.fading * markers[..., None]]
        if self.has_knee:
            # The log rate moves by `slope` with η, and by the rest of one with the knee.
            past = _past_knee(self._with_markers(coefficients, markers), coefficients[0])
            slope = 1 - _LOST_PAST_KNEE * past / (1 + past)
            score, curvature = score * slope, curvature * slope**2
            columns.insert(0, (1 / slope - 1)[..., None])
        varying = np.concatenate(columns, axis=2)
        by_row = np.stack([score, curvature, curvature * factor], axis=1) @ varying
        plain, flat = self.plain, self._flat
        scores = np.c_[by_row[:, 0], score.sum(axis=1)[:, None] * plain, (score * factor).sum(axis=1)[:, None] * flat]
        long = varying.reshape(curvature.size, varying.shape[2])
        weights = [(curvature * factor**power).sum(axis=1) for power in range(3)]
        with_plain, with_markers, between = by_row[:, 1].T @ plain, by_row[:, 2].T @ flat, plain.T * weights[1] @ flat
        rooted = flat * np.sqrt(weights[2])[:, None]
        information = np.block(
            [
                [long.T * curvature.ravel() @ long, with_plain, with_markers],
                [with_plain.T, plain.T * weights[0] @ plain, between],
                [with_markers.T, between.T, rooted.T @ rooted],
            ]
        )
        return scores, information


def _past_knee(eta: Floats, knee: float) -> Floats:
    return np.exp((eta - knee).clip(-_FURTHEST_FROM_KNEE, _FURTHEST_FROM_KNEE))


@dataclass(frozen=True)
class HazardPrior:
    """mean, sd: of any knee, θ, κ and γ. shape: (d,) the SD of each summary's β, in its marker's width.

    signs: (markers,) 1 or -1 where a marker's β must have that sign, otherwise 0.
    """

    mean: Floats
    sd: Floats
    shape: Floats
    signs: Floats


@dataclass(frozen=True)
class HazardEstimate:
    """`covariance` is the posterior's, with a cluster sandwich for the likelihood's part.

    without: the coefficients one Newton step towards a fit without each group of rows that was left out.
    """

    coefficients: Floats
    covariance: Floats
    without: tuple[Floats, ...] = ()


def fit_hazard(
    terms: HazardTerms, outcomes: Outcomes, person: Ints, prior: HazardPrior, left_out: Sequence[Mask] = ()
) -> HazardEstimate:
    """By Gauss-Newton steps. The widths and the design effect are learned in the first few, and then held."""
    fixed, size = len(prior.mean), len(prior.shape)
    mean = np.r_[prior.mean, np.zeros(len(prior.signs) * size)]
    signs = np.r_[np.zeros(fixed), prior.signs.repeat(size)]
    by_person = csr_array((np.ones(len(person)), (person, np.arange(len(person)))))
    coefficients, widths, weight = mean, np.full(len(prior.signs), 0.15), 1.0
    value, score, curvature = outcomes(terms.rates(coefficients))
    recent: deque[tuple[Floats, Floats]] = deque(maxlen=_STEPS_REMEMBERED)
    for attempt in range(_MOST_STEPS):
        scores, information = terms.derivatives(coefficients, score, curvature)
        clustered = by_person @ scores
        gradient = clustered.sum(axis=0)
        if attempt < _LEARNING_STEPS:
            weight = _effective_share(scores, clustered, fixed, size)
        precision = np.r_[prior.sd, np.outer(widths, prior.shape).ravel()] ** -2
        # The quadratic approximation to the log likelihood has this gradient at the prior's mean.
        pull = weight * (gradient + information @ (coefficients - mean))
        if 0 < attempt < _LEARNING_STEPS and len(widths):
            covariance = np.linalg.inv(weight * information + np.diag(precision))
            widths = _widths(covariance[fixed:, fixed:], (covariance @ pull)[fixed:], widths, prior.shape)
            precision = np.r_[prior.sd, np.outer(widths, prior.shape).ravel()] ** -2
        hessian = weight * information + np.diag(precision)
        step = mean + _signed_solution(hessian, pull, signs) - coefficients
        if step @ hessian @ step < _TOLERANCE and attempt >= _LEARNING_STEPS * bool(len(widths)):
            break
        best = weight * value - precision @ (coefficients - mean) ** 2 / 2
        recent.append((coefficients, step))
        direction = _accelerated(recent, hessian, signs)
        for length in 0.5 ** np.arange(12):
            trial = coefficients + length * direction
            value, score, curvature = outcomes(terms.rates(trial))
            if weight * value - precision @ (trial - mean) ** 2 / 2 >= best:
                break
        coefficients = trial
        if length < 1:
            recent.clear()
        if length < 1e-3 and attempt >= _LEARNING_STEPS and np.array_equal(direction, step):
            break
    else:
        if step @ hessian @ step > 1:
            raise FitError("The landmark model did not converge. Check the markers' units, or use fewer covariates.")
    bread, centred = np.linalg.inv(hessian), weight * (clustered - clustered.mean(axis=0))
    without = []
    for rows in left_out:
        own_scores, own = terms.take(rows).derivatives(coefficients, score[rows], curvature[rows])
        own_pull = weight * (own_scores.sum(axis=0) + own @ (coefficients - mean))
        without.append(mean + _signed_solution(hessian - weight * own, pull - own_pull, signs))
    return HazardEstimate(coefficients, bread @ (centred.T @ centred + np.diag(precision)) @ bread, tuple(without))


def _accelerated(recent: Sequence[tuple[Floats, Floats]], hessian: Floats, signs: Floats) -> Floats:
    """The step to where the `recent` places and their steps point together (Anderson, JACM 1965), if it leads uphill.

    Gauss-Newton leaves out part of the curvature, so its own steps swing about the knee and creep where tests miss.
    """
    places, steps = np.swapaxes(recent, 0, 1)
    step, changes = steps[-1], np.diff(steps, axis=0)
    mix = np.linalg.lstsq(changes @ hessian @ changes.T, changes @ hessian @ step, rcond=1e-8)[0]
    target = places[-1] + step - mix @ (np.diff(places, axis=0) + changes)
    together = np.where(target * signs < 0, 0, target) - places[-1]
    return together if together @ hessian @ step > 0 else step


def _effective_share(scores: Floats, clustered: Floats, fixed: int, size: int) -> float:
    """One over the design effect, for each marker's summaries taken together; without markers, for all terms."""
    if scores[:, fixed:].any():
        scores, clustered = (one[:, fixed:].reshape(len(one), -1, size).sum(axis=2) for one in (scores, clustered))
    apart, together = (float(one.var(axis=0).sum() * len(one)) for one in (scores, clustered))
    return min(apart / max(together, 1e-300), 1)


def _signed_solution(hessian: Floats, pull: Floats, signs: Floats) -> Floats:
    """The x that minimises x'Hx / 2 - pull'x, each with its sign."""
    solution = np.asarray(np.linalg.solve(hessian, pull), float)
    if (solution * signs >= 0).all():
        return solution
    root = np.linalg.cholesky(hessian)
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    return lsq_linear(root.T, solve_triangular(root, pull, lower=True), bounds, method="bvls").x.clip(*bounds)


def _widths(covariance: Floats, beta: Floats, widths: Floats, shape: Floats) -> Floats:
    """Each marker's next width, from the evidence for each of WIDTHS with the other markers' priors as they are."""
    markers, size = len(widths), len(shape)
    own = covariance.reshape(markers, size, markers, size)[np.arange(markers), :, np.arange(markers)]
    precision = np.linalg.inv(own / np.outer(shape, shape))
    information, axes = np.linalg.eigh(precision - np.eye(size) / widths[:, None, None] ** 2)
    information = information.clip(1e-9)
    pull = np.einsum("mab,mbc,mc->ma", axes.transpose(0, 2, 1), precision, beta.reshape(markers, size) / shape)
    variance = WIDTHS[:, None, None] ** 2
    evidence = (pull**2 * variance / (1 + variance * information) - np.log1p(variance * information)).sum(axis=2).T / 2
    likelihood, shares = softmax(evidence, axis=1), _WIDTH_COUNTS
    for _ in range(30):
        chances = likelihood * shares / (likelihood @ shares)[:, None]
        shares = chances.sum(axis=0) + _WIDTH_COUNTS
    # The width that shrinks the marker's best-known direction as much as the mixture does, and half a step to it.
    signal = WIDTHS**2 * information[:, -1:]
    kept = (chances * signal / (1 + signal)).sum(axis=1)
    return np.sqrt(widths * np.sqrt(kept / (1 - kept) / information[:, -1]))
