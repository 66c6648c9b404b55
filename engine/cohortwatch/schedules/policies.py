"""Biopsy policies: each turns what is known of people now into their schedules up to the horizon."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cohortwatch.base import Frozen, per_year
from cohortwatch.cohort.history import History
from cohortwatch.models.contract import GivesCurves
from cohortwatch.models.spec import Duration
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.schedules import search
from cohortwatch.schedules.conditional_survival import Burden, ConditionalSurvival, Curves, burden
from cohortwatch.schedules.protocols import ANNUAL, TINY, SurveillanceProtocol, distinct, doubling

LONGEST_GAP_YEARS = 3
MOST_VISITS = 120
MOST_GAPS = 200
# The trade-offs searched, in biopsies for a delay as long as the minimum gap.
TRADE_OFFS = (0.5, 200.0)


class Planning(Frozen):
    """What all schedules share. Times are in the unit of `protocol`, whose visits are when a biopsy can be done."""

    protocol: SurveillanceProtocol
    horizon: Duration
    minimum_gap: Duration
    longest_gap: Duration
    trade_off: float = Field(gt=0, le=1e6, description="The number of biopsies that a year's delay is as bad as")

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.minimum_gap > min(self.longest_gap, self.horizon):
            raise ValueError("the minimum gap is longer than the longest gap or the horizon; shorten it")
        if self.horizon > MOST_GAPS * min(self.minimum_gap, self.protocol.minimum_gap or np.inf):
            raise ValueError(f"the horizon is over {MOST_GAPS} minimum gaps; shorten it, or lengthen the gap")
        return self

    @property
    def year(self) -> float:
        return per_year(self.protocol.time_unit)

    @property
    def trade_offs(self) -> Floats:
        return np.array(TRADE_OFFS) * self.year / self.minimum_gap

    @property
    def visits(self) -> Floats:
        """From entry to the horizon. Where the protocol's visits are far apart or very many, even steps."""
        times = distinct(np.append(self.protocol.visit_times(self.horizon), self.horizon))
        if len(times) <= MOST_VISITS and np.diff(times).max() <= self.minimum_gap + TINY:
            return times
        step = max(self.minimum_gap / 2, self.horizon / MOST_VISITS)
        return distinct(np.append(np.arange(0, self.horizon, step), self.horizon))

    def has_room_for_biopsy(self, history: History) -> Mask:
        """Who has room for a biopsy before the closing one, and so a schedule that depends on his risk."""
        earliest = np.maximum(history.as_of, history.free_until + self.minimum_gap)
        return earliest <= self.horizon - self.minimum_gap + TINY


@dataclass(frozen=True)
class DecisionState:
    """People at their `as_of`, each with a negative biopsy at `last`."""

    planning: Planning
    history: History
    curves: Curves
    last: Floats

    @classmethod
    def of(cls, fit: GivesCurves, history: History, planning: Planning) -> "DecisionState":
        curves = Curves.of(fit, history, planning.horizon)
        return cls(planning, history, curves, curves.start)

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
        return self.curves.conditional(self.last, np.column_stack([self.now, coming, np.full(len(late), horizon)]))


@dataclass(frozen=True)
class Plans:
    """A schedule for each person. `thresholds` are given where the policy chose one."""

    conditional: ConditionalSurvival
    taken: Mask
    thresholds: Floats | None = None

    @property
    def next(self) -> Floats:
        return np.where(self.taken, self.conditional.times, np.inf).min(axis=0)

    @cached_property
    def burden(self) -> Burden:
        return burden(self.conditional, self.taken)

    def times(self, row: int) -> Floats:
        return self.conditional.times[self.taken[:, row], row]


class Best(Frozen):
    """The best of all schedules at the trade-off, within the minimum and the longest gap."""

    kind: Literal["best"] = "best"

    @property
    def title(self) -> str:
        return "Personalised"

    def plan(self, state: DecisionState) -> Plans:
        return _best(state, state.planning.trade_off)


