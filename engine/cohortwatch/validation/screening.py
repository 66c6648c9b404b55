"""Screening with a risk that is updated at each visit: the first risk at or above a cutoff raises the alarm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from cohortwatch.analysis.plan import Plan
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.errors import SpecError, listing
from cohortwatch.models.resampling import NEVER_HELD_OUT
from cohortwatch.models.spec import ModelSpec
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.validation import metrics
from cohortwatch.validation.folds import blocks_of
from cohortwatch.validation.ipcw import known_status

USUAL_SPECIFICITY = 0.8


@dataclass(frozen=True)
class Rule:
    """How the cutoff is set: `value` itself; to hold the specificity `value`; or nearest the ROC curve's corner.

    "corner in sample" chooses on the very people who are then judged, which flatters the rule.
    """

    kind: Literal["cutoff", "specificity", "corner", "corner in sample"] = "cutoff"
    value: float = 0.5

    @property
    def name(self) -> str:
        return self.kind if self.kind.startswith("corner") else f"{self.kind} {self.value:g}"

    def choose(self, highest: Floats, case: Mask) -> float:
        """The cutoff that people with these highest risks would set."""
        if self.kind == "cutoff":
            return self.value
        return holding(highest[~case], self.value) if self.kind == "specificity" else nearest_corner(highest, case)

    @classmethod
    def of(cls, spec: ModelSpec, plan: Plan) -> "Rule":
        """A risk over a short horizon seldom reaches one half, so by default such a model holds a specificity."""
        if plan.cutoff and plan.specificity:
            raise SpecError("The alarm takes a `cutoff` or a `specificity` to hold, not both. Remove one.")
        if plan.cutoff or (spec.by_class and not plan.specificity):
            return cls("cutoff", plan.cutoff or 0.5)
        return cls("specificity", plan.specificity or USUAL_SPECIFICITY)


@dataclass(frozen=True)
class CaseDefinition:
    """A case is someone with one of `events`, by `horizon` if there is one. Their risks add up to the alarm's."""

    events: tuple[str, ...]
    horizon: float | None = None

    @property
    def name(self) -> str:
        return " or ".join(sorted(self.events))

    @classmethod
    def of(cls, spec: ModelSpec, cohort: Cohort, events: Sequence[str] = ()) -> "CaseDefinition":
        """A screening model's events are all kinds of the disease, except any exits from surveillance by biopsy."""
        if unknown := [name for name in events if name not in cohort.causes]:
            raise SpecError(f"`alarm_for` names {listing(unknown)}. Choose among {listing(cohort.causes, 20)}.")
        kinds = tuple(cohort.question.biopsy_events) or cohort.causes
        usual = kinds if spec.screens else (cohort.event,)
        chosen = tuple(name for name in cohort.causes if name in events)
        return cls(chosen or usual, spec.target(cohort.question).horizon)


