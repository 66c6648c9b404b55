"""Finding the estimates, with an integration rule that is refined until its error is small beside theirs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cohortwatch.errors import FitError
from cohortwatch.models.joint.coordinates import Coordinates
from cohortwatch.models.joint.directions import of_the_wrong_sign
from cohortwatch.models.joint.estimates import reported
from cohortwatch.models.joint.likelihood import Likelihood
from cohortwatch.models.joint.objective import PenalisedLikelihood, Refinement
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.derivatives import jacobian
from cohortwatch.numerics.random_effects.quasi_newton import Iterate, QuasiNewton, information
from cohortwatch.parallel import Progress

FEWEST_NODES = 2
# In standard errors. The finer rule that measures the error has some of its own, so the aim is below a tenth.
_AIM, _REFIT_AIM = 0.08, 0.25
_MOST_POINTS, _MOST_MEAN_POINTS, _MOST_NODES = 32768, 8192, 8
_MOST_ROUNDS, _MOST_FAILURES, _MOST_STEPS, _EM_STEPS = 14, 5, 100, 3
_SMALL_COHORT = 400
# With this many events to each baseline hazard, the outer product of the scores gives their curvature well.
_MANY_EVENTS = 200
# Squared distances from the optimum, in standard errors.
_NEAR, _SETTLED, _CONVERGED = 0.3, 0.01, 3e-4
_SIMPLER = (
    "The data say too little about some part of it. Use fewer markers, associations or covariates, simpler trends "
    '(random = "time" or "1"), or a transform that makes a skewed marker more even.'
)


@dataclass(frozen=True, eq=False)
class Optimum:
    """information: minus the Hessian; only a guess in a refit. error: of integration, in standard errors."""

    objective: PenalisedLikelihood
    point: Iterate
    information: Floats
    log_likelihood: float
    error: float

    @property
    def diagnostics(self) -> dict[str, float]:
        return {
            "integration error, in standard errors": self.error,
            "mean integration points a person": float(self.objective.points.mean()),
        }


class Searcher:
    """An association that goes against its marker's declared direction is held at zero."""

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates, progress: Progress) -> None:
        self.progress, self.quasi_newton, self.share = progress, QuasiNewton(), 0.0
        effects = len(coordinates.scaling)
        self.fewest = np.full(len(likelihood), 32 if effects <= 8 else 64 if effects <= 16 else 128)
        self.objective = PenalisedLikelihood(likelihood, coordinates, self.fewest)
        # The last optimum, with its true curvature, which still holds after a small correction.
        self._known: Iterate | None = None

    def fit(self, refit: bool = False) -> Optimum:
        """Maximise, measure the integration error, refine the rules, and repeat.

        A `refit` stops sooner, so it must not start from the whole cohort's fit: some of that would remain in it.
        """
        likelihood, position, points = self.objective.likelihood, self._starting_point(), self.fewest
        modes: Floats | None = None
        aim, failures = _REFIT_AIM if refit else _AIM, 0
        for _ in range(_MOST_ROUNDS):
            self.objective = replace(self.objective, points=points, correction=0.0)
            point, converged = self._maximise(self.objective(position, modes, True), _NEAR)
            position, modes = point.position, point.state
            finer = self.objective.refinement(position, modes)
            to_standard_errors = self._to_standard_errors(position, self.quasi_newton.curvature(point))
            if converged and _error(finer, to_standard_errors) <= aim:
                point = self._corrected(point, finer)
                before = self._log_likelihood(point)
                optimum, curvature = self._finish(point, refit)
                converged = curvature is not None
                if curvature is not None:
                    to_standard_errors = self._to_standard_errors(optimum.position, curvature)
                    if (error := _error(finer, to_standard_errors)) <= aim:
                        gain = self._log_likelihood(optimum) - before
                        return Optimum(self.objective, optimum, curvature, finer.log_likelihood + gain, error)
            failures += not converged
            if failures == _MOST_FAILURES:
                raise FitError(f"The joint model did not converge. {_SIMPLER}")
            time_error = finer.left * _largest(to_standard_errors @ finer.by_nodes)
            if time_error > 0.4 * aim and likelihood.nodes < _MOST_NODES:
                likelihood.refine()
            errors = finer.by_points @ to_standard_errors.T.astype(np.float32)
            points = _refined(points, errors, 0.55 * aim / 2**failures)
            if points.mean() > _MOST_MEAN_POINTS:
                break
        raise FitError(f"The joint model cannot be integrated to within a tenth of a standard error. {_SIMPLER}")

    def _corrected(self, point: Iterate, finer: Refinement) -> Iterate:
        """Go on with what the finer rules add to the gradient, so that the estimates are theirs."""
        correction = finer.by_points.sum(axis=0, dtype=float) + finer.by_nodes
        slope = self.objective.coordinates.unlogged(point.position)[1]
        self.objective = replace(self.objective, correction=correction / slope)
        return self.objective.corrected(point)

    def _log_likelihood(self, point: Iterate) -> float:
        return float(point.value - self.objective.coordinates.prior(point.position)[0])

    def _starting_point(self) -> Floats:
        """Without its modes, which are found afresh: one from a poor start may be the lesser of two."""
        coordinates = self.objective.coordinates
        position, modes, first = np.zeros(coordinates.size), None, next(iter(self.objective.likelihood))
        for _ in range(_EM_STEPS * coordinates.free_covariance):
            scores = self.objective.part_scores(first, position, coordinates.parameters(position), modes, False)[0]
            position, modes = coordinates.em_step(position, scores, first.counts), scores.modes
        return position

    def _maximise(self, point: Iterate, tolerance: float) -> tuple[Iterate, bool]:
        if not np.isfinite(point.value):
            raise FitError("The joint model gives these data no likelihood. Check the markers' units and outliers.")
        tick = partial(self._tick, "Searching", 0.02)
        point, converged = self.quasi_newton.maximise(self.objective, point, tolerance, _MOST_STEPS, tick)
        coordinates = self.objective.coordinates
        held = coordinates.holding(of_the_wrong_sign(coordinates.structure, coordinates.parameters(point.position)))
        if held is coordinates or not converged:
            return point, converged
        if tolerance > _SETTLED:
            return self._maximise(point, _SETTLED)
        self.objective, self.quasi_newton, self._known = replace(self.objective, coordinates=held), QuasiNewton(), None
        return self._maximise(self.objective(point.position * held.free, point.state, True), tolerance)

    def _tick(self, step: str, pace: float) -> None:
        self.share += (1 - self.share) * pace
        self.progress(self.share, step)

    def _finish(self, point: Iterate, refit: bool) -> tuple[Iterate, Floats | None]:
        """The optimum and its curvature, or None for that if there is no maximum.

        The points that the estimates need grow with the cohort, and those that the curvature needs do not.
        """
        point, converged = self._maximise(point, _SETTLED if refit else _CONVERGED)
        guess = self.quasi_newton.curvature(point)
        if refit or not converged:
            return point, guess if converged else None
        if self._known is not None:
            gap = point.position - self._known.position
            if gap @ self._known.outer_product @ gap < _NEAR:
                return point, self._known.outer_product
        points, spare = self.objective.points, 2 ** int(np.log2(max(len(self.fewest) / _SMALL_COHORT, 1)))
        fewer = np.maximum(points // spare, np.minimum(points, 2 * self.fewest))
        for sizes in [fewer, points] if (fewer < points).any() else [points]:
            objective = replace(self.objective, points=sizes)
            gradients = partial(
                objective.gradients, modes=point.state, done=lambda share: self._tick("Standard errors", 1.5 * share)
            )
            found = information(gradients, point.position, *self._to_measure(point, guess))
            if np.isfinite(found).all() and np.linalg.eigvalsh(found)[0] > 0:
                self._known = point._replace(outer_product=found)
                return point, found
        return point, None

    def _to_measure(self, point: Iterate, guess: Floats) -> tuple[Floats, Floats]:
        """A guess at the information, and combinations of coordinates (columns) whose covariance may not rest on it.

        They leave out a baseline hazard that has many events, but for its roughness, which the prior makes special.
        """
        likelihood, coordinates = self.objective.likelihood, self.objective.coordinates
        axes = np.eye(coordinates.size)
        events = [
            exposure.happened.sum() / cause.strata
            for cause, exposure in zip(coordinates.structure.causes, likelihood.exposures, strict=True)
            for _ in range(cause.strata)
        ]
        # A recalibration may hold the first cause's baseline hazard.
        pairs = zip(coordinates.baselines[::-1], events[::-1], strict=False)
        if not (guessed := [place for place, count in pairs if count >= _MANY_EVENTS]):
            return guess, axes
        pull, measured = coordinates.prior(point.position)[1], coordinates.free.copy()
        measured[np.r_[*guessed]] = False
        roughness = [axes[:, place] @ pull[place] for place in guessed]
        return point.outer_product, np.column_stack([axes[:, measured], *roughness])

    def _to_standard_errors(self, position: Floats, curvature: Floats) -> Floats:
        """Turns an error in the gradient into standard errors of all that is reported, and of the baseline hazards."""
        coordinates = self.objective.coordinates
        slopes = np.r_[derivatives(coordinates, position), np.eye(len(position))[coordinates.in_baselines]]
        slopes = slopes[slopes.any(axis=1)]
        to_standard_errors = np.linalg.solve(curvature, slopes.T).T
        return to_standard_errors / np.sqrt((to_standard_errors * slopes).sum(axis=1))[:, None]


def _error(finer: Refinement, to_standard_errors: Floats) -> float:
    """A bound on what the correction leaves: all that more points changed, and a share of what more nodes did."""
    by_points = to_standard_errors @ finer.by_points.sum(axis=0, dtype=float)
    return _largest(np.abs(by_points) + finer.left * np.abs(to_standard_errors @ finer.by_nodes))


def _refined(points: Ints, errors: Floats, allowed: float) -> Ints:
    """Four times the points for the fewest people, worst first, that leave the others' `errors` small in all."""
    order = np.argsort(np.abs(errors).max(axis=1) / np.sqrt(points))
    left = np.maximum(np.abs(errors[order].cumsum(axis=0)), np.sqrt((errors[order] ** 2).cumsum(axis=0))).max(axis=1)
    worst = order[np.flatnonzero(np.r_[True, left <= allowed])[-1] :]
    refined = points.copy()
    refined[worst] = np.minimum(4 * points[worst], _MOST_POINTS)
    return refined


def _largest(values: Floats) -> float:
    return float(np.abs(values).max())


def derivatives(coordinates: Coordinates, position: Floats) -> Floats:
    """Of the reported parameters (rows) by the coordinates (columns)."""
    return jacobian(lambda moved: reported(coordinates.structure, coordinates.parameters(moved)), position)
