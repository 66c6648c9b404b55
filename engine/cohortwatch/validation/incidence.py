"""Cumulative incidence without a model: Aalen-Johansen, and Turnbull where events lie between biopsies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.models.contract import Z95
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.numerics.turnbull import turnbull

MOST_TIMES = 300

# An outcome's name, with its incidence and the variance of that at each time.
Curve = tuple[str, Floats, Floats]


def cumulative_incidence(cohort: Cohort, times: ArrayLike | None = None) -> pd.DataFrame:
    """`outcome`, `time`, `incidence`, `lower`, `upper` and `at_risk`, the number still followed at that time.

    With one cause it is one minus Kaplan-Meier. By default `times` run from 0 to the last follow-up, through every
    event if there are few. Past the last follow-up the incidence is unknown.
    """
    cohort.require_times("Cumulative incidence")
    cause, end = cohort.outcomes["cause"].to_numpy(), cohort.outcomes["end"].to_numpy()
    if times is None:
        times = np.unique(np.r_[0, end[cause != NO_EVENT], end.max()])
        if cohort.by_biopsy or len(times) > MOST_TIMES:
            times = np.linspace(min(end.min(), 0), end.max(), MOST_TIMES)
    at = np.atleast_1d(np.asarray(times, dtype=float))
    at_risk = len(end) - np.searchsorted(np.sort(end), at)
    curves = {name: rest for name, *rest in (_between_biopsies if cohort.by_biopsy else _aalen_johansen)(cohort, at)}
    frames = []
    for name in cohort.causes:
        incidence, variance = (np.where(at_risk > 0, one, np.nan) for one in curves[name])
        values = {"outcome": name, "time": at, **_band(np.clip(incidence, 0, 1), variance), "at_risk": at_risk}
        frames.append(pd.DataFrame(values))
    return pd.concat(frames, ignore_index=True)


def _band(incidence: Floats, variance: Floats) -> dict[str, Floats]:
    """95% limits that are symmetric in log(-log(1 - incidence))."""
    with np.errstate(all="ignore"):
        hazard = -np.log1p(-incidence)
        spread = np.exp(Z95 * np.sqrt(np.maximum(variance, 0)) / ((1 - incidence) * hazard))
        lower, upper = -np.expm1(-hazard / spread), -np.expm1(-hazard * spread)
    inside = (incidence > 0) & (incidence < 1 - 1e-12)
    return {
        "incidence": incidence,
        "lower": np.where(inside, lower, incidence),
        "upper": np.where(inside, upper, incidence),
    }


def _hazards(end: Floats, *kinds: Mask) -> tuple[Floats, Floats, list[Floats]]:
    """The distinct times, the number at risk at each, and each kind of event's hazard there."""
    times, position, counts = np.unique(end, return_inverse=True, return_counts=True)
    at_risk = counts[::-1].cumsum()[::-1].astype(float)
    return times, at_risk, [np.bincount(position, kind) / at_risk for kind in kinds]


def _total(times: Floats, steps: Floats, at: Floats) -> Floats:
    """The sum of the steps taken by each of `at`."""
    return np.r_[0, np.cumsum(steps)][np.searchsorted(times, at, "right")]


def _exact(end: Floats, own: Mask, exits: Mask, at: Floats, outside: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """Aalen-Johansen with its delta-method variance. `outside` is the chance, at each distinct time, of being free
    of an event that is not among `exits`."""
    times, at_risk, (hazard, any_hazard) = _hazards(end, own, exits)
    free = np.r_[1, np.cumprod(1 - any_hazard)[:-1]] * outside
    so_far, incidence = np.cumsum(free * hazard), _total(times, free * hazard, at)
    greenwood = any_hazard / np.maximum(at_risk * (1 - any_hazard), 1)
    cross = free * hazard / at_risk
    square, linear, constant = (
        _total(times, steps, at)
        for steps in (
            greenwood,
            so_far * greenwood + cross,
            so_far**2 * greenwood + 2 * so_far * cross + free * (1 - hazard) * cross,
        )
    )
    return incidence, incidence**2 * square - 2 * incidence * linear + constant


def _aalen_johansen(cohort: Cohort, at: Floats) -> Iterator[Curve]:
    cause, end = cohort.outcomes["cause"].to_numpy(), cohort.outcomes["end"].to_numpy()
    for name in cohort.causes:
        yield name, *_exact(end, cause == name, cause != NO_EVENT, at)


def _between_biopsies(cohort: Cohort, at: Floats) -> Iterator[Curve]:
    """An exit says nothing of the time since the last negative biopsy, so it counts only if no event came first."""
    cause, left, right, end = (cohort.outcomes[name].to_numpy() for name in ("cause", "left", "right", "end"))
    found = np.isin(cause, list(cohort.question.biopsy_events))
    exits = ~found & (cause != NO_EVENT)
    onset = turnbull(left, np.where(found, right, np.inf))
    times, at_risk, (exit_hazard,) = _hazards(end, exits)
    staying = np.cumprod(1 - exit_hazard)
    greenwood = exit_hazard / np.maximum(at_risk * (1 - exit_hazard), 1)
    # Both estimates are combined on a fine grid, so that the cost does not grow with the cohort.
    grid = np.unique(np.r_[np.linspace(0, end.max(), MOST_TIMES), np.clip(at, 0, end.max())])
    index, reached = np.searchsorted(grid, np.clip(at, 0, end.max())), onset.reached(grid)
    area = np.interp(grid, np.r_[0, times], np.r_[0, np.cumsum(np.r_[1, staying[:-1]] * np.diff(times, prepend=0))])
    stays = np.r_[1, np.clip(np.diff(area) / np.diff(grid), 0, 1)]
    by_mass = np.cumsum(np.diff(reached, axis=0, prepend=0) * stays[:, None], axis=0)
    for name in cohort.causes:
        if name in cohort.question.biopsy_events:
            weights = by_mass * onset.shares(cause == name, found)
            curve = weights @ onset.mass
            later = np.maximum(curve[index, None] - curve, 0)
            from_exits = later**2 @ np.diff(_total(times, greenwood, grid), prepend=0)
            yield name, curve[index], onset.variance(weights[index]) + from_exits
        else:
            incidence, variance = _exact(
                end, cause == name, exits, at, 1 - np.interp(times, grid, reached @ onset.mass)
            )
            steps = np.diff(_exact(end, cause == name, exits, grid)[0], prepend=0)
            yield name, incidence, variance + onset.variance(np.cumsum(reached * steps[:, None], axis=0)[index])