@dataclass(frozen=True, eq=False)
class Screening:
    """One model's risks at the visits of some people. A case's visits count only before the day of diagnosis.

    By person: `ids`; `actual`, 0 or one more than the event's position in `target.events`; `end`, from
    `watched_until` (NaN if unknown); `fold`. By visit, sorted: `person`, `time`, and `risks` (visits, events).
    `training`: by block of folds, the highest risks of the people outside it and which of them are cases.
    """

    target: CaseDefinition
    ids: pd.Index
    actual: Ints
    end: Floats
    fold: Ints
    person: Ints
    time: Floats
    risks: Floats
    training: Mapping[int, tuple[Floats, Mask]]

    @cached_property
    def case(self) -> Mask:
        return self.actual > 0

    @cached_property
    def risk(self) -> Floats:
        return self.risks.sum(axis=1)

    @cached_property
    def highest(self) -> Floats:
        """Someone is ever flagged just when this reaches the cutoff. It is −1 for someone without a visit."""
        highest = np.full(len(self.ids), -1.0)
        np.maximum.at(highest, self.person, self.risk)
        return highest

    @cached_property
    def first_visit(self) -> Floats:
        return pd.Series(self.time).groupby(self.person).min().reindex(range(len(self.ids))).to_numpy()

    def cutoffs(self, rule: Rule) -> Floats:
        """Each person's cutoff, learned without him wherever there are training risks."""
        if not (learned := self._learned(rule)):
            return np.full(len(self.ids), self.cutoff(rule))
        return pd.Series(learned).reindex(blocks_of(self.fold), fill_value=np.inf).to_numpy()

    def cutoff(self, rule: Rule) -> float:
        """The cutoff for a new person: the middle one of those learned."""
        if learned := self._learned(rule):
            return sorted(learned.values())[len(learned) // 2]
        return rule.choose(self.highest, self.case)

    def _learned(self, rule: Rule) -> dict[int, float]:
        if rule.kind in ("cutoff", "corner in sample"):
            return {}
        return {block: rule.choose(*people) for block, people in self.training.items()}

    def alarms(self, cutoffs: Floats | float) -> "Alarms":
        cutoffs = np.broadcast_to(cutoffs, self.actual.shape)
        first = first_alarms(self.person, self.risk, cutoffs[self.person])
        who, (time, risk) = self.person[first], np.full((2, len(self.ids)), np.nan)
        last = np.flatnonzero(np.diff(self.person, append=-1))
        risk[self.person[last]] = self.risk[last]
        time[who], risk[who] = self.time[first], self.risk[first]
        called = np.zeros(len(self.ids), dtype=np.intp)
        called[who] = 1 + self.risks[first].argmax(axis=1)
        return Alarms(self, cutoffs, time, risk, called)


@dataclass(frozen=True, eq=False)
class Alarms:
    """By person: the `time` of the first alarm (NaN if none); the `risk` then, or else at the last visit; and the
    class `called`, numbered as `actual`: the likeliest of the events at the alarm."""

    screening: Screening
    cutoffs: Floats
    time: Floats
    risk: Floats
    called: Ints

    @property
    def raised(self) -> Mask:
        return self.called > 0

    @property
    def lead(self) -> Floats:
        """From first alarm to diagnosis; NaN for all but the cases that were caught."""
        return np.where(self.screening.case, self.screening.end - self.time, np.nan)

    def table(self) -> pd.DataFrame:
        own, names = self.screening, np.array([NO_EVENT, *self.screening.target.events], dtype=object)
        columns = {"actual": names[own.actual], "called": names[self.called], "cutoff": self.cutoffs}
        columns |= {"risk": self.risk, "first_alarm": self.time, "end": own.end, "lead_time": self.lead}
        return pd.DataFrame({"id": own.ids, **columns})


def holding(highest: Floats, specificity: float) -> float:
    """The lowest cutoff that a new person like these, who have no event, stays under with at least that chance.

    He is as likely to fall in any of the n + 1 gaps among them. Too few people for the promise give no alarm at all.
    """
    rank = int(np.ceil(round(specificity * (len(highest) + 1), 9)))
    return np.inf if rank > len(highest) else float(np.nextafter(max(np.partition(highest, rank - 1)[rank - 1], 0), 2))


def nearest_corner(highest: Floats, case: Mask) -> float:
    """The cutoff whose sensitivity and specificity are nearest to perfect, midway between two people's risks."""
    if case.all() or not case.any():
        return np.inf
    cutoffs, false, true = metrics.roc(highest, known_status(case))
    best = int(np.where(cutoffs >= 0, np.hypot(false, 1 - true), np.inf).argmin())
    return float((cutoffs[best] + np.append(cutoffs.clip(0), 0)[best + 1]) / 2)


def alarm_risks(risks: pd.DataFrame, events: Sequence[str]) -> tuple[pd.DataFrame, Floats]:
    """From a risk table with one horizon a visit: a line for each visit, and its risks (visits, events)."""
    outcome, risk = risks["outcome"].to_numpy(), risks["risk"].to_numpy(float)
    lines = [np.flatnonzero(outcome == event) for event in events]
    if len(risks) and (absent := [event for event, own in zip(events, lines, strict=True) if not len(own)]):
        raise SpecError(f"The model gives no risk of {listing(absent)}. Raise the alarm for another event.")
    return risks.iloc[lines[0]], np.column_stack([risk[own] for own in lines])


def in_time(case: Mask, time: Floats, end: Floats) -> Mask:
    """Which visits count: an alarm on the day of diagnosis is no warning, and one past `end` may not be false."""
    return ~np.where(case, time >= end, time > end)


def watched_until(cohort: Cohort, target: CaseDefinition) -> Floats:
    """Each person's diagnosis, or else the time up to which an alarm is known to have been false.

    For an event that only a biopsy finds, that is the last negative biopsy; if biopsies miss, the last that would have
    found it, as imputed.
    """
    outcomes, found = cohort.outcomes, list(cohort.question.biopsy_events)
    case, end = cohort.as_diagnosed().classes(target.horizon).isin(target.events), outcomes["end"]
    clear = end.where(outcomes["cause"].isin(found), cohort.onsets.cleared) if set(found) & set(target.events) else end
    return np.where(case, end, np.minimum(clear, target.horizon or np.inf))


def screening_of(
    risks: pd.DataFrame,
    cohort: Cohort,
    target: CaseDefinition,
    people: pd.Series | None = None,
    training: pd.DataFrame | None = None,
) -> Screening:
    """Of `people`, their folds by id, which default to those in the risk table. An unknown class is left out.

    `training` is the table of `training_risks`. Without it, cutoffs are chosen on the people who are judged.
    """
    people = folds_of(risks) if people is None else people
    classes = cohort.as_diagnosed().classes(target.horizon).dropna()
    ids = classes.index[classes.index.isin(people.index)]
    actual = pd.Index(target.events).get_indexer(classes[ids]) + 1
    end = watched_until(cohort, target)[cohort.ids.get_indexer(ids)]
    visits, by_event = alarm_risks(risks, target.events)
    person, time = ids.get_indexer(visits["id"]), visits["as_of"].to_numpy(float)
    kept = np.flatnonzero((person >= 0) & ~np.isnan(by_event).any(axis=1))
    kept = kept[in_time(actual[person[kept]] > 0, time[kept], end[person[kept]])]
    kept = kept[np.lexsort((time[kept], person[kept]))]
    folds, learned = people[ids].to_numpy(), {} if training is None else _by_block(training, target)
    return Screening(target, ids, actual, end, folds, person[kept], time[kept], by_event[kept], learned)


def _by_block(training: pd.DataFrame, target: CaseDefinition) -> dict[int, tuple[Floats, Mask]]:
    own = training[training["alarm_for"] == target.name]
    block, highest, case = own["block"].to_numpy(int), own["highest"].to_numpy(float), own["case"].to_numpy(bool)
    return {int(one): (highest[block == one], case[block == one]) for one in np.unique(block)}


def folds_of(risks: pd.DataFrame) -> pd.Series:
    """The fold of each person in a risk table, by id."""
    people = risks.drop_duplicates("id")
    return pd.Series(np.asarray(people.get("fold", NEVER_HELD_OUT)), index=pd.Index(people["id"]), dtype=int)


def first_alarms(person: Ints, risk: Floats, cutoff: Floats | float) -> Ints:
    """Among visits sorted by person and time, each person's first with a risk at or above the cutoff, if he has one."""
    over = np.flatnonzero(risk >= cutoff)
    return over[np.diff(person[over], prepend=-1) > 0]
