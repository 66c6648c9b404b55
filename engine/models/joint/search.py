"""Finding the estimates, with an integration rule that is refined until its error is small beside theirs."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from engine.cohort.cohort import Cohort
from engine.errors import FitError
from engine.models.joint.coordinates import Coordinates
from engine.models.joint.estimates import reported
from engine.models.joint.likelihood import VARIANTS, Likelihood
from engine.models.joint.result import Search
from engine.numerics.arrays import Floats
from engine.numerics.latent.ascent import Ascent, Point, information
from engine.numerics.latent.rules import Rule
from engine.numerics.parallel import Progress

FEWEST_NODES = 2
# In standard errors. The finer rule that measures the error has some of its own, so the aim is below a tenth.
_AIM = 0.08
_MOST_POINTS, _MOST_NODES = 8192, 8
_EM_STEPS = 3
_NEAR, _CONVERGED, _MOST_STEPS = 0.1, 3e-4, 200
_SIMPLER = (
    "The data say too little about some part of it. Use fewer markers, associations or covariates, simpler trends "
    '(random = "time" or "1"), or a transform that makes a skewed marker more even.'
)


@dataclass(frozen=True, eq=False)
class Objective:
    """The penalised log likelihood under one integration rule. Its state is each person's posterior mode."""

    likelihood: Likelihood
    coordinates: Coordinates
    points: int

    @property
    def rule(self) -> Rule:
        return self.coordinates.structure.rule(self.points, VARIANTS)

    def __call__(self, position: Floats, modes: Floats | None, with_scatter: bool) -> Point:
        with np.errstate(all="ignore"):
            value, gradient, curvature = self.coordinates.prior(position)
            try:
                found = self.likelihood.scores(self.coordinates.parameters(position), self.rule, modes, with_scatter)
                scores = self.coordinates.scores(position, found, self.likelihood.evidence.people)
            except np.linalg.LinAlgError:
                return Point(position, -np.inf, gradient, curvature, modes)
            total = scores.sum(axis=0)
            if with_scatter:
                curvature += scores.T @ scores - total[:, None] * (total / len(scores))
            value += found.log_likelihood if np.isfinite(total).all() else -np.inf
        return Point(position, value, gradient + total, curvature, found.modes)


@dataclass(frozen=True, eq=False)
class Top:
    """information: minus the Hessian. error: of integration, in standard errors. A refit has a guess and NaN."""

    objective: Objective
    point: Point
    information: Floats
    nodes: int
    error: float

    @property
    def search(self) -> Search:
        return Search(position=self.point.position, points=self.objective.points, nodes=self.nodes)

    @property
    def diagnostics(self) -> dict[str, float]:
        measured = {} if np.isnan(self.error) else {"integration error, in standard errors": self.error}
        return measured | {"integration points": self.objective.points}

    @property
    def log_likelihood(self) -> float:
        return float(self.point.value - self.objective.coordinates.prior(self.point.position)[0])


