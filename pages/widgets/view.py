"""What a page is given: the selected cohort, snapshot and question, as far as the visitor may see them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import streamlit as st

from cohortwatch.access.actor import Actor
from cohortwatch.access.summaries import frozen_summary
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Records
from cohortwatch.present.summary import SharedSummary
from cohortwatch.store.approvals import approved_run
from cohortwatch.store.audit import record
from cohortwatch.store.cached import cohort_of, records_of, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.runs import RunEntry, list_runs
from cohortwatch.store.snapshots import Snapshot, every_snapshot, list_snapshots
from cohortwatch.validation.result import Run
from cohortwatch.words import day, model_title
from pages.widgets import address
from pages.widgets.text import plain


@dataclass(frozen=True)
class Visitor:
    """What a page that needs no cohort is given."""

    store: Store
    actor: Actor

    @property
    def is_team(self) -> bool:
        return self.actor.is_team

    @property
    def own_cohort(self) -> str | None:
        """The one cohort of someone outside the team."""
        return self.actor.cohorts[0] if self.actor.cohorts and not self.is_team else None

    def snapshots(self) -> list[Snapshot]:
        """Those of every cohort within reach, oldest first."""
        return [one for one in list_snapshots(self.store) if self.actor.reaches(one.cohort)]

    def shared_summary(self) -> SharedSummary:
        return frozen_summary(self.store, self.own_cohort, self.actor.summary)

    def audit(self, action: str, subject: str = "", patient: str | None = None) -> None:
        """Record that this visitor did something."""
        record(self.store, self.actor.did(action, subject, self._cohort_in_view(), patient))

    def _cohort_in_view(self) -> str | None:
        return self.own_cohort


@dataclass(frozen=True)
class View(Visitor):
    snapshot: Snapshot
    question_name: str
    question: Question

    @cached_property
    def records(self) -> Records:
        return records_of(self.store, self.snapshot.id)

    @cached_property
    def cohort(self) -> Cohort:
        return cohort_of(self.store, self.snapshot.id, self.question)

    @cached_property
    def runs(self) -> list[RunEntry]:
        """The runs that answer this question, on any snapshot, oldest first."""
        entries = list_runs(self.store, self.snapshot.cohort)
        return [entry for entry in entries if entry.analysis.cohort.question.asks_the_same(self.question)]

    def _cohort_in_view(self) -> str:
        return self.snapshot.cohort

    def visible(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of the rows, by their column `id`, that this visitor may see."""
        return rows[rows["id"].isin(self.actor.visible(self.records.people))]

    def run_titles(self, suits: Callable[[RunEntry], bool] = lambda entry: True) -> dict[str, str]:
        """Outside the team, only the approved run is on offer."""
        approved = approved_run(self.store, self.snapshot.cohort, self.question)
        dates = {
            one.id: f", on data to {day(one.about.cutoff or one.loaded_at)}"
            for one in every_snapshot(self.store, self.snapshot.cohort)
        }
        titles = {
            entry.id: model_title(entry.analysis, self.snapshot.about)
            + ("" if (fitted_on := entry.analysis.cohort.snapshot) == self.snapshot.id else dates[str(fitted_on)])
            for entry in self.runs
            if suits(entry) and (self.is_team or entry.id == approved)
        }
        plans = {entry.id: entry.analysis.plan for entry in self.runs}
        names = list(titles.values())
        for id, title in titles.items():
            if names.count(title) > 1 and (plan := plans[id]) and plan.method:
                titles[id] = f"{title}, {plan.method}"
        names = list(titles.values())
        return {id: title + (f" #{id[:4]}" if names.count(title) > 1 else "") for id, title in titles.items()}

    def pick_run(self, suits: Callable[[RunEntry], bool] = lambda entry: True) -> Run | None:
        """A menu of the suitable runs, starting on the approved one; None, and no menu, if there is none."""
        titles = self.run_titles(suits)
        approved = approved_run(self.store, self.snapshot.cohort, self.question)
        if approved in titles:
            titles[approved] += " (approved)"
        return run_of(self.store, address.choose("Model", "run", titles, approved)) if titles else None

    def pick_patient(self, default: str | None = None) -> str | None:
        """A menu of the people in the cohort whom this visitor may see; None if there is nobody."""
        people = self.cohort.people
        labels = people.loc[self.actor.visible(people), "label"].sort_values(key=lambda text: text.str.zfill(40))
        if labels.empty:
            return None
        if (asked := st.query_params.get("patient")) and asked not in labels.index:
            st.warning("The patient in the address is not among those shown here. Choose one below.")
            address.put("patient", None)
        key = address.choose("Patient", "patient", labels.to_dict(), default)
        self.audit_opened(key)
        return key

    def audit_opened(self, patient: str) -> None:
        """Once for each patient turned to, however often the page is drawn again."""
        if st.session_state.get("audited patient") != patient:
            self.audit("opened patient", patient=patient)
            st.session_state["audited patient"] = patient


def offer_demo(view: View, cohort: str, question: str) -> None:
    """A way out of an empty page: a button that opens a demo, if the store has it and it is not open already."""

    def select() -> None:
        for name, value in (dict.fromkeys(address.CARRIED) | {"cohort": cohort, "question": question}).items():
            address.put(name, value)

    is_open = (view.snapshot.cohort, view.question_name) == (cohort, question)
    if not is_open and (found := list_snapshots(view.store, cohort)):
        st.button(plain(f"See it on: {found[-1].about.title}"), on_click=select)
