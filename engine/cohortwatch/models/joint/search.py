"""Finding the estimates, with an integration rule that is refined until its error is small beside theirs."""

from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import FitError
from cohortwatch.models.joint.coordinates import Coordinates
from cohortwatch.models.joint.estimates import reported
from cohortwatch.models.joint.likelihood import Groups, Likelihood, Scores
from cohortwatch.models.joint.model import WarmStart
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.derivatives import jacobian
from cohortwatch.numerics.random_effects.quasi_newton import Iterate, QuasiNewton, information
from cohortwatch.parallel import Progress

FEWEST_NODES = 2
# In standard errors. The finer rule that measures the error has some of its own, so the aim is below a tenth.
_AIM, _REFIT_AIM = 0.08, 0.25
_MOST_POINTS, _MOST_MEAN_POINTS, _MOST_NODES = 32768, 8192, 8
_MOST_ROUNDS, _MOST_FAILURES, _MOST_STEPS, _EM_STEPS = 14, 5, 100, 3
_SMALL_COHORT, _MOST_VARIANTS = 400, 512
# Squared distances from the optimum, in standard errors.
_NEAR, _CONVERGED = 0.3, 3e-4
_SIMPLER = (
    "The data say too little about some part of it. Use fewer markers, associations or covariates, simpler trends "
    '(random = "time" or "1"), or a transform that makes a skewed marker more even.'
)


@dataclass(frozen=True, eq=False)
class PenalisedLikelihood:
    """The penalised log likelihood, with `points` for each person's integral. Its state is their posterior modes."""

    likelihood: Likelihood
    coordinates: Coordinates
    points: Ints

    @cached_property
    def groups(self) -> Groups:
        groups = []
        for size in np.unique(self.points).tolist():
            people = np.flatnonzero(self.points == size)
            variants = 2 ** int(np.log2(np.clip(len(people) / 4, 4, _MOST_VARIANTS)))
            groups.append((people, self.coordinates.structure.rule(size, variants)))
        return groups

    def __call__(self, position: Floats, modes: Floats | None, with_outer_product: bool) -> Iterate:
        with np.errstate(all="ignore"):
            value, gradient, curvature = self.coordinates.prior(position)
            try:
                found, scores = self.scores(position, modes, with_outer_product)
            except np.linalg.LinAlgError:
                return Iterate(position, -np.inf, gradient, curvature, modes)
            total = scores.sum(axis=0)
            if with_outer_product:
                curvature += scores.T @ scores - total[:, None] * (total / len(scores))
            value += found.log_likelihood if np.isfinite(total).all() else -np.inf
        return Iterate(position, value, gradient + total, curvature, found.modes)

    def scores(self, position: Floats, modes: Floats | None, each: bool) -> tuple[Scores, Floats]:
        """As the likelihood gives them, and in the coordinates."""
        found = self.likelihood.scores(self.coordinates.parameters(position), self.groups, modes, each)
        return found, self.coordinates.scores(position, found, len(self.points))


@dataclass(frozen=True, eq=False)
class Optimum:
    """information: minus the Hessian; only a guess in a refit. error: of integration, in standard errors."""

    objective: PenalisedLikelihood
    point: Iterate
    information: Floats
    log_likelihood: float
    nodes: int
    error: float

    @property
    def search(self) -> WarmStart:
        usual = int(np.quantile(self.objective.points, 0.5, method="lower"))
        return WarmStart(position=self.point.position, points=usual, nodes=self.nodes)

    @property
    def diagnostics(self) -> dict[str, float]:
        return {
            "integration error, in standard errors": self.error,
            "mean integration points a person": float(self.objective.points.mean()),
        }