class Searcher:
    """`likelihood` has FEWEST_NODES in each panel of time."""

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates, cohort: Cohort, progress: Progress) -> None:
        self.coordinates, self.progress, self.ascent, self.share = coordinates, progress, Ascent(), 0.0
        self._likelihood = cache(
            lambda nodes: likelihood if nodes == FEWEST_NODES else Likelihood(coordinates.structure, cohort, nodes)
        )
        effects = len(coordinates.scaling)
        self.fewest_points = 32 if effects <= 8 else 64 if effects <= 16 else 128

    def fit(self) -> Top:
        """Each rule is tried near its top, then at it, and last with the true curvature."""
        points, nodes, point = self.fewest_points, FEWEST_NODES, self._approach()
        while True:
            objective = self._objective(points, nodes)
            point, converged = self._climb(objective, point, _NEAR if points == self.fewest_points else _CONVERGED)
            curvature = self.ascent.curvature(point)
            moves = _moves(self.coordinates, point.position, curvature)
            finer = self._at(point, 4 * points, 2 * nodes)
            missed, shortfall = finer.gradient - point.gradient, finer.value - point.value
            if converged and _largest(moves @ missed) <= _AIM:
                point, converged = self._climb(objective, point, _CONVERGED)
                if converged and (found := self._information(point, points, nodes)) is not None:
                    moves = _moves(self.coordinates, point.position, found)
                    if (error := _largest(moves @ missed)) <= _AIM:
                        return Top(objective, point._replace(value=point.value + shortfall), found, nodes, error)
                else:
                    converged = False
            points, nodes = self._finer(point, points, nodes, moves, missed if converged else None)

    def refit(self, start: Search) -> Top:
        """The estimates alone, under the rule that sufficed for similar data."""
        objective = self._objective(start.points, start.nodes)
        point = objective(start.position, None, True) if len(start.position) == self.coordinates.size else None
        point, converged = self._climb(objective, point or self._approach(), _CONVERGED)
        if not converged:
            raise FitError(f"The joint model did not converge. {_SIMPLER}")
        return Top(objective, point, self.ascent.curvature(point), start.nodes, np.nan)

    def _objective(self, points: int, nodes: int) -> Objective:
        return Objective(self._likelihood(nodes), self.coordinates, points)

    def _approach(self) -> Point:
        objective = self._objective(self.fewest_points, FEWEST_NODES)
        position, modes = np.zeros(self.coordinates.size), None
        for _ in range(_EM_STEPS * self.coordinates.free_covariance):
            scores = objective.likelihood.scores(self.coordinates.parameters(position), objective.rule, modes, False)
            position, modes = self.coordinates.expected_step(position, scores, objective.likelihood), scores.modes
        return objective(position, modes, True)

    def _climb(self, objective: Objective, point: Point, tolerance: float) -> tuple[Point, bool]:
        point = objective(point.position, point.state, True)
        if not np.isfinite(point.value):
            raise FitError("The joint model gives these data no likelihood. Check the markers' units and outliers.")
        steps = _MOST_STEPS if tolerance == _CONVERGED else _MOST_STEPS // 2
        return self.ascent.climb(objective, point, tolerance, steps, lambda: self._tick("Searching", 0.02))

    def _tick(self, step: str, pace: float) -> None:
        self.share += (1 - self.share) * pace
        self.progress(self.share, step)

    def _at(self, point: Point, points: int, nodes: int) -> Point:
        return self._objective(points, nodes)(point.position, point.state, False)

    def _information(self, point: Point, points: int, nodes: int) -> Floats | None:
        """None if this is no maximum. Its relative error does not grow with the cohort, so fewer points serve."""
        guess = self.ascent.curvature(point)
        for size in sorted({min(points, 4 * self.fewest_points), points}):
            objective = self._objective(size, nodes)
            found = information(objective, point, guess, lambda: self._tick("Standard errors", 1.5 / len(guess)))
            if np.isfinite(found).all() and np.linalg.eigvalsh(found)[0] > 0:
                return found
        return None

    def _finer(self, point: Point, points: int, nodes: int, moves: Floats, missed: Floats | None) -> tuple[int, int]:
        """The rule to try next. `missed` is this one's error in the gradient, or None if it found no maximum."""
        if missed is None:
            if points >= 16 * self.fewest_points:
                raise FitError(f"The joint model did not converge. {_SIMPLER}")
            return 4 * points, nodes
        error = _largest(moves @ missed)
        of_time = _largest(moves @ (self._at(point, points, 2 * nodes).gradient - point.gradient))
        if of_time > error / 2 and nodes < _MOST_NODES:
            return points, nodes + 1
        if points >= _MOST_POINTS:
            raise FitError(
                f"The joint model cannot be integrated accurately: the error is {error:.2f} standard errors. {_SIMPLER}"
            )
        return min(points * (2 if error < 2 * _AIM else 4), _MOST_POINTS), nodes


def _largest(values: Floats) -> float:
    return float(np.abs(values).max())


def derivatives(coordinates: Coordinates, position: Floats) -> Floats:
    """Of the reported parameters (rows) by the coordinates (columns)."""

    def at(moved: Floats) -> Floats:
        return reported(coordinates.structure, coordinates.parameters(moved))

    base, step = at(position), 1e-6
    return np.array([(at(position + step * axis) - base) / step for axis in np.eye(len(position))]).T


def _moves(coordinates: Coordinates, position: Floats, curvature: Floats) -> Floats:
    """Turns an error in the gradient into standard errors of all that is reported, and of the baseline hazards."""
    slopes = np.r_[derivatives(coordinates, position), np.eye(len(position))[np.r_[*coordinates.baselines]]]
    slopes = slopes[slopes.any(axis=1)]
    moves = np.linalg.solve(curvature, slopes.T).T
    return moves / np.sqrt((moves * slopes).sum(axis=1))[:, None]
