"""Fitting the mixed model by REML or maximum likelihood, to the whole sample and again without each fold."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from cohortwatch.base import Frozen
from cohortwatch.errors import FitError
from cohortwatch.numerics.arrays import Array, Floats, Ints, Mask
from cohortwatch.numerics.mixed.deviance import Deviance
from cohortwatch.numerics.mixed.posterior import EffectsPosterior, posterior
from cohortwatch.numerics.mixed.sums import Samples, Unidentified, standardise
from cohortwatch.numerics.mixed.visits import Visits
from cohortwatch.numerics.optimiser import Cone, Minima, minimise

MOST_EFFECTS = 30

# Error variances stay above this share of the marker's variance, below which Woodbury's identity loses its digits.
_FLOOR = 1e-6
# In units of deviance: the estimates are within about the square root of this many standard errors of the optimum.
_TOLERANCE, _REFIT_TOLERANCE, _SAME_POINT = 1e-9, 1e-6, 1e-4
_EM_STEPS, _ROUNDS, _STEPS = 15, 20, 30
_DIFFERENCE, _FLAT = 1e-4, 1e-7


class MixedFit(Frozen):
    """beta: (p,). beta_covariance: (p, p). effects: D (q, q), of that `rank`. errors: Σ (m, m).

    `log_likelihood` is the restricted one for a REML fit, as lme4 and glmmTMB define it.
    """

    beta: Array
    beta_covariance: Array
    effects: Array
    errors: Array
    rank: int
    log_likelihood: float

    def posterior(self, visits: Visits) -> EffectsPosterior:
        """With the one candidate mean Xβ."""
        return posterior(visits, (visits.y - visits.fixed_part(self.beta))[None], self.effects, self.errors)


@dataclass(frozen=True)
class Estimates:
    """As in MixedFit, with a leading axis of samples."""

    beta: Floats
    beta_covariance: Floats
    effects: Floats
    errors: Floats


def fit_mixed(
    visits: Visits,
    correlated: bool = False,
    restricted: bool = True,
    start: MixedFit | None = None,
    dropped: Mask | None = None,
) -> MixedFit:
    """`start` is a fit to similar data, and `dropped` (p,) marks coefficients that are held at zero.

    Raises Unidentified, or FitError if the search does not converge.
    """
    search = MixedFitter(visits, correlated, restricted, start=start)
    return search.whole(search.run(None if dropped is None else dropped[None]))


@dataclass(frozen=True)
class _Frame:
    """Coordinates X in which the Hessian is near a multiple of the identity: [D, Σ] = `floor` + `axes` X `axes`′."""

    deviance: Deviance
    cone: Cone
    axes: Floats
    floor: Floats

    def points(self, covariances: Floats) -> Floats:
        back = np.linalg.inv(self.axes)
        return self.cone.project(self.cone.vectors(back @ (covariances - self.floor) @ back.T))

    def covariances(self, points: Floats) -> Floats:
        return self.floor + self.axes @ self.cone.matrices(points) @ self.axes.T

    def objective(self, points: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        value, gradient, fixed = self.deviance(self.covariances(points), which)
        return value, self.cone.vectors(self.axes.T @ gradient @ self.axes), fixed

    def differences(self, covariance: Floats, sample: int) -> Floats:
        """The Hessian by differences of the gradient, taken just inside the cone and not made symmetric."""
        inside = self.points(covariance[None]) + self.cone.vectors(2 * _DIFFERENCE * np.eye(len(covariance)))
        points = inside + _DIFFERENCE * np.eye(inside.size + 1, inside.size, -1)
        gradients = self.objective(points, np.full(len(points), sample))[1]
        return (gradients[1:] - gradients[0]) / _DIFFERENCE


class MixedFitter:
    """The fits of one model to the whole sample, or with `folds` to the sample less each fold (see Samples).

    Each `run` starts where the last one ended, so that a sequence of nested models costs little more than one.
    """

    # The last Hessian that was taken, with its frame and the deviance there.
    _curvature: tuple[_Frame, Floats, float]

    def __init__(
        self,
        visits: Visits,
        correlated: bool = False,
        restricted: bool = True,
        folds: Ints | None = None,
        start: MixedFit | None = None,
    ) -> None:
        self._q, m = visits.z.shape[1], visits.markers
        if self._q > MOST_EFFECTS:
            raise FitError(f"The model has {self._q} random terms, over {MOST_EFFECTS}. Use fewer terms or markers.")
        self._visits, scaling = standardise(visits)
        self._deviance = Deviance(Samples(self._visits, correlated, folds), scaling, restricted)
        self._free = block_diag(np.ones((self._q, self._q)), np.ones((m, m)) if correlated else np.eye(m)) > 0
        self._floor = np.diag(np.r_[np.zeros(self._q), np.full(m, _FLOOR)])
        self._units = block_diag(scaling.random, np.diag(scaling.spread))
        self._marker = np.r_[visits.z_marker, np.arange(m)]
        self._guess = np.diag(np.r_[0.5 / np.bincount(visits.z_marker)[visits.z_marker], np.full(m, 0.5)])
        self._people = len(np.unique(visits.subject))
        self._require_full_rank()
        if start is None:
            first = self._expectation_maximisation()
        else:
            back = np.linalg.inv(self._units)
            first = back @ block_diag(start.effects, start.errors) @ back.T * self._free
        self._covariances = np.repeat(first[None], len(self._deviance.samples), axis=0)
        self._values = np.empty(len(self._covariances))
        self._fixed = np.empty((len(self._values), visits.x.shape[1], visits.x.shape[1] + 1))

    def run(self, dropped: Mask | None = None, which: Ints | None = None) -> Estimates:
        """Fit the samples at `which` (default all), holding at zero the coefficients that `dropped` marks."""
        self._deviance = replace(self._deviance, dropped=dropped)
        pending = np.arange(len(self._values)) if which is None else which
        if len(self._values) > 1:
            pending = pending[~self._round(pending, _REFIT_TOLERANCE).converged]
        for sample in pending:
            self._persist(sample)
        scaling, q = self._deviance.scaling, self._q
        covariances = self._units @ self._covariances @ self._units.T
        kept = np.ones(self._fixed.shape[:2], dtype=bool) if dropped is None else ~dropped
        return Estimates(
            (scaling.origin + self._fixed[..., 0] @ scaling.fixed.T) * kept,
            scaling.fixed @ self._fixed[..., 1:] @ scaling.fixed.T * (kept[:, None] & kept[..., None]),
            covariances[:, :q, :q],
            covariances[:, q:, q:],
        )

    def whole(self, found: Estimates) -> MixedFit:
        """The fit that the last `run` found, of a search without folds."""
        variances = np.linalg.eigvalsh(self._covariances[0, : self._q, : self._q])
        return MixedFit(
            **{name: values[0] for name, values in vars(found).items()},
            rank=int((variances > 1e-10).sum()),
            log_likelihood=self._log_likelihood(0),
        )

    def uncertainty(self) -> Floats:
        """(k, q + m, q + m): independent changes of one standard error each to the fitted block diagonal [D, Σ]."""
        frame, hessian, before = self._curvature
        if before - self._values[0] > _SAME_POINT:
            frame = self._frame(self._covariances[0])
            hessian = self._hessian(frame, self._covariances[0], 0)
        values, vectors = np.linalg.eigh(hessian)
        # At a singular fit the likelihood may be flat in a direction; no variance is less certain than its own size.
        steps, axes = vectors * np.sqrt(2 / values.clip(2)), self._units @ frame.axes
        return axes @ frame.cone.matrices(steps.T) @ axes.T

    def _log_likelihood(self, sample: int) -> float:
        deviance, scaling = self._deviance, self._deviance.scaling
        values = deviance.samples.values[sample].sum(axis=0)
        constant = values @ np.log(2 * np.pi * scaling.spread**2)
        if deviance.restricted:
            kept = len(scaling.origin) - (0 if deviance.dropped is None else deviance.dropped[sample].sum())
            constant -= kept * np.log(2 * np.pi) + 2 * np.linalg.slogdet(scaling.fixed)[1]
        return float(-(self._values[sample] + constant) / 2)

    def _require_full_rank(self) -> None:
        """Leaving out a fold can take away everyone who informs a coefficient."""
        squares = self._deviance.samples.ww.sum(axis=1)
        for marker, seen in enumerate(self._visits.seen.T):
            own = np.flatnonzero(self._visits.x_marker == marker)
            if (np.linalg.eigvalsh(squares[:, own[:, None], own]) < 1e-10 * seen.sum()).any():
                raise Unidentified("fixed", marker)

    def _expectation_maximisation(self) -> Floats:
        """A few steps of EM, which is slow to finish but safe from a poor start."""
        covariance, seen = self._guess, self._visits.seen
        visits = np.full(seen.shape[1], len(seen)) if self._deviance.samples.correlated else seen.sum(axis=0)
        draws = np.r_[np.full(self._q, self._people), visits]
        for _ in range(_EM_STEPS):
            gradient = self._deviance(covariance[None] + self._floor, np.zeros(1, dtype=np.intp))[1][0] * self._free
            covariance = covariance - covariance @ gradient @ covariance / draws
        return covariance + self._floor

    def _persist(self, sample: int) -> None:
        """Search with a fresh Hessian until one has converged without moving far from where it was taken."""
        which = np.array([sample])
        for _ in range(_ROUNDS):
            found = self._round(which, _TOLERANCE * max(1, self._people / 100))
            if found.converged[0] and found.first_values[0] - found.values[0] < 1:
                return
        raise FitError("The mixed model did not converge. Use fewer random terms, or transform skewed markers.")

    def _round(self, which: Ints, tolerance: float) -> Minima:
        centre = self._covariances[which].mean(axis=0)
        frame = self._frame(centre)
        hessian = self._hessian(frame, centre, which[0])
        found = minimise(
            lambda points, active: frame.objective(points, which[active]),
            frame.cone,
            frame.points(self._covariances[which]),
            hessian,
            tolerance,
            _STEPS,
        )
        self._curvature = frame, hessian, found.first_values[0]
        self._covariances[which] = frame.covariances(found.points)
        self._values[which], self._fixed[which] = found.values, found.by_products
        return found

    def _frame(self, covariance: Floats) -> _Frame:
        q, each = self._q, self._visits.seen.sum(axis=0) / self._people
        errors = covariance[q:, q:] + 1e-3 * np.eye(len(each))
        own_estimate = covariance[:q, :q] + np.diag((np.diag(errors) / each)[self._visits.z_marker])
        axes = block_diag(np.linalg.cholesky(own_estimate), np.linalg.cholesky(errors) / each**0.25)
        return _Frame(self._deviance, Cone(self._free), axes, self._floor)

    def _hessian(self, frame: _Frame, covariance: Floats, sample: int) -> Floats:
        """Made positive definite. One that is flat is checked at an ordinary point, as rounding can make it look so."""
        differences = frame.differences(covariance, sample)
        if self._flat_direction(differences) is not None:
            plain = self._frame(self._guess)
            if (direction := self._flat_direction(plain.differences(self._guess, sample))) is not None:
                flat = np.abs(plain.cone.matrices(direction))
                part = "random" if flat[: self._q].max(initial=0) > 1e-3 * flat.max() else "errors"
                raise Unidentified(part, int(self._marker[flat.sum(axis=1).argmax()]))
        values, vectors = np.linalg.eigh((differences + differences.T) / 2)
        return (vectors * np.maximum(np.abs(values), 1e-6 * self._people)) @ vectors.T

    def _flat_direction(self, differences: Floats) -> Floats | None:
        """V is linear in the parameters, so a direction that changes no subject's V is flat everywhere."""
        scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(differences)), self._people))
        _, lengths, directions = np.linalg.svd(differences * scale * scale[:, None])
        return directions[-1] * scale if lengths[-1] < _FLAT else None
