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
from engine.numerics.latent.rules import normal_rules
from engine.numerics.parallel import Progress

FEWEST_NODES = 2
LARGEST_ERROR = 0.1
# The finer rule that measures the error has some of its own, so the aim is below the limit.
_AIM = 0.08
_MOST_POINTS, _MOST_NODES = 8192, 8
_EM_STEPS = 3
_NEAR, _CONVERGED, _MOST_STEPS = 0.5, 3e-4, 200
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
    def rule(self) -> tuple[Floats, Floats]:
        return normal_rules(len(self.coordinates.scaling), self.points, VARIANTS)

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
        points, nodes = self.fewest_points, FEWEST_NODES
        point = self._approach()
        while True:
            point = self._climb(self._objective(points, nodes), point, _NEAR)[0]
            finer = self._finer(point, self.ascent.curvature(point), points, nodes)[1]
            if finer == (points, nodes):
                top, finer = self._finish(point, points, nodes)
                if finer == (points, nodes):
                    return top
                point = top.point
            points, nodes = finer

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
        return self.ascent.climb(objective, point, tolerance, steps, lambda _: self._tick("Searching", 0.02))

    def _tick(self, step: str, pace: float) -> None:
        self.share += (1 - self.share) * pace
        self.progress(self.share, step)

    def _finish(self, point: Point, points: int, nodes: int) -> tuple[Top, tuple[int, int]]:
        """Converge, and take the curvature and the integration error; with the rule to try next if need be."""
        objective = self._objective(points, nodes)
        point, converged = self._climb(objective, point, _CONVERGED)
        curvature = self.ascent.curvature(point)
        error, finer = self._finer(point, curvature, points, nodes)
        if converged and finer == (points, nodes):
            pace = 1.5 / len(curvature)
            curvature = information(objective, point, curvature, lambda _: self._tick("Standard errors", pace))
            converged = bool(np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > 0)
        if converged:
            error, finer = self._finer(point, curvature, points, nodes)
        elif points < 16 * self.fewest_points:
            finer = 4 * points, nodes
        else:
            raise FitError(f"The joint model did not converge. {_SIMPLER}")
        if finer == (points, nodes) and error > LARGEST_ERROR:
            raise FitError(
                f"The joint model cannot be integrated accurately: the error is {error:.2f} standard errors, and "
                f"{LARGEST_ERROR} is allowed. {_SIMPLER}"
            )
        return Top(objective, point, curvature, nodes, error), finer

    def _finer(self, point: Point, curvature: Floats, points: int, nodes: int) -> tuple[float, tuple[int, int]]:
        """How far a finer rule would move any estimate, in standard errors, and the rule that this calls for."""
        covariance = np.linalg.inv(curvature)
        slopes = watched(self.coordinates, point.position)
        moves = slopes @ covariance / np.sqrt(((slopes @ covariance) * slopes).sum(axis=1))[:, None]

        def gradient(points: int, nodes: int) -> Floats:
            return self._objective(points, nodes)(point.position, point.state, False).gradient

        finest = gradient(4 * points, 2 * nodes)
        error = float(np.abs(moves @ (finest - point.gradient)).max())
        if error <= _AIM:
            return error, (points, nodes)
        of_time = np.abs(moves @ (gradient(points, 2 * nodes) - point.gradient)).max()
        if of_time > error / 2 and nodes < _MOST_NODES:
            return error, (points, nodes + 1)
        return error, (min(points * (2 if error < 2 * _AIM else 4), _MOST_POINTS), nodes)


def derivatives(coordinates: Coordinates, position: Floats) -> Floats:
    """Of the reported parameters (rows) by the coordinates (columns)."""

    def at(moved: Floats) -> Floats:
        return reported(coordinates.structure, coordinates.parameters(moved))

    base, step = at(position), 1e-6
    return np.array([(at(position + step * axis) - base) / step for axis in np.eye(len(position))]).T


def watched(coordinates: Coordinates, position: Floats) -> Floats:
    """The derivatives of what the integration error is measured on: all that is reported, and the baseline hazards."""
    slopes = np.r_[derivatives(coordinates, position), np.eye(len(position))[np.r_[*coordinates.baselines]]]
    return slopes[slopes.any(axis=1)]
