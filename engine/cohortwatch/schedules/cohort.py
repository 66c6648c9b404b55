"""Policies across a real cohort: what each would have cost, the default settings, and everyone's next biopsy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortwatch.base import Frozen, checked, per_year
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.models.contract import Fit, GivesCurves
from cohortwatch.models.reach import events_reach
from cohortwatch.numerics.arrays import Floats
from cohortwatch.schedules.conditional_survival import NEGLIGIBLE
from cohortwatch.schedules.policies import LONGEST_GAP_YEARS, Best, DecisionState, Follow, Planning, Policy
from cohortwatch.schedules.protocols import STAND_IN, TINY, SurveillanceProtocol, biopsies_due
from cohortwatch.schedules.replay import Visit, decision_times, replay, visits_of

FEWEST_EVENTS = 10
MOST_REPLAYED = 1500
FEWEST_REPLAYED = 20
# A man whom the model gives under this chance of having got so far does not stand for ever more men like him.
LEAST_CHANCE = 0.02
HALVINGS = 10


class Expected(Frozen):
    """From entry to the horizon: mean biopsies a person, and mean delay among those who progress."""

    biopsies: float
    delay: float


@dataclass(frozen=True, eq=False)
class PolicyEvaluation:
    """A cohort's own marker histories, ready to be put through any policy.

    Those still followed at a visit stand for everyone who would be: each is weighted by one over the model's chance
    of his having stayed free up to his last negative biopsy, and the weights are scaled to the share left free by then.
    """

    visits: list[Visit]
    people: int
    horizon: float

    @classmethod
    def of(cls, fit: GivesCurves, cohort: Cohort, planning: Planning) -> "PolicyEvaluation":
        if len(cohort) > MOST_REPLAYED:
            cohort = cohort.take(np.sort(np.random.default_rng(0).permutation(len(cohort))[:MOST_REPLAYED]))
        end = cohort.outcomes["end"].to_numpy()
        # Past the point where only a few are still followed, those few are carried forward as last seen.
        thin = np.sort(end)[-min(FEWEST_REPLAYED, len(end))] - TINY
        seen = end > np.minimum(decision_times(planning), thin)[:, None]
        seen[0] = True
        return cls(visits_of(fit, cohort, planning, seen), len(cohort), planning.horizon)

    def expected(self, policy: Policy, planning: Planning) -> Expected:
        biopsies = delay = 0.0
        steps = zip(
            self.visits, self._ends, self._weights, replay(policy, planning, self.visits, self.people), strict=True
        )
        for visit, end, weights, (before, now) in steps:
            times = np.column_stack([before, np.full((len(before), 2), [visit.time, end])])
            survival, area = visit.curves.at(times)
            undetected = np.where(now, survival[:, 1], survival[:, 0])
            biopsies += float(weights @ (now * survival[:, 0]))
            delay += float(weights @ (undetected * (end - visit.time) - (area[:, 2] - area[:, 1])))
        biopsies += float(weights @ undetected)
        risk = max(1 - float(weights @ survival[:, 2]), NEGLIGIBLE)
        return Expected(biopsies=biopsies, delay=delay / risk)

    def matched(self, planning: Planning) -> Planning:
        """With the lowest trade-off at which the personalised policy's delay is no longer than the protocol's."""
        target = self.expected(Follow(protocol=planning.protocol), planning).delay
        low, high = planning.trade_offs
        for _ in range(HALVINGS):
            middle = np.sqrt(low * high)
            if self.expected(Best(), planning.model_copy(update={"trade_off": middle})).delay <= target + TINY:
                high = middle
            else:
                low = middle
        return planning.model_copy(update={"trade_off": float(np.ceil(high * 10) / 10)})

    @property
    def _ends(self) -> list[float]:
        return [visit.time for visit in self.visits[1:]] + [self.horizon]

    @cached_property
    def _weights(self) -> list[Floats]:
        share_surviving, found = 1.0, []
        for visit, end in zip(self.visits, self._ends, strict=True):
            known = np.minimum(visit.history.free_until, visit.time)
            survival, _ = visit.curves.at(np.column_stack([known, np.full((len(known), 2), [visit.time, end])]))
            weights = 1 / np.maximum(survival[:, 0], LEAST_CHANCE)
            found.append(weights * share_surviving / max(float(weights @ survival[:, 1]), NEGLIGIBLE))
            share_surviving = float(found[-1] @ survival[:, 2])
        return found


def default_horizon(fit: Fit, cohort: Cohort, protocol: SurveillanceProtocol) -> float:
    """The last multiple of half the minimum gap after which at least ten events were found."""
    step = protocol.minimum_gap / 2
    horizon = np.floor(events_reach(fit, cohort, FEWEST_EVENTS) / step + TINY / 10) * step
    if horizon <= protocol.minimum_gap:
        raise SpecError(
            f"Schedules need at least {FEWEST_EVENTS} events found after the first biopsies, and this model's cohort "
            "has fewer. Follow the protocol, or use a published model, until there are more."
        )
    return float(horizon)


def unmatched(protocol: SurveillanceProtocol, horizon: float) -> Planning:
    """The default gaps, with a trade-off that is yet to be matched to a cohort."""
    if not protocol.has_biopsies:
        raise SpecError(f"The protocol '{protocol.name}' has no biopsies to compare with. Add them on the Review page.")
    year, gap = per_year(protocol.time_unit), protocol.minimum_gap
    settings = {"horizon": horizon, "minimum_gap": gap, "longest_gap": max(LONGEST_GAP_YEARS * year, gap)}
    return checked(Planning, settings | {"protocol": protocol, "trade_off": year / gap}, "The schedules")


def default_planning(
    fit: Fit, cohort: Cohort, protocol: SurveillanceProtocol, horizon: float | None = None
) -> Planning:
    """The settings for a model and the cohort that it was fitted to, from those two alone."""
    if not isinstance(fit, GivesCurves):
        raise SpecError("This model gives no risk over time to plan biopsies from. Choose a joint model.")
    protocol = protocol.in_unit(cohort.about.time_unit)
    planning = unmatched(protocol, horizon or default_horizon(fit, cohort, protocol))
    return PolicyEvaluation.of(fit, cohort, planning).matched(planning)


def compared_with(protocol: SurveillanceProtocol | None) -> SurveillanceProtocol:
    """The protocol that a cohort's schedules are matched to."""
    return protocol if protocol and protocol.has_biopsies else STAND_IN