class Searcher:
    """`likelihood` has FEWEST_NODES in each panel of time."""

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates, cohort: Cohort, progress: Progress) -> None:
        self.coordinates, self.progress, self.quasi_newton, self.share = coordinates, progress, QuasiNewton(), 0.0
        self._likelihood = cache(
            lambda nodes: likelihood if nodes == FEWEST_NODES else Likelihood(coordinates.structure, cohort, nodes)
        )
        effects = len(coordinates.scaling)
        # The last optimum, with its true curvature, which still holds after a small correction.
        self._known: Iterate | None = None
        self.fewest = np.full(len(cohort), 32 if effects <= 8 else 64 if effects <= 16 else 128)

    def fit(self, start: WarmStart | None = None) -> Optimum:
        """Maximise, measure the integration error, refine the rules, and repeat. A refit from `start` stops sooner."""
        points, nodes = (np.full_like(self.fewest, start.points), start.nodes) if start else (self.fewest, FEWEST_NODES)
        position, modes = self._starting_point(start)
        aim, failures = _REFIT_AIM if start else _AIM, 0
        for _ in range(_MOST_ROUNDS):
            objective = self._objective(points, nodes)
            point, converged = self._maximise(objective, objective(position, modes, True), _NEAR)
            position, modes = point.position, point.state
            scores = objective.scores(position, modes, True)[1]
            finer, finer_scores = self._objective(4 * points, 2 * nodes).scores(position, modes, True)
            score_errors = finer_scores - scores
            to_standard_errors = _error_in_standard_errors(
                self.coordinates, position, self.quasi_newton.curvature(point)
            )
            if converged and _largest(to_standard_errors @ score_errors.sum(axis=0)) <= aim:
                optimum, curvature = self._finish(objective, point, nodes, refit=start is not None)
                converged = curvature is not None
                if curvature is not None:
                    to_standard_errors = _error_in_standard_errors(self.coordinates, optimum.position, curvature)
                    if (error := _largest(to_standard_errors @ score_errors.sum(axis=0))) <= aim:
                        gain = self._log_likelihood(optimum) - self._log_likelihood(point)
                        return Optimum(objective, optimum, curvature, finer.log_likelihood + gain, nodes, error)
            failures += not converged
            if failures == _MOST_FAILURES:
                raise FitError(f"The joint model did not converge. {_SIMPLER}")
            time_errors = (
                self._objective(points, 2 * nodes).scores(position, modes, True)[1] - scores
            ) @ to_standard_errors.T
            nodes = min(nodes + (_largest(time_errors.sum(axis=0)) > 0.4 * aim), _MOST_NODES)
            points = _refined(points, score_errors @ to_standard_errors.T - time_errors, 0.55 * aim / 2**failures)
            if points.mean() > _MOST_MEAN_POINTS:
                break
        raise FitError(f"The joint model cannot be integrated to within a tenth of a standard error. {_SIMPLER}")

    def _objective(self, points: Ints, nodes: int) -> PenalisedLikelihood:
        return PenalisedLikelihood(self._likelihood(nodes), self.coordinates, points)

    def _log_likelihood(self, point: Iterate) -> float:
        return float(point.value - self.coordinates.prior(point.position)[0])

    def _starting_point(self, start: WarmStart | None) -> tuple[Floats, Floats | None]:
        if start and len(start.position) == self.coordinates.size:
            return start.position, None
        objective = self._objective(self.fewest, FEWEST_NODES)
        position, modes = np.zeros(self.coordinates.size), None
        for _ in range(_EM_STEPS * self.coordinates.free_covariance):
            scores = objective.scores(position, modes, False)[0]
            position, modes = self.coordinates.em_step(position, scores, objective.likelihood), scores.modes
        # The modes are found afresh, since one from a poor start may be the lesser of two.
        return position, None

    def _maximise(self, objective: PenalisedLikelihood, point: Iterate, tolerance: float) -> tuple[Iterate, bool]:
        if not np.isfinite(point.value):
            raise FitError("The joint model gives these data no likelihood. Check the markers' units and outliers.")
        return self.quasi_newton.maximise(
            objective, point, tolerance, _MOST_STEPS, lambda: self._tick("Searching", 0.02)
        )

    def _tick(self, step: str, pace: float) -> None:
        self.share += (1 - self.share) * pace
        self.progress(self.share, step)

    def _finish(
        self, objective: PenalisedLikelihood, point: Iterate, nodes: int, refit: bool
    ) -> tuple[Iterate, Floats | None]:
        """The optimum and its curvature, or None for that if there is no maximum.

        The points that the estimates need grow with the cohort, and those that the curvature needs do not.
        """
        point, converged = self._maximise(objective, point, _CONVERGED)
        guess = self.quasi_newton.curvature(point)
        if refit or not converged:
            return point, guess if converged else None
        if self._known is not None:
            gap = point.position - self._known.position
            if gap @ self._known.outer_product @ gap < _NEAR:
                return point, self._known.outer_product
        points, spare = objective.points, 2 ** int(np.log2(max(len(objective.points) / _SMALL_COHORT, 1)))
        fewer = np.maximum(points // spare, np.minimum(points, 2 * self.fewest))
        for sizes in [fewer, points] if (fewer < points).any() else [points]:
            tick = partial(self._tick, "Standard errors", 1.5 / len(guess))
            found = information(self._objective(sizes, nodes), point, guess, tick)
            if np.isfinite(found).all() and np.linalg.eigvalsh(found)[0] > 0:
                self._known = point._replace(outer_product=found)
                return point, found
        return point, None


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


def _error_in_standard_errors(coordinates: Coordinates, position: Floats, curvature: Floats) -> Floats:
    """Turns an error in the gradient into standard errors of all that is reported, and of the baseline hazards."""
    slopes = np.r_[derivatives(coordinates, position), np.eye(len(position))[coordinates.in_baselines]]
    slopes = slopes[slopes.any(axis=1)]
    to_standard_errors = np.linalg.solve(curvature, slopes.T).T
    return to_standard_errors / np.sqrt((to_standard_errors * slopes).sum(axis=1))[:, None]
