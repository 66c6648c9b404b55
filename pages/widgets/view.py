"""What a page is given: the selected cohort, snapshot and question, as far as the visitor may see them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import streamlit as st

from cohortwatch.access.actor import Actor
from cohortwatch.access.summaries import frozen_summary
from cohortwatch.clinic.inputs import ReviewInputs, review_inputs
from cohortwatch.clinic.patient import find_patient
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Records
from cohortwatch.present.model_names import run_titles
from cohortwatch.present.summary import SharedSummary
from cohortwatch.store.approvals import approved_run
from cohortwatch.store.audit import record
from cohortwatch.store.cached import cohort_of, records_of, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.runs import RunEntry, list_runs
from cohortwatch.store.snapshots import Snapshot, every_snapshot, list_snapshots
from cohortwatch.validation.result import Run
from cohortwatch.words import file_stem
from pages.widgets import address
from pages.widgets.text import plain

# In the session: why the patient who was asked for is not the one shown.
NOT_FOUND = "patient not found"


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

    def file_name(self, subject: str, ending: str) -> str:
        return f"{file_stem(self._cohort_in_view(), subject.lower())}.{ending}"

    def _cohort_in_view(self) -> str | None:
        return self.own_cohort


@dataclass(frozen=True)
class View(Visitor):
    """in_clinic: the page uses a model's fit, and shows nothing of the cohort that it was validated on."""

    snapshot: Snapshot
    question_name: str
    question: Question
    in_clinic: bool = False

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
        own = (entry for entry in entries if entry.analysis.cohort.question.asks_the_same(self.question))
        return list(filter(self._may_open, own))

    def _may_open(self, entry: RunEntry) -> bool:
        """A run that was validated on another cohort holds that cohort's predictions and outcomes."""
        external = entry.analysis.external
        if external is None or self.actor.runs_the_store or (self.in_clinic and entry.id == self.approved):
            return True
        return any(one.id == external.snapshot and self.actor.reaches(one.cohort) for one in every_snapshot(self.store))

    @cached_property
    def inputs(self) -> ReviewInputs:
        return review_inputs(self.store, self.snapshot.cohort, self.question_name, self.snapshot.id)

    @cached_property
    def approved(self) -> str | None:
        return approved_run(self.store, self.snapshot.cohort, self.question)

    def file_name(self, subject: str, ending: str) -> str:
        parts = self.snapshot.cohort, self.question_name, self.snapshot.about.cutoff
        return f"{file_stem(*parts, subject.lower())}.{ending}"

    def _cohort_in_view(self) -> str:
        return self.snapshot.cohort

    def visible(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of the rows, by their column `id`, that this visitor may see."""
        return rows[rows["id"].isin(self.actor.visible(self.records.people))]

    def run_titles(self, suits: Callable[[RunEntry], bool] = lambda entry: True) -> dict[str, str]:
        """Outside the team, only the approved run is on offer."""
        titles = run_titles(self.store, self.snapshot, self.runs)
        return {one.id: titles[one.id] for one in self.runs if suits(one) and (self.is_team or one.id == self.approved)}

    def pick_run(
        self, suits: Callable[[RunEntry], bool] = lambda entry: True, default: str | None = None, **settings: Any
    ) -> Run | None:
        """A menu of the suitable runs, by default on the approved one; None, and no menu, if there is none."""
        titles = self.run_titles(suits)
        if self.approved in titles:
            titles[self.approved] = f"Approved: {titles[self.approved]}"
        chosen = titles and address.choose("Model", "run", titles, default or self.approved, **settings)
        return run_of(self.store, chosen) if chosen else None

    def pick_patient(self, default: str | None = None) -> str | None:
        """A menu of the people in the cohort whom this visitor may see; None if there is nobody."""
        people = self.cohort.people
        labels = people.loc[self.actor.visible(people), "label"].sort_values(key=lambda text: text.str.zfill(40))
        if labels.empty:
            return None
        if (asked := st.query_params.get("patient")) and asked not in labels.index:
            st.session_state[NOT_FOUND] = "The patient in the address is not among those shown here."
            address.put("patient", asked := None)

        def key_of(chosen: str) -> str:
            """An id that was pasted with stray spaces matches no line of the menu, and comes as it was typed."""
            found = chosen if chosen in labels.index else find_patient(labels, chosen)
            if found is None:
                st.session_state[NOT_FOUND] = f"No patient here has the id '{chosen.strip()}'. Check any leading zeros."
            return found or key

        settings: dict[str, Any] = {"accept_new_options": True, "filter_mode": "contains"}
        key: str = address.choose("Patient", "patient", labels.to_dict(), default, to_id=key_of, **settings)
        self.audit_opened(key)
        return key

    def audit_opened(self, patient: str) -> None:
        """Once for each patient turned to, however often the page is drawn again."""
        if st.session_state.get("audited patient") != patient:
            self.audit("opened patient", patient=patient)
            st.session_state["audited patient"] = patient


def offer_cohort(view: View, cohort: str, question: str) -> None:
    """A way out of an empty page: a button that opens another cohort, if the store has it and it is not open."""

    def select() -> None:
        for name, value in (
            dict.fromkeys((*address.CARRIED, *address.RESEARCH)) | {"cohort": cohort, "question": question}
        ).items():
            address.put(name, value)

    is_open = (view.snapshot.cohort, view.question_name) == (cohort, question)
    if not is_open and (found := list_snapshots(view.store, cohort)):
        st.button(plain(f"See it on: {found[-1].about.title}"), on_click=select)
