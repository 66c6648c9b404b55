"""The worklist as a place to work: the list, the chosen patient beside it, and a decision for each."""

from dataclasses import replace

import streamlit as st

from cohortwatch.base import short_id
from cohortwatch.clinic.assessment import assess_on_record
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.review import Review
from cohortwatch.present.review import meeting
from cohortwatch.present.review.reports import review_run
from cohortwatch.present.review.sections import decisions_table, worklist_notes
from cohortwatch.present.section import Section, Table
from cohortwatch.words import MISSING
from pages.forms.decisions import decision_form
from pages.widgets import address, sections
from pages.widgets.first_risk import stored_risk_meanwhile
from pages.widgets.text import plain
from pages.widgets.view import View

ROWS_IN_SIGHT = 16
# The list shows this many at a time, from a multiple of it, so that a long one is as quick as a short one.
ROWS_DRAWN = 500
_LETTER_PIXELS = 6.5
_CHOSEN_ROW = "background-color: rgba(0, 114, 178, 0.22); font-weight: 600"
# After a move the new patient is brought into sight, and the keyboard is at the decision for him.
_FOCUS = """<script>/* %s */ setTimeout(() => {
    const beside = document.querySelector(".st-key-beside");
    beside?.scrollIntoView();
    beside?.querySelector("[role=combobox]")?.focus({preventScroll: true});
}, 150)</script>"""
# On a narrow screen the patient is under the list, where a click would otherwise seem to do nothing.
_REVEAL = """<script>/* %s */ setTimeout(() => {
    const [list, beside] = [".st-key-meeting", ".st-key-beside"].map(name => document.querySelector(name));
    if (beside?.getBoundingClientRect().left < list?.getBoundingClientRect().left + 10) beside.scrollIntoView();
}, 150)</script>"""


def worklist(view: View, review: Review) -> None:
    lists, run = meeting.meeting_lists(review, view.records), review_run(view.store, review)
    if "all" not in lists:
        st.success("Nobody needs attention.")
    if lists:
        with st.container(key="meeting"):
            left, right = st.columns([5, 8], gap="medium")
        with left:
            titles = {id: f"{table.title} ({len(table.frame):,})" for id, table in lists.items()}
            table = lists[address.choose("List", "reason", titles, resets=("decide",), label_visibility="collapsed")]
            keys = list(table.patients or ())
            undecided = list(table.frame.index.difference(review.decided, sort=False))
            patient = asked if (asked := st.query_params.get("decide")) in keys else (undecided or keys)[0]
            other = "The patient in the address is not on this list, so another is shown."
            address.refuse_unless(patient == asked, "decide", other)
            # In the address, so that someone else's decision does not move this meeting on.
            if not review.waiting:
                address.put("decide", patient)
            _count(review)
            _list(view, review, table, patient)
        with right, st.container(key="beside"):
            _beside(view, review, patient, keys, set(undecided))
    st.caption(plain(" ".join(worklist_notes(review.totals, view.records.about, run))))
    if len((decided := decisions_table(review, view.records)).frame):
        with st.expander(f"{decided.title} ({len(decided.frame):,})"):
            sections.show(view, Section("", tables=[replace(decided, title="")]))


def _count(review: Review) -> None:
    if listed := len(review.listed):
        left = len(review.undecided)
        st.progress(1 - left / listed, f"{left:,} of {listed:,} undecided" if left else f"All {listed:,} decided")


def _list(view: View, review: Review, table: Table, patient: str) -> None:
    start = table.frame.index.get_loc(patient) // ROWS_DRAWN * ROWS_DRAWN
    shown = meeting.narrow(replace(table, frame=table.frame.iloc[start : start + ROWS_DRAWN]), review)
    keys = list(shown.frame.index)
    # A click comes back as a position, so it is only good for the very list that was drawn.
    key = f"worklist.{short_id(''.join(keys))}"

    def clicked() -> None:
        # The grid selects a cell of its first column whenever it gains the focus, as on sorting or tabbing through.
        for row, column in st.session_state[key]["selection"]["cells"]:
            if column != meeting.DONE:
                address.put("decide", keys[row])
                _on_arrival(_REVEAL)

    cells = st.session_state.get(key, {}).get("selection", {}).get("cells", [])
    if cells and cells[0][1] != meeting.DONE and keys[cells[0][0]] != patient:
        st.session_state[key] = {"selection": {"cells": []}}
    widths = {meeting.DONE: 50}
    if (last := shown.frame.columns[-1]) in meeting.REASON_COLUMNS:
        # The grid would go by the first few rows, and cut off a longer reason further down.
        widths[last] = round(_LETTER_PIXELS * max(len(last), *map(len, shown.frame[last])))
    with st.container(gap=None):
        st.dataframe(
            sections.sortable(shown).map(lambda _: _CHOSEN_ROW, subset=([keys.index(patient)], slice(None))),
            hide_index=True,
            height="content" if len(keys) <= ROWS_IN_SIGHT else 35 * (ROWS_IN_SIGHT + 1),
            on_select=clicked,
            selection_mode="single-cell",
            column_config={name: st.column_config.TextColumn(width=width) for name, width in widths.items()},
            placeholder=MISSING,
            key=key,
            alt=table.title,
        )
        sections.offer_csv(view, table, table.title)
    if len(keys) < len(table.frame):
        with st.container(horizontal=True, vertical_alignment="center"):
            for label, first in (("Earlier rows", start - ROWS_DRAWN), ("Later rows", start + ROWS_DRAWN)):
                if 0 <= first < len(table.frame):
                    st.button(label, on_click=_turn_to, args=(table.frame.index[first],))
            st.caption(f"Rows {start + 1:,} to {start + len(keys):,}. The download has them all.")


def _beside(view: View, review: Review, key: str, keys: list[str], undecided: set[str]) -> None:
    view.audit_opened(key)
    at = keys.index(key)
    onward = next((one for one in (*keys[at + 1 :], *keys[:at]) if one in undecided), None)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(plain(f"Patient {view.records.people.at[key, 'label']}"), anchor=False, width="stretch")
        navigation = st.container(horizontal=True, width="content")
    run = None if review.closed else review_run(view.store, review)
    patient = Patient.of(view.cohort, key, review.totals.rules)
    with stored_risk_meanwhile(view, patient, run, "Working out this patient's risk"):
        assessment = assess_on_record(view.inputs, patient, run)
        section = meeting.patient_beside(assessment, review)
    sections.show(view, section)
    for decision in meeting.decisions_so_far(review, key):
        st.markdown(f":material/history: {plain(decision)}")
    if decision_form(view, key):
        _turn_to(onward or key)
        st.rerun()
    st.markdown(f"[Open the Patient page]({address.link('patient', patient=key)})")
    with navigation:
        moves = (("Previous", keys[at - 1], "Alt+P"), ("Next", keys[(at + 1) % len(keys)], "Alt+N"))
        for label, other, shortcut in (*moves, ("Next undecided", onward, "Alt+U")):
            st.button(label, on_click=_turn_to, args=(other,), disabled=other is None, shortcut=shortcut)
    if script := st.session_state.pop("on arrival", None):
        st.html(script, unsafe_allow_javascript=True)


def _turn_to(patient: str) -> None:
    address.put("decide", patient)
    focus_decision()


def focus_decision() -> None:
    _on_arrival(_FOCUS)


def _on_arrival(script: str) -> None:
    """Run a script once the next patient is drawn. It is numbered, since the browser would not run the same again."""
    st.session_state["turns"] = st.session_state.get("turns", 0) + 1
    st.session_state["on arrival"] = script % st.session_state["turns"]
