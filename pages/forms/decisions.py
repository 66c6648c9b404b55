"""Showing and recording what was decided for a patient."""

from dataclasses import replace
from datetime import timedelta

import streamlit as st

from cohortwatch.actions.reviewing import decide
from cohortwatch.errors import SpecError
from cohortwatch.present.review.decided import ACTIONS, decision_section
from cohortwatch.store.decisions import LONGEST_NAME, LONGEST_NOTE, Decision, review_date
from pages.widgets import sections
from pages.widgets.text import plain
from pages.widgets.view import View


def decision_panel(view: View, patient: str, title: str = "Decisions") -> None:
    """A patient's decisions so far and a form for another; nothing for a patient outside the visitor's reach."""
    if patient not in view.actor.visible(view.records.people):
        return
    view.audit_opened(patient)
    sections.show(view, replace(decision_section(view.store, view.snapshot.cohort, patient), title=title))
    _decision_form(view, patient)


def _decision_form(view: View, patient: str) -> None:
    saved = st.session_state.setdefault("decisions recorded", 0)
    if st.session_state.pop("decision just recorded", False):
        st.toast("Decision recorded.")
    # A new key empties the form after each decision and for each patient, but not after a refusal.
    key = f"decision.{patient}.{saved}"
    with st.form(key):
        what, who, until = st.columns([3, 2, 2])
        action = what.selectbox("Decision", ACTIONS, index=None, placeholder="Choose what was decided", key=f"{key}.a")
        by = name_input(view, "Decided by", who, f"{key}.by")
        first_day = review_date(view.snapshot) + timedelta(days=1)
        deferred_until = until.date_input(
            "Defer until (optional)",
            value=None,
            min_value=first_day,
            max_value=first_day + timedelta(days=3653),
            key=f"{key}.until",
            help="Later worklists leave the patient out until then, unless the risk newly passes the threshold.",
        )
        note = st.text_input("Note", max_chars=LONGEST_NOTE, key=f"{key}.note")
        if not st.form_submit_button("Record decision", type="primary"):
            return
    if not action or not by:
        st.error("Choose a decision and say who made it.")
        return
    decision = Decision(action=action, decided_by=by, note=note, deferred_until=deferred_until)
    try:
        decide(view.store, view.actor, view.snapshot, patient, decision)
    except SpecError as error:
        st.error(plain(error))
        return
    st.session_state.update({"decisions recorded": saved + 1, "decision just recorded": True, "signed by": by})
    st.rerun()


def name_input(view: View, label: str, where: st.delta_generator.DeltaGenerator, key: str) -> str:
    """The team types a name, which is remembered. Anyone else, and anyone verified, signs as themselves."""
    if not view.actor.signs_for_others:
        where.text_input(label, view.actor.name, disabled=True, key=key)
        return view.actor.name
    return where.text_input(label, st.session_state.get("signed by", ""), max_chars=LONGEST_NAME, key=key).strip()
