"""Dynamic prediction (Rizopoulos, 2011): risks and marker trajectories given a person's history.

A risk is ∫ F(u | b) p(b | markers and tests so far) db. The random effects b are integrated over their posterior,
not fixed at their empirical Bayes estimate.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cohortwatch.cohort.history import History
from cohortwatch.errors import DataError
from cohortwatch.models.joint.directions import with_free_levels
from cohortwatch.models.joint.evidence import Evidence, Exposure
from cohortwatch.models.joint.structure import Parameters, Structure, expand
from cohortwatch.models.markers import MarkerDesign
from cohortwatch.models.onset import Detection
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.random_effects.integral import posterior_points
from cohortwatch.numerics.random_effects.rules import legendre

BAND_POINTS = 512
_POINTS, _PASSES = 256, 3
# For risks that are only scored, in their thousands, so that the errors of integration average out.
_ROUGH_POINTS, _ROUGH_PASSES = 64, 2
_NODES = 2
_PANEL_STEPS = 16
# Rows are worked in batches that bound the memory, and their points in slices that fit the processor's cache.
_BATCH_STEPS = 40_000
_SLICE_VALUES = 150_000
_LARGEST_LOG = 20.0


class Batch(NamedTuple):
    """Rows of a history. `free` is the last negative biopsy; causes that are dated are ruled out until `seen`."""

    place: slice
    history: History
    free: Floats
    seen: Floats


def batches(history: History, steps: int) -> Iterator[Batch]:
    size = max(1, _BATCH_STEPS // (steps + _PANEL_STEPS))
    for start in range(0, len(history), size):
        part = history if size >= len(history) else history.take(np.arange(start, min(start + size, len(history))))
        last = np.zeros(len(part))
        np.maximum.at(last, part.measurements["row"].to_numpy(np.intp), part.measurements["time"].to_numpy(float))
        # An infinite time asks for everything known, which reaches to the last value or biopsy.
        free, seen = (np.where(np.isfinite(time), time, last).clip(0) for time in (part.free_until, part.as_of))
        yield Batch(slice(start, start + size), part, free, np.maximum(free, seen))


class TrajectoryPosterior:
    """The posterior of the random effects of a batch, given the markers and tests, and that nothing is found yet."""

    def __init__(self, structure: Structure, parameters: Parameters, batch: Batch, rough: bool = False) -> None:
        self.structure, self.parameters, self.batch, self.rough = structure, parameters, batch, rough
        clear = [batch.free if c == 0 or cause.by_biopsy else batch.seen for c, cause in enumerate(structure.causes)]
        exposures = [Exposure(time, time, np.zeros(len(time), dtype=bool)) for time in clear]
        self.evidence = evidence = Evidence(structure, batch.history, exposures, _NODES)
        self.columns, self._terms = evidence.columns, evidence.terms(parameters)
        self.onsets = evidence.onsets
        self._priors = list(with_free_levels(evidence, parameters.covariance))
        # When each cause may first have happened.
        self.starts = [self.onsets[c].earliest if c in self.onsets else time for c, time in enumerate(clear)]

    def points(self, size: int | None = None) -> tuple[Floats, Floats]:
        """Random effects (rows, q, size), and weights (rows, size)."""
        usual, passes = (_ROUGH_POINTS, _ROUGH_PASSES) if self.rough else (_POINTS, _PASSES)
        size = size or usual
        rule, rows = self.structure.rule(size, passes), len(self.batch.free)
        points, weights = np.empty((rows, len(self.parameters.covariance), size)), np.empty((rows, size))
        for group, covariance in self._priors:
            points[group], weights[group] = posterior_points(self._terms, covariance, rule, group, passes)
        if not np.isfinite(points).all():
            person = self.batch.history.rows["id"].iloc[np.isfinite(points).all(axis=(1, 2)).argmin()]
            raise DataError.about(
                "The values of", person, " are far outside what the model has seen. Check their units."
            )
        return points, weights


class SurvivalGrid:
    """The time from the earliest onset to each of `times` (rows, k), in steps over which the first `causes` compete."""

    def __init__(self, posterior: TrajectoryPosterior, times: Floats, causes: int) -> None:
        self.posterior, self.times, self.causes = posterior, times, causes
        structure, batch = posterior.structure, posterior.batch
        edges, self.wanted = _edges(posterior, times)
        self.intervals = {c: one.following(edges[:, :-1]) for c, one in posterior.onsets.items() if c < causes}
        widths = np.diff(edges)
        # Each row's own steps come first, and only they are laid out: row by row, step by step, node by node.
        self._steps = np.maximum((widths > 0).sum(axis=1), 1)
        self._first = _NODES * (self._steps.cumsum() - self._steps)
        row, step = np.nonzero(np.arange(widths.shape[1]) < self._steps[:, None])
        nodes, weights = legendre(_NODES)
        left, width = edges[row, step, None], widths[row, step, None]
        where = batch.history, row.repeat(_NODES), (left + width * nodes).ravel()
        x, z = structure.features(*where)
        self._z = z.astype(np.float32)
        self._x = [(*structure.own_columns(cause, *where), x) for cause in structure.causes[:causes]]
        with np.errstate(divide="ignore"):
            self._log_weights = [
                np.log(width * weights * (left >= start[row, None])).ravel() for start in posterior.starts[:causes]
            ]

    def sums(self, points: Floats, weights: Floats) -> Floats:
        """(rows, k, causes, j): the points' cumulative incidences, summed by each of `weights` (rows, size, j)."""
        hazards = [hazard[None] for hazard in self.posterior.parameters.hazards]
        steps = np.zeros((len(points), self._steps.max() + 1, self.causes, weights.shape[2]))
        for rows, increments in self.increments(points, hazards):
            summed = increments @ weights[rows].astype(increments.dtype)
            steps[rows, 1 : 1 + summed.shape[2]] = summed.transpose(1, 2, 0, 3)
        return steps.cumsum(axis=1)[np.arange(len(points))[:, None], self.wanted]

    def band(self, draws: Sequence[Floats], detection: Detection | None) -> Floats:
        """(2, rows, k, causes) 95% credible intervals. Each point goes with one draw of the coefficients."""
        points, weights = self.posterior.points(BAND_POINTS)
        limits = np.empty((2, len(points), self.wanted.shape[1], self.causes))
        for rows, increments in self.increments(points, draws, detection):
            risk = np.pad(increments, ((0, 0), (0, 0), (1, 0), (0, 0))).cumsum(axis=2)
            risk = np.take_along_axis(risk, self.wanted[None, rows, :, None], axis=2)
            ranks = risk.argsort(axis=3)
            below = np.take_along_axis(weights[None, rows, None], ranks, axis=3).cumsum(axis=3)
            for side, share in enumerate((0.025, 0.975)):
                point = np.take_along_axis(ranks, (below < share).sum(axis=3, keepdims=True), axis=3)
                limits[side, rows] = np.take_along_axis(risk, point, axis=3)[..., 0].transpose(1, 2, 0)
        return limits.clip(0, 1)

    def increments(
        self, points: Floats, hazards: Sequence[Floats], detection: Detection | None = None
    ) -> Iterator[tuple[Ints, Floats]]:
        """For a few rows at a time, the chance (causes, rows, steps, points) that each cause comes first in each step.

        Single precision doubles the speed, and its error is a thousandth of that of the integration.
        """
        posterior, size = self.posterior, points.shape[2]
        links = len(posterior.structure.links)
        expanded = [expand(posterior.columns, links, one, posterior.parameters.fixed) for one in hazards[: self.causes]]
        weights = self._onset_weights(detection or posterior.parameters.detection)
        for rows, steps in self._slices(_SLICE_VALUES // (size * self.causes)):
            step = np.arange(steps)
            own = np.tile(step < self._steps[rows, None], _NODES)
            nodes = (self._first[rows, None] + (_NODES * step + np.arange(_NODES)[:, None]).ravel()) * own
            effects = points[rows][:, posterior.columns.z_source].astype(np.float32)
            # Each step's values lie together in memory, since survival is carried forward a step at a time.
            mass = np.empty((self.causes, steps, len(rows), size), np.float32).swapaxes(1, 2)
            for c, (coefficients, alpha) in enumerate(expanded):
                x = np.concatenate([part[nodes.ravel()] for part in self._x[c]], axis=1)
                rate = (x @ coefficients.T).reshape(*nodes.shape, -1).astype(np.float32)
                rate += np.where(own, self._log_weights[c][nodes], -np.inf)[..., None]
                if alpha.any():
                    varying = self._z[nodes] @ (effects * alpha.T.astype(np.float32))
                    rate = np.add(varying, rate, out=varying)
                if rate.max() > _LARGEST_LOG:
                    np.minimum(rate, _LARGEST_LOG, out=rate)
                early, late = np.exp(rate, out=rate).reshape(len(rows), _NODES, steps, -1).swapaxes(0, 1)
                np.add(early, late, out=mass[c])
            increments = _incidence_increments(mass)
            if weights:
                # Bayes' rule, with each onset weighted by the chance of the test results.
                total = np.maximum(1 - increments.sum(axis=(0, 2)), 1e-20)
                for c, weight in weights.items():
                    increments[c] *= weight[self.intervals[c][rows, :steps]]
                increments /= (total + increments.sum(axis=(0, 2)))[:, None]
            yield rows, increments

    def _slices(self, most_steps: int) -> Iterator[tuple[Ints, int]]:
        """Rows with about as many steps as each other, and the most that any of them has."""
        left = np.argsort(-self._steps, kind="stable")
        while len(left):
            steps = int(self._steps[left[0]])
            rows, left = np.split(left, [max(most_steps // steps, 1)])
            yield rows, steps

    def _onset_weights(self, detection: Detection) -> dict[int, Any]:
        onsets = self.posterior.onsets
        return {c: onsets[c].relative_weights(detection).astype(np.float32) for c in self.intervals}


def _incidence_increments(mass: Any) -> Any:
    """Turn each cause's cumulative hazard within each step into its chance of coming first there."""
    total = mass[0] if len(mass) == 1 else mass.sum(axis=0)
    lost = -total
    np.negative(np.expm1(lost, out=lost), out=lost)
    alive = 1 - lost[:, 0]
    for in_step in lost.swapaxes(0, 1)[1:]:
        in_step *= alive
        alive -= in_step
    if len(mass) == 1:
        return lost[None]
    lost /= np.maximum(total, 1e-30, out=total)
    mass *= lost
    return mass


def _edges(posterior: TrajectoryPosterior, times: Floats) -> tuple[Floats, Ints]:
    """Each row's distinct edges in order, padded with its last, and the edge that each of `times` is."""
    structure, batch, free = posterior.structure, posterior.batch, posterior.starts[0][:, None]
    times = np.maximum(times, free)
    tests = np.hstack([free, *(intervals.padded_starts() for intervals in posterior.onsets.values())])
    stop = np.c_[times, tests].max(axis=1, keepdims=True)
    panels = np.array(structure.causes[0].panels)
    grid = np.r_[(panels[:-1] + panels[1:]) / 2, panels]
    beyond = grid[-1] * 1.1 ** np.arange(1, np.log(max(stop.max() / grid[-1], 1)) / np.log(1.1) + 1)
    changes = structure.changes(batch.history).clip(free, stop)
    cuts = np.c_[times, tests, changes, batch.seen.clip(None, stop[:, 0]), np.clip(np.r_[grid, beyond], free, stop)]
    order = cuts.argsort(axis=1)
    ordered = np.take_along_axis(cuts, order, axis=1)
    rank = (np.diff(ordered, prepend=ordered[:, :1]) > 0).cumsum(axis=1)
    edges = np.repeat(stop, max(rank.max(), 1) + 1, axis=1)
    np.put_along_axis(edges, rank, ordered, axis=1)
    place = np.empty_like(rank)
    np.put_along_axis(place, order, rank, axis=1)
    return edges, place[:, : times.shape[1]]


def marker_trajectories(posterior: TrajectoryPosterior, times: Floats) -> Iterator[tuple[MarkerDesign, Floats, Floats]]:
    """Each marker, with the posterior mean and variance (rows, k) of its linear predictor at `times` (rows, k)."""
    points, weights = posterior.points()
    mean = points @ weights[:, :, None]
    covariance = ((points - mean) * weights[:, None]) @ (points - mean).transpose(0, 2, 1)
    row = np.arange(len(times)).repeat(times.shape[1])
    for k, design in enumerate(posterior.structure.markers):
        fixed, own = posterior.parameters.fixed[posterior.columns.fixed[k]], posterior.columns.random[k]
        x, z = design.matrices(posterior.batch.history, row, times.ravel())
        z = z.reshape(*times.shape, z.shape[1])
        centre = (x @ fixed).reshape(times.shape) + (z @ mean[:, own])[..., 0]
        yield design, centre, ((z @ covariance[:, own, own]) * z).sum(axis=2)
