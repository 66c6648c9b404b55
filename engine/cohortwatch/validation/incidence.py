"""Cumulative incidence without a model: Aalen-Johansen, and Turnbull where events lie between biopsies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.survival import aalen_johansen, cloglog_band, life_table, running, sum_until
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
        if cohort.observation.interval_censored or len(times) > MOST_TIMES:
            times = np.linspace(min(end.min(), 0), end.max(), MOST_TIMES)
    at = np.atleast_1d(np.asarray(times, dtype=float))
    at_risk = len(end) - np.searchsorted(np.sort(end), at)
    curves = {
        name: rest
        for name, *rest in (_interval_censored if cohort.observation.interval_censored else _exactly_dated)(cohort, at)
    }
    frames = []
    for name in cohort.causes:
        incidence, variance = (np.where(at_risk > 0, values, np.nan) for values in curves[name])
        incidence = np.clip(incidence, 0, 1)
        lower, upper = cloglog_band(incidence, variance)
        curve = {"incidence": incidence, "lower": lower, "upper": upper}
        frames.append(pd.DataFrame({"outcome": name, "time": at, **curve, "at_risk": at_risk}))
    return pd.concat(frames, ignore_index=True)


def _exactly_dated(cohort: Cohort, at: Floats) -> Iterator[Curve]:
    cause, end = cohort.outcomes["cause"].to_numpy(), cohort.origins + cohort.outcomes["end"].to_numpy()
    exits = life_table(end, cause != NO_EVENT, cohort.clock.entry_times(cohort.covariates))
    for name in cohort.causes:
        yield name, *aalen_johansen(exits, end[cause == name], at)


def _interval_censored(cohort: Cohort, at: Floats) -> Iterator[Curve]:
    """An exit says nothing of the time since the last negative biopsy, so it counts only if no event came first."""
    cause, left, right, end = (cohort.outcomes[name].to_numpy() for name in ("cause", "left", "right", "end"))
    found = np.isin(cause, list(cohort.question.biopsy_events))
    exits = life_table(end, ~found & (cause != NO_EVENT))
    onset = turnbull(left, np.where(found, right, np.inf))
    times = np.unique(np.r_[exits.times, end.max()])
    # Both estimates are combined on a fine grid, so that the cost does not grow with the cohort.
    grid = np.unique(np.r_[np.linspace(0, end.max(), MOST_TIMES), np.clip(at, 0, end.max())])
    index, reached = np.searchsorted(grid, np.clip(at, 0, end.max())), onset.reached(grid)
    staying = exits.kaplan_meier(times, just_before=True)
    area = np.interp(grid, np.r_[0, times], running(staying * np.diff(times, prepend=0)))
    stays = np.r_[1, np.clip(np.diff(area) / np.diff(grid), 0, 1)]
    by_mass = np.cumsum(np.diff(reached, axis=0, prepend=0) * stays[:, None], axis=0)
    for name in cohort.causes:
        if name in cohort.question.biopsy_events:
            weights = by_mass * onset.shares(cause == name, found)
            curve = weights @ onset.mass
            later = np.maximum(curve[index, None] - curve, 0)
            from_exits = later**2 @ np.diff(sum_until(exits.times, exits.greenwood, grid), prepend=0)
            yield name, curve[index], onset.variance(weights[index]) + from_exits
        else:
            undiagnosed = 1 - np.interp(exits.times, grid, reached @ onset.mass)
            incidence, variance = aalen_johansen(exits, end[cause == name], at, undiagnosed)
            steps = np.diff(aalen_johansen(exits, end[cause == name], grid)[0], prepend=0)
            yield name, incidence, variance + onset.variance(np.cumsum(reached * steps[:, None], axis=0)[index])