def next_biopsies(fit: GivesCurves, history: History, planning: Planning, policy: Policy | None = None) -> pd.DataFrame:
    """A line for each row of `history`, under `policy` (default the personalised one).

    `id`, `as_of`, `last`; `due`, the next biopsy, and its `basis`: "risk"; "horizon" if it is only the biopsy that
    closes every plan; "protocol" for those whom the horizon leaves no choice. Then `protocol_due` and, NaN for those,
    `risk_today` (that a biopsy now is positive), `biopsies`, `biopsies_if_progresses` and `delay`.
    """
    (table,) = next_under_each(fit, history, planning, [policy or Best()]).values()
    return table


def next_under_each(
    fit: GivesCurves, history: History, planning: Planning, policies: Sequence[Policy]
) -> dict[str, pd.DataFrame]:
    """The table of `next_biopsies` for each policy, by its title."""
    within = planning.has_room_for_biopsy(history)
    state = DecisionState.of(fit, history.take(within), planning) if within.any() else None
    tables = {}
    for policy in policies:
        protocol = policy.protocol if isinstance(policy, Follow) else planning.protocol
        protocol_due = biopsies_due(protocol.in_unit(planning.protocol.time_unit), history)["due"]
        table = history.rows.assign(last=history.free_until)
        table = table.assign(due=np.maximum(protocol_due, table["as_of"]), basis="protocol", protocol_due=protocol_due)
        table[["risk_today", "biopsies", "biopsies_if_progresses", "delay"]] = np.nan
        for name, values in (_planned(policy, state) if state else {}).items():
            table.loc[within, name] = values
        tables[policy.title] = table
    return tables


def _planned(policy: Policy, state: DecisionState) -> dict[str, NDArray]:
    plans, planning = policy.plan(state), state.planning
    columns = {"risk_today": 1 - state.conditional.survival[0], **vars(plans.burden)}
    if isinstance(policy, Follow):
        return columns
    closing = (plans.next >= planning.horizon - TINY) & (plans.next - state.last < planning.longest_gap - TINY)
    return columns | {"due": plans.next, "basis": np.where(closing, "horizon", "risk")}
