"""What is known of people when a schedule is decided, and the schedules with their expected burden."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from cohortwatch.cohort.history import History
from cohortwatch.models.contract import GivesCurves, ReadsScans
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.schedules.conditional_survival import Burden, ConditionalSurvival, Curves, biopsied_after_onset, burden
from cohortwatch.schedules.planning import Planning
from cohortwatch.schedules.protocols import (
    TINY,
    ImagingRule,
    value_due,
)


@dataclass(frozen=True)
class DecisionState:
    """People at their `as_of`, each with a negative biopsy at `last`. Without `fit`, no scan is foreseen."""

    planning: Planning
    history: History
    curves: Curves
    last: Floats
    fit: GivesCurves | None = None

    @classmethod
    def of(cls, fit: GivesCurves, history: History, planning: Planning) -> "DecisionState":
        return cls(planning, history, Curves.of(fit, history, planning.visits), history.free_until, fit)

    @property
    def now(self) -> Floats:
        return self.history.rows["as_of"].to_numpy()

    @cached_property
    def conditional(self) -> ConditionalSurvival:
        """Today, the coming visits and the horizon. Visits move with a biopsy that was early or late, or else one
        done a week after its visit would rule out the visit a minimum gap later."""
        visits, horizon = self.planning.visits, self.planning.horizon
        late = self.last - visits[np.searchsorted((visits[1:] + visits[:-1]) / 2, self.last)]
        times = np.clip(visits[:-1] + late[:, None], self.now[:, None], horizon)
        coming = times[:, (times > self.now[:, None] + TINY).any(axis=0)]
        return self.at(np.column_stack([self.now, coming, np.full(len(late), horizon)]))

    def at(self, times: Floats) -> ConditionalSurvival:
        return self.curves.conditional(self.last, times, self.planning.sensitivity)

    def coming_scans(self, rule: ImagingRule) -> Floats:
        """(rows, n) ordered times of the scans still to come, an overdue one today. The horizon stands for no scan."""
        horizon, due = self.planning.horizon, value_due(rule.marker, rule.scans, self.history)["due"].to_numpy()
        listed, first = rule.scans.until(horizon), np.clip(due, self.now, horizon)
        return np.sort(np.column_stack([first, np.where(listed > first[:, None] + TINY, listed, horizon)]), axis=1)

    def suspicious_chances(self, rule: ImagingRule) -> Floats:
        """(2, rows): that a scan is suspicious if he has not progressed and if he has, given his scans so far."""
        groups = cast(ReadsScans, self.fit).imaging_of(rule.marker).scores
        shares = [np.mean(np.array(group) >= rule.suspicious) for group in groups]
        return (self._score_chances @ shares).T

    @cached_property
    def _score_chances(self) -> Floats:
        assert self.planning.imaging is not None
        return cast(ReadsScans, self.fit).score_chances(self.history, self.planning.imaging.marker)


@dataclass(frozen=True)
class Plans:
    """A schedule for each person. `thresholds` are given where the policy chose one.

    prompted: (2, n, rows), the chance that a scan prompts a biopsy at a time that is not `taken`, if he has not
        progressed and if he has.
    """

    conditional: ConditionalSurvival
    taken: Mask
    thresholds: Floats | None = None
    prompted: Floats | None = None

    @property
    def next(self) -> Floats:
        return np.where(self.taken, self.conditional.times, np.inf).min(axis=0)

    @cached_property
    def burden(self) -> Burden:
        return burden(self.conditional, *self._chances)

    @property
    def _chances(self) -> Floats:
        return np.where(self.taken, 1.0, np.zeros((2, 1, 1)) if self.prompted is None else self.prompted)

    def scans(self, times: Floats) -> Floats:
        """How many of the scans at (rows, k) `times` he can expect before the horizon. They stop once he is found."""
        conditional = self.conditional
        finds = conditional.sensitivity * np.array(list(biopsied_after_onset(conditional, self._chances[1])))
        found = (finds[:, :, None] * (conditional.times[:, :, None] < times - TINY)).sum(axis=0)
        return ((1 - found) * (times < conditional.times[-1, :, None] - TINY)).sum(axis=1)

    def times(self, row: int) -> Floats:
        return self.conditional.times[self.taken[:, row], row]
