"""Cumulative incidence without a model: Aalen-Johansen, and Turnbull where events lie between biopsies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.observation import PERFECT
from cohortwatch.cohort.time_scale import refuse_ages_as_times
from cohortwatch.errors import DataError, SpecError
from cohortwatch.models.scans import with_scans
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.binned_onset import BinnedOnset
from cohortwatch.numerics.survival import (
    TIED,
    LifeTable,
    aalen_johansen,
    cloglog_band,
    life_table,
    running,
    sum_until,
    tie,
)
from cohortwatch.numerics.turnbull import Turnbull

MOST_TIMES = 300

# An outcome's name, with its incidence and the variance of that at each time.
Curve = tuple[str, Floats, Floats]


def cumulative_incidence(cohort: Cohort, times: ArrayLike | None = None, start: float | None = None) -> pd.DataFrame:
    """`outcome`, `time`, `incidence`, `lower`, `upper` and `at_risk`, the number under follow-up at that time.

    With one cause it is one minus Kaplan-Meier. By default `times` run to the last follow-up, through every event if
    there are few. Past the last follow-up the incidence is unknown.

    With an `origin`, times are on its scale, such as ages, and each person is at risk only from entry. The incidence
    is that of someone free of every event just before `start`, by default the earliest entry.
    """
    cohort.require_times("Cumulative incidence")
    refuse_ages_as_times(cohort)
    if cohort.observation.interval_censored and (cohort.question.origin or start is not None):
        raise SpecError(
            "Where biopsies find the event, the incidence without a model runs only from entry. Remove `origin` and "
            "`start`, or take the risks from a Cox or joint model, which allow for both."
        )
    cause = cohort.outcomes["cause"].to_numpy()
    entry, end = at_risk_between(cohort)
    if start is not None and not 0 <= start < end.max():
        raise SpecError(f"`start` is {start:g}, but follow-up runs from 0 to {end.max():g}. Choose a time within it.")
    first = start if start is not None else min(end.min(), 0) if entry is None else entry.min()
    counted = (cause != NO_EVENT) & (end >= first) & (True if entry is None else entry < end)
    if times is None:
        times = np.unique(np.r_[first, end[counted], end.max()])
        if cohort.observation.interval_censored or len(times) > MOST_TIMES:
            times = np.linspace(first, end.max(), MOST_TIMES)
    at = np.atleast_1d(np.asarray(times, dtype=float))
    at_risk = len(end) - np.searchsorted(np.sort(end), at * (1 - TIED))
    if entry is not None:
        at_risk -= len(end) - np.searchsorted(np.sort(entry), at * (1 - TIED))
    unknown = at > end.max() * (1 + TIED)
    if cohort.observation.interval_censored:
        curves = _between_biopsies(with_scans(cohort), at)
    else:
        exits = life_table(end, counted, entry)
        if entry is not None:
            _check_overlap(exits, entry)
        if entry is not None or start is not None:
            unknown |= at < first
        curves = {
            name: _with_band(*aalen_johansen(exits, end[counted & (cause == name)], at * (1 + TIED)))
            for name in cohort.causes
        }
    frames = []
    for name in cohort.causes:
        incidence, lower, upper = np.where(unknown, np.nan, curves[name])
        curve = {"incidence": incidence, "lower": lower, "upper": upper}
        frames.append(pd.DataFrame({"outcome": name, "time": at, **curve, "at_risk": at_risk}))
    return pd.concat(frames, ignore_index=True)


def at_risk_between(cohort: Cohort) -> tuple[Floats | None, Floats]:
    """Each person's entry, None without an `origin`, and end of follow-up, on the hazard's clock."""
    end = cohort.outcomes["end"].to_numpy(float)
    if not cohort.question.origin:
        return None, end
    both = tie(np.r_[cohort.origins, cohort.origins + end])
    return both[: len(end)], both[len(end) :]


def _check_overlap(exits: LifeTable, entry: Floats) -> None:
    emptied = exits.times[(exits.events == exits.at_risk) & (exits.times < entry.max())]
    if len(emptied) and emptied[0] <= np.quantile(entry, 0.9):
        raise DataError(
            f"All who were at risk at {emptied[0]:g} had an event then, before most others entered, so the curve would "
            f"end there. Give a later `start`, such as {np.ceil(np.quantile(entry[entry >= emptied[0]], 0.05)):g}."
        )


def _with_band(incidence: Floats, variance: Floats) -> Floats:
    incidence = np.clip(incidence, 0, 1)
    return np.array([incidence, *cloglog_band(incidence, variance)])


def _between_biopsies(cohort: Cohort, at: Floats) -> dict[str, Floats]:
    """By cause, the incidence and its limits. The data do not say where in one of Turnbull's intervals its events lie,
    so there the band runs from the lower limit at its start to the upper limit at its end.

    The doubt about the sensitivity adds to the variance the square of what one SD of it moves the curve.
    """
    prior = cohort.observation.sensitivity or PERFECT
    onset, *others = (
        cohort.onset_distribution(min(one, 1)) for one in dict.fromkeys((prior.mean, prior.mean + prior.sd))
    )
    earliest, latest = onset.unplaced(at) if isinstance(onset, Turnbull) else (at, at)
    times = np.r_[at, earliest, latest]
    curves = {name: rest for name, *rest in _interval_censored(cohort, times, onset)}
    for name, moved, _ in _interval_censored(cohort, times, others[0]) if others else ():
        curves[name][1] = curves[name][1] + (moved - curves[name][0]) ** 2
    bands = {name: _with_band(*curve).reshape(3, 3, -1) for name, curve in curves.items()}
    for name in cohort.question.biopsy_events:
        _, lower, upper = bands[name]
        lower[0], upper[0] = lower.min(axis=0), np.where(np.isinf(latest), 1, upper.max(axis=0))
    return {name: band[:, 0] for name, band in bands.items()}


def _interval_censored(cohort: Cohort, at: Floats, onset: Turnbull | BinnedOnset) -> Iterator[Curve]:
    """An exit says nothing of the time since the last negative biopsy, so it counts only if no event came first."""
    cause, end = (cohort.outcomes[name].to_numpy() for name in ("cause", "end"))
    found = np.isin(cause, list(cohort.question.biopsy_events))
    exits = life_table(end, ~found & (cause != NO_EVENT))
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
