"""Absolute risks from cumulative hazards, for n people, k end times and c causes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.survival import reached

# Times (n or 1, m) to each person's cumulative hazards (n, m, c).
Hazards = Callable[[Floats], Floats]


@dataclass(frozen=True)
class RiskInterval:
    """Each cause is ruled out up to its time in `starts` (n, c). Risks run to `ends` (n, k).

    strata: (n, c) whose baseline hazard each person has for each cause, where there are several.
    """

    starts: Floats
    ends: Floats
    strata: Ints | None = None

    def stratum(self, cause: int) -> Ints | None:
        return None if self.strata is None else self.strata[:, cause]

    def take(self, rows: slice) -> "RiskInterval":
        return RiskInterval(self.starts[rows], self.ends[rows], None if self.strata is None else self.strata[rows])

    def at_start(self, curves: Hazards) -> Floats:
        """(n, 1, c) each cause's curve at the time when its risk starts."""
        return curves(self.starts).diagonal(axis1=1, axis2=2)[:, None]


def time_grid(event_times: Floats, most: int) -> Floats:
    """Up to `most` of the event times, ending with the last, with about as many events between each pair."""
    ordered = np.sort(event_times)
    if np.count_nonzero(np.diff(ordered)) >= most:
        ordered = ordered[np.arange(1, most + 1) * len(ordered) // most - 1]
    return np.unique(ordered)


def piecewise_linear(knots: Floats, steps: Floats) -> Hazards:
    """Hazards that add `steps` (n, len(knots), c) evenly between zero and the first knot, and between knots."""
    before = np.cumsum(steps, axis=1) - steps
    person = np.arange(len(steps))[:, None]

    def hazards(times: Floats) -> Floats:
        position = np.interp(times, np.r_[0, knots], np.arange(len(knots) + 1))
        piece = np.minimum(position.astype(int), len(knots) - 1)
        return before[person, piece] + (position - piece)[:, :, None] * steps[person, piece]

    return hazards


def from_cause_specific(hazards: Hazards, knots: Floats, window: RiskInterval) -> Floats:
    """(n, k, c) cumulative incidences. Between two knots, the causes share the events as they share the hazard."""
    start = window.at_start(hazards)
    at_ends = np.maximum(hazards(window.ends) - start, 0)
    if start.shape[2] == 1:
        return -np.expm1(-at_ends)
    grid = np.r_[-np.inf, knots[: reached(knots, window.ends).max(initial=0)]]
    at_knots = np.maximum(hazards(grid[None]) - start, 0)
    so_far = np.concatenate([at_knots[:, :1], _between(at_knots[:, :-1], at_knots[:, 1:])], axis=1).cumsum(axis=1)
    person, last = np.arange(len(start))[:, None], reached(knots, window.ends)
    return np.minimum(so_far[person, last] + _between(at_knots[person, last], at_ends), 1)


def _between(early: Floats, late: Floats) -> Floats:
    step, ones = np.maximum(late - early, 0), np.ones(early.shape[2])
    total = np.maximum(step @ ones, 1e-300)
    return step * (np.exp(-early @ ones) * -np.expm1(-total) / total)[:, :, None]


def from_subdistribution(hazards: Hazards, window: RiskInterval) -> Floats:
    """(n, k, c) cumulative incidences from separate Fine-Gray models.

    Nothing makes such models add up to at most one, so each cause is capped at what the earlier ones ever leave.
    """
    ever = -np.expm1(-hazards(np.array([[np.inf]])))
    room = np.maximum(1 - (np.cumsum(ever, axis=2) - ever), 0)

    def incidence(times: Floats) -> Floats:
        return np.minimum(-np.expm1(-hazards(times)), room)

    start = window.at_start(incidence)
    free = np.maximum(1 - start.sum(axis=2, keepdims=True), 1e-12)
    return np.clip((incidence(window.ends) - start) / free, 0, 1)
