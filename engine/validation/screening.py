"""Screening with a risk that is updated at each visit: the first risk at or above a cutoff raises the alarm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from engine.analysis.model import ClassSpec, ModelSpec
from engine.analysis.plan import Plan
from engine.cohort.cohort import NO_EVENT, Cohort
from engine.errors import SpecError, listing
from engine.numerics.arrays import Floats, Ints, Mask
from engine.validation import measures
from engine.validation.folds import NEVER_HELD_OUT
from engine.validation.truth import known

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

    @classmethod
    def of(cls, spec: ModelSpec, plan: Plan) -> "Rule":
        """A risk over a short horizon seldom reaches one half, so by default such a model holds a specificity."""
        if plan.cutoff and plan.specificity:
            raise SpecError("The alarm takes a `cutoff` or a `specificity` to hold, not both. Remove one.")
        if plan.cutoff or (isinstance(spec, ClassSpec) and not plan.specificity):
            return cls("cutoff", plan.cutoff or 0.5)
        return cls("specificity", plan.specificity or USUAL_SPECIFICITY)


@dataclass(frozen=True)
class Target:
    """A case is someone with one of `events`, by `horizon` if there is one. Their risks add up to the alarm's."""

    events: tuple[str, ...]
    horizon: float | None = None

    @classmethod
    def of(cls, spec: ModelSpec, cohort: Cohort, events: Sequence[str] = ()) -> "Target":
        """The classifier's events are all kinds of the disease, unless they are exits from surveillance by biopsy."""
        if unknown := [name for name in events if name not in cohort.causes]:
            raise SpecError(f"`alarm_for` names {listing(unknown)}. Choose among {listing(cohort.causes, 20)}.")
        kinds = tuple(cohort.question.biopsy_events) or cohort.causes
        usual = kinds if spec.family == "classifier" else (cohort.event,)
        chosen = tuple(name for name in cohort.causes if name in events)
        return cls(chosen or usual, spec.horizon if isinstance(spec, ClassSpec) else None)


@dataclass(frozen=True, eq=False)
class Screening:
    """One model's risks at the visits of some people. A case's visits count only before the day of diagnosis.

    By person: `ids`; `actual`, 0 or one more than the event's position in `target.events`; `end`, the diagnosis or
    the end of follow-up (NaN if unknown); `fold`. By visit, sorted: `person`, `time`, and `risks` (visits, events).
    """

    target: Target
    ids: pd.Index
    actual: Ints
    end: Floats
    fold: Ints
    person: Ints
    time: Floats
    risks: Floats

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

    @property
    def folded(self) -> bool:
        """Whether there are other folds to choose a person's cutoff from."""
        return len(np.unique(self.fold[self.fold != NEVER_HELD_OUT])) > 1

    def cutoffs(self, rule: Rule) -> Floats:
        """Each person's cutoff, chosen from the risks and outcomes of the other folds where there are any."""
        cutoffs = np.full(len(self.ids), self.cutoff(rule))
        if self.folded and rule.kind in ("specificity", "corner"):
            for fold in np.unique(self.fold):
                cutoffs[self.fold == fold] = self.cutoff(rule, self.fold != fold)
        return cutoffs

    def cutoff(self, rule: Rule, among: Mask | slice = slice(None)) -> float:
        """The cutoff that everyone, or those `among`, would choose for a new person."""
        if rule.kind == "cutoff":
            return rule.value
        highest, case = self.highest[among], self.case[among]
        return holding(highest[~case], rule.value) if rule.kind == "specificity" else nearest_corner(highest, case)

    def alarms(self, cutoffs: Floats | float) -> "Alarms":
        cutoffs = np.broadcast_to(cutoffs, self.actual.shape)
        over = np.flatnonzero(self.risk >= cutoffs[self.person])
        first = over[np.diff(self.person[over], prepend=-1) > 0]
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
    cutoffs, false, true = measures.roc(highest, known(case))
    best = int(np.where(cutoffs >= 0, np.hypot(false, 1 - true), np.inf).argmin())
    return float((cutoffs[best] + np.append(cutoffs.clip(0), 0)[best + 1]) / 2)


def alarm_risks(risks: pd.DataFrame, events: Sequence[str]) -> tuple[pd.DataFrame, Floats]:
    """From a risk table with one horizon a visit: a line for each visit, and its risks (visits, events)."""
    outcome, risk = risks["outcome"].to_numpy(), risks["risk"].to_numpy(float)
    lines = [np.flatnonzero(outcome == event) for event in events]
    if len(risks) and (absent := [event for event, own in zip(events, lines, strict=True) if not len(own)]):
        raise SpecError(f"The model gives no risk of {listing(absent)}. Raise the alarm for another event.")
    return risks.iloc[lines[0]], np.column_stack([risk[own] for own in lines])


def screening_of(risks: pd.DataFrame, cohort: Cohort, target: Target, people: pd.Series | None = None) -> Screening:
    """Of `people`, their folds by id, which default to those in the risk table. An unknown class is left out."""
    people = folds_of(risks) if people is None else people
    classes = cohort.classes(target.horizon).dropna()
    ids = classes.index[classes.index.isin(people.index)]
    actual = pd.Index(target.events).get_indexer(classes[ids]) + 1
    end = cohort.outcomes["end"][ids].to_numpy(float)
    end = np.where(actual > 0, end, np.minimum(end, target.horizon or np.inf))
    visits, by_event = alarm_risks(risks, target.events)
    person, time = ids.get_indexer(visits["id"]), visits["as_of"].to_numpy(float)
    kept = np.flatnonzero((person >= 0) & ~np.isnan(by_event).any(axis=1))
    kept = kept[~((actual[person[kept]] > 0) & (time[kept] >= end[person[kept]]))]
    kept = kept[np.lexsort((time[kept], person[kept]))]
    return Screening(target, ids, actual, end, people[ids].to_numpy(), person[kept], time[kept], by_event[kept])


def folds_of(risks: pd.DataFrame) -> pd.Series:
    """The fold of each person in a risk table, by id."""
    people = risks.drop_duplicates("id")
    return pd.Series(np.asarray(people.get("fold", NEVER_HELD_OUT)), index=pd.Index(people["id"]), dtype=int)
