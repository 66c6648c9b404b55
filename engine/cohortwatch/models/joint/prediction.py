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

    def __init__(self, structure: Structure, parameters: Parameters, batch: Batch) -> None:
        self.structure, self.parameters, self.batch = structure, parameters, batch
        clear = [batch.free if c == 0 or cause.by_biopsy else batch.seen for c, cause in enumerate(structure.causes)]
        exposures = [Exposure(time, time, np.zeros(len(time), dtype=bool)) for time in clear]
        evidence = Evidence(structure, batch.history, exposures, _NODES)
        self.columns, self._terms = evidence.columns, evidence.terms(parameters)
        self.onsets = evidence.onsets
        self._priors = list(with_free_levels(evidence, parameters.covariance))
        # When each cause may first have happened.
        self.starts = [self.onsets[c].earliest if c in self.onsets else time for c, time in enumerate(clear)]

    def points(self, size: int = _POINTS) -> tuple[Floats, Floats]:
        """Random effects (rows, q, size), and weights (rows, size)."""
        rule, rows = self.structure.rule(size, _PASSES), len(self.batch.free)
        points, weights = np.empty((rows, len(self.parameters.covariance), size)), np.empty((rows, size))
        for group, covariance in self._priors:
            points[group], weights[group] = posterior_points(self._terms, covariance, rule, group, _PASSES)
        if not np.isfinite(points).all():
            person = self.batch.history.rows["id"].iloc[np.isfinite(points).all(axis=(1, 2)).argmin()]
            raise DataError(f"The values of id '{person}' are far outside what the model has seen. Check their units.")
        return points, weights


class SurvivalGrid:
    """The time from the earliest onset to each of `times` (rows, k), in steps over which the first `causes` compete."""

    def __init__(self, posterior: TrajectoryPosterior, times: Floats, causes: int) -> None:
        self.posterior, self.causes = posterior, causes
        structure, batch = posterior.structure, posterior.batch
        edges, self.wanted = _edges(posterior, times)
        rows, self.steps = len(edges), edges.shape[1] - 1
        self.intervals = {c: one.following(edges[:, :-1]) for c, one in posterior.onsets.items() if c < causes}
        nodes, weights = legendre(_NODES)
        left, width = edges[:, None, :-1], np.diff(edges)[:, None]
        time = (left + width * nodes[:, None]).ravel()
        row = np.arange(rows).repeat(_NODES * self.steps)
        x, z = structure.features(batch.history, row, time)
        self.z = z.reshape(rows, _NODES * self.steps, z.shape[1]).astype(np.float32)
        self.x = [(*structure.own_columns(cause, batch.history, row, time), x) for cause in structure.causes[:causes]]
        with np.errstate(divide="ignore"):
            self.log_weights = [
                np.log(width * weights[:, None] * (left >= start[:, None, None])).reshape(-1, 1)
                for start in posterior.starts[:causes]
            ]

    def mean(self) -> Floats:
        """(rows, k, causes) cumulative incidences."""
        points, weights = self.posterior.points()
        hazards = [hazard[None] for hazard in self.posterior.parameters.hazards]
        risk = np.zeros((self.causes, len(points), self.steps + 1))
        for rows, increments in self.increments(points, hazards):
            risk[:, rows, 1:] = (increments @ weights[rows, :, None].astype(increments.dtype))[..., 0]
        risk = risk.cumsum(axis=2)
        # Rounding must not take the causes together over one.
        risk /= np.maximum(risk[:, :, -1:].sum(axis=0), 1)
        return np.take_along_axis(risk, self.wanted[None], axis=2).transpose(1, 2, 0)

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
    ) -> Iterator[tuple[slice, Floats]]:
        """For slices of rows, the chance (causes, rows, steps, points) that each cause comes first within each step.

        Single precision doubles the speed, and its error is a thousandth of that of the integration.
        """
        posterior, (count, _, size) = self.posterior, points.shape
        links, length = len(posterior.structure.links), _NODES * self.steps
        expanded = [expand(posterior.columns, links, one, posterior.parameters.fixed) for one in hazards[: self.causes]]
        x = [np.concatenate(parts, axis=1) for parts in self.x]
        weights = self._onset_weights(detection or posterior.parameters.detection)
        stride = max(1, _SLICE_VALUES // (self.steps * size * self.causes))
        for start in range(0, count, stride):
            rows, nodes = slice(start, start + stride), slice(start * length, (start + stride) * length)
            effects = points[rows][:, posterior.columns.z_source].astype(np.float32)
            mass = np.empty((self.causes, len(effects), self.steps, size), np.float32)
            for c, (coefficients, alpha) in enumerate(expanded):
                offset = x[c][nodes] @ coefficients.T + self.log_weights[c][nodes]
                rate = self.z[rows] @ (effects * alpha.T.astype(np.float32))
                rate += offset.reshape(len(effects), length, -1).astype(np.float32)
                np.exp(np.minimum(rate, _LARGEST_LOG, out=rate), out=rate)
                rate.reshape(len(effects), _NODES, self.steps, size).sum(axis=1, out=mass[c])
            increments = _incidence_increments(mass)
            if weights:
                # Bayes' rule, with each onset weighted by the chance of the test results.
                total = np.maximum(1 - increments.sum(axis=(0, 2)), 1e-20)
                for c, weight in weights.items():
                    increments[c] *= weight[self.intervals[c][rows]]
                increments /= (total + increments.sum(axis=(0, 2)))[:, None]
            yield rows, increments

    def _onset_weights(self, detection: Detection) -> dict[int, Any]:
        onsets = self.posterior.onsets
        return {c: onsets[c].relative_weights(detection).astype(np.float32) for c in self.intervals}


def _incidence_increments(mass: Any) -> Any:
    """Turn each cause's cumulative hazard within each step into its chance of coming first there."""
    total = mass.sum(axis=0)
    lost = -np.expm1(-total)
    alive = 1 - lost[:, 0]
    for step in range(1, lost.shape[1]):
        lost[:, step] *= alive
        alive -= lost[:, step]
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
