"""Taking people through a policy visit by visit, planning afresh at each with the markers known by then.

A person stays under surveillance only while his biopsies are negative, so the biopsies that a policy would give him
follow from his markers alone. One risk curve from entry for each person and visit therefore serves every policy.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.models.contract import GivesCurves
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.schedules.conditional_survival import Curves
from cohortwatch.schedules.policies import DecisionState, Planning, Policy
from cohortwatch.schedules.protocols import TINY


@dataclass(frozen=True)
class Visit:
    """who: the positions in the cohort of those seen. history: as recorded. curves: from entry."""

    time: float
    who: Ints
    history: History
    curves: Curves


def decision_times(planning: Planning) -> Floats:
    """Entry, and the visits before the horizon at which a biopsy could be due."""
    times = planning.visits[:-1]
    gap = min(planning.minimum_gap, planning.protocol.minimum_gap)
    return times[(times == 0) | (times >= gap - TINY)]


def visits_of(fit: GivesCurves | None, cohort: Cohort, planning: Planning, seen: Mask) -> list[Visit]:
    """`seen` is (decision times, people). Without a fit nobody is at risk, which is all one to a protocol."""
    times = decision_times(planning)
    step, who = np.nonzero(seen)
    history = cohort.history(times[step] + TINY / 2, cohort.ids[who]).at(times[step])
    if fit is None:
        curves = Curves(np.array([0, planning.horizon]), np.zeros(len(history)), np.ones((len(history), 2)))
    else:
        curves = Curves.of(fit, history.with_biopsies([], []), planning.horizon)
    return [
        Visit(time, who[step == n], history.take(step == n), curves.take(step == n)) for n, time in enumerate(times)
    ]


def replay(policy: Policy, planning: Planning, visits: list[Visit], people: int) -> Iterator[tuple[Floats, Mask]]:
    """At each visit, for those seen: the last biopsy before it, and whether the policy has one now."""
    last = np.zeros(people)
    for visit in visits:
        before = last[visit.who]
        now = np.zeros(len(before), dtype=bool)
        if len(before):
            now = policy.plan(DecisionState(planning, visit.history, visit.curves, before)).next <= visit.time + TINY
        last[visit.who[now]] = visit.time
        yield before, now


def biopsies_under(policy: Policy, planning: Planning, visits: list[Visit], people: int) -> Mask:
    """(visits, people): the biopsies that each person has before the horizon, for as long as they are negative."""
    taken = np.zeros((len(visits), people), dtype=bool)
    for row, visit, (_, now) in zip(taken, visits, replay(policy, planning, visits, people), strict=True):
        row[visit.who] = now
    return taken