class Threshold(Frozen):
    """A biopsy whenever the risk since the last one reaches `risk`."""

    kind: Literal["threshold"] = "threshold"
    risk: float = Field(default=0.1, ge=0, le=1)

    @property
    def title(self) -> str:
        return f"Risk threshold {self.risk * 100:g}%"

    def plan(self, state: DecisionState) -> Plans:
        taken = search.by_threshold(state.conditional, state.planning.minimum_gap, np.array([self.risk]))
        return Plans(state.conditional, taken[:, 0])


class NearestIdeal(Frozen):
    """The threshold that, should he progress, comes nearest to one biopsy and no years of delay."""

    kind: Literal["ideal"] = "ideal"

    @property
    def title(self) -> str:
        return "Automatic threshold (κ*)"

    def plan(self, state: DecisionState) -> Plans:
        def distance(cost: Burden) -> Floats:
            return (cost.biopsies_if_progresses - 1) ** 2 + (cost.delay / state.planning.year) ** 2

        return Plans(state.conditional, *search.best_threshold(state.conditional, state.planning.minimum_gap, distance))


class CappedDelay(Frozen):
    """The threshold with the fewest biopsies that keeps the delay within the cap; failing that, the least delay."""

    kind: Literal["capped"] = "capped"
    years: Duration = 0.75

    @property
    def title(self) -> str:
        return f"Delay within {round(self.years * 12, 1):g} months"

    def plan(self, state: DecisionState) -> Plans:
        def loss(cost: Burden) -> Floats:
            excess = np.maximum(cost.delay / state.planning.year - self.years, 0)
            return cost.biopsies_if_progresses + search.PENALTY * excess

        return Plans(state.conditional, *search.best_threshold(state.conditional, state.planning.minimum_gap, loss))


class Follow(Frozen):
    """A protocol, supposing that the doubling time stays on its present side of the rule."""

    kind: Literal["protocol"] = "protocol"
    protocol: SurveillanceProtocol

    @property
    def title(self) -> str:
        return f"{self.protocol.name} protocol"

    def plan(self, state: DecisionState) -> Plans:
        protocol, horizon = self.protocol.in_unit(state.planning.protocol.time_unit), state.planning.horizon
        _, rising_since = doubling(protocol.doubling, state.history)
        # The next biopsy is the protocol's own; a later one gives way to the closing biopsy if too near it.
        times = [np.clip(protocol.biopsy_after(state.last, rising_since), state.now, horizon)]
        while (times[-1] < horizon).any():
            due = protocol.biopsy_after(times[-1], rising_since)
            times.append(np.where(due > horizon - protocol.minimum_gap + TINY, horizon, due))
        return given(state, np.minimum(np.column_stack(times), horizon))


Policy = Best | Threshold | NearestIdeal | CappedDelay | Follow


def uses_risk(policy: Policy) -> bool:
    return not isinstance(policy, Follow)


def given(state: DecisionState, times: Floats) -> Plans:
    """The schedules with these (rows, n) times, which end at the horizon. A repeated time is one biopsy."""
    conditional = state.curves.conditional(state.last, times)
    return Plans(conditional, np.diff(conditional.times, axis=0, prepend=-np.inf) > TINY)


def all_policies(protocol: SurveillanceProtocol, threshold: float = 0.1, cap_years: float = 0.75) -> list[Policy]:
    """The default first, then the cohort's protocol, then the others that they are compared with."""
    annual = [] if protocol.name == ANNUAL.name else [Follow(protocol=ANNUAL)]
    own = Follow(protocol=protocol)
    return [Best(), own, *annual, Threshold(risk=threshold), NearestIdeal(), CappedDelay(years=cap_years)]


def frontier(state: DecisionState, count: int = 80) -> Plans:
    """For the one person of `state`, the best schedule at each of `count` trade-offs, fewest biopsies first."""
    copies = np.zeros(count, dtype=int)
    rows = state.history.take(copies)
    many = replace(state, history=rows, curves=state.curves.take(copies), last=state.last[copies])
    low, high = state.planning.trade_offs
    return _best(many, np.geomspace(low, 10 * high, count))


def _best(state: DecisionState, trade_off: float | Floats) -> Plans:
    planning, conditional = state.planning, state.conditional
    return Plans(
        conditional,
        search.best_of_all(conditional, planning.minimum_gap, planning.longest_gap, trade_off / planning.year),
    )
