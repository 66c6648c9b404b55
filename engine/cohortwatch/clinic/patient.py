"""The patient who is shown: today, at an earlier visit, or with a supposed next result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cohortwatch.clinic.rules import Rules
from cohortwatch.clinic.standing import ACTIVE, standing
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.history import History
from cohortwatch.cohort.ids import plain_id
from cohortwatch.cohort.records import Metadata
from cohortwatch.schedules.protocols import TINY
from cohortwatch.schedules.today import times_today
from cohortwatch.words import time_in_words

TYPED = "typed in"


@dataclass(frozen=True, eq=False)
class Patient:
    """cohort: this person alone. history: one row, as of today or of leaving. yes_no: the markers that are 0 or 1."""

    cohort: Cohort
    history: History
    yes_no: frozenset[str]
    # The status, such as "lost", of someone who left with none of the question's events.
    left: str = ""
    # Whether the patient is shown as of an earlier visit, with everything later left out.
    earlier: bool = False

    @classmethod
    def of(cls, cohort: Cohort, key: str, rules: Rules) -> "Patient":
        alone = cohort.take(cohort.ids == key)
        outcome, state = alone.outcomes.iloc[0], standing(alone, rules).item()
        left = state if state != ACTIVE and outcome["cause"] == NO_EVENT else ""
        now = outcome["end"] if left and alone.timed else times_today(alone).item()
        return cls(alone, alone.history(now), yes_no_markers(cohort), left)

    @property
    def about(self) -> Metadata:
        return self.cohort.about

    @property
    def key(self) -> str:
        return self.cohort.ids[0]

    @property
    def cause(self) -> str:
        return self.cohort.outcomes["cause"].iloc[0]

    @property
    def followed(self) -> bool:
        """Whether the patient has had no event and has not left."""
        return self.cause == NO_EVENT and not self.left

    @cached_property
    def now(self) -> float:
        return self.history.rows["as_of"].item()

    @cached_property
    def entry_date(self) -> pd.Timestamp:
        return self.cohort.people["entry_date"].iloc[0]

    @property
    def dated(self) -> bool:
        return not pd.isna(self.entry_date)

    def values(self, marker: str) -> pd.DataFrame:
        return self.history.measurements[self.history.measurements["marker"] == marker]

    def when(self, time: float) -> str:
        return time_in_words(self.about, self.entry_date, time)

    def on(self, time: float) -> str:
        return f"{'on' if self.dated else 'at'} {self.when(time)}"

    def earlier_visits(self) -> list[float]:
        """The times from entry on, before today or leaving, at which a marker was measured."""
        times = np.unique(self.history.measurements["time"]).tolist()
        return [time for time in times if self.cohort.timed and 0 <= time < self.now - TINY]

    def as_of(self, time: float) -> "Patient":
        """The patient as known at one of `earlier_visits`: still followed, and with no later result."""
        history, own = self.cohort.history(time), self.cohort
        cohort = replace(
            own,
            outcomes=own.outcomes.assign(cause=NO_EVENT, left=history.free_until.item(), right=np.inf, end=time),
            measurements=own.measurements[own.measurements["time"] <= time],
            biopsies=own.biopsies[own.biopsies["time"] <= time],
        )
        return Patient(cohort, history, self.yes_no, earlier=True)

    def after_negative_biopsy(self) -> "Patient":
        return replace(self, history=self.history.after_negative_biopsy())

    def after_value(self, marker: str, value: float, time: float) -> "Patient":
        return replace(self, history=self.history.after_value(marker, value, time))


def yes_no_markers(cohort: Cohort) -> frozenset[str]:
    return frozenset(name for name in cohort.markers if cohort.about.variable(name).is_yes_no)


def find_patient(labels: pd.Series, typed: str) -> str | None:
    """The key, among `labels` by key, of the one hospital id that was meant, whatever its spaces and capitals."""
    exact = labels.index[labels == typed.strip()]
    alike = labels.index[labels.map(_bare) == _bare(typed)]
    return next((keys[0] for keys in (exact, alike) if len(keys) == 1), None)


def _bare(label: str) -> str:
    return plain_id("".join(label.split()))


def telling_patient(cohort: Cohort, among: pd.Index, markers: Sequence[str], rules: Rules) -> str | None:
    """Someone to open the page on: still followed, lately seen, part of the way along, and with a rising marker."""
    if among.empty:
        return None
    outcomes, now, yes_no = cohort.outcomes, times_today(cohort), yes_no_markers(cohort)
    numeric = [name for name in (*markers, *cohort.markers) if name not in yes_no]
    values = cohort.measurements[cohort.measurements["marker"].isin(numeric[:1])]
    own = values.groupby("id")
    first, last = (
        frame.reindex(cohort.ids) for frame in (own[["time", "value"]].first(), own[["time", "value"]].last())
    )
    # Early enough for the model to have most of its events, and so a schedule, still ahead.
    late = np.nan_to_num(outcomes.loc[outcomes["cause"] == cohort.event, "right"].quantile(0.9), nan=now.max())
    wishes = [
        standing(cohort, rules) == ACTIVE,
        own.size().reindex(cohort.ids) >= 3,
        now <= 0.7 * late,
        now <= 0.5 * late,
        now - last["time"] <= 0.15 * now,
        now.between(0.2 * late, 0.4 * late),
        (outcomes["left"] > 0) & (now - outcomes["left"] <= 0.4 * now),
    ]
    keys = among
    for wish in wishes:
        keys = narrowed if len(narrowed := keys[wish[keys].to_numpy()]) else keys
    rise = (last["value"] - first["value"])[keys].fillna(0).sort_values(kind="stable")
    return rise.index[int(0.8 * (len(rise) - 1) + 0.5)]
