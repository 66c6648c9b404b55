"""Putting things right: withdrawing and reinstating a load, and renaming and removing."""

from collections.abc import Sequence

import streamlit as st

from cohortwatch.actions import cohorts
from cohortwatch.store.cohorts import is_in_use
from cohortwatch.store.decisions import LONGEST_NAME, LONGEST_NOTE
from cohortwatch.store.runs import list_runs
from cohortwatch.store.settings import load_questions, model_names
from cohortwatch.store.snapshots import Snapshot, every_snapshot
from cohortwatch.words import day, model_title
from pages.forms.loading import MESSAGE
from pages.widgets import address
from pages.widgets.text import plain
from pages.widgets.view import Visitor


def withdraw_or_reinstate(visitor: Visitor, snapshot: Snapshot) -> None:
    who = (visitor.store, visitor.actor, snapshot.cohort, snapshot.id)
    if not snapshot.in_force:
        why = f"Withdrawn: {snapshot.withdrawn}" if snapshot.withdrawn else "Replaced by another load."
        st.warning(plain(f"These data are not in use. {why}"))
        if st.button("Reinstate these data"):
            _done(cohorts.reinstate(*who))
    if snapshot.withdrawn:
        return
    with st.expander("Withdraw these data"), st.form(f"withdraw.{snapshot.id}", border=False, enter_to_submit=False):
        st.markdown("The load before it takes its place. Decisions and closed reviews stay, and you can reinstate it.")
        reason = st.text_input("Why? Name no patient.", max_chars=LONGEST_NOTE)
        if st.form_submit_button("Withdraw"):
            if reason.strip():
                _done(cohorts.withdraw(*who, reason))
            st.error("Say why the data are withdrawn.")


def rename_or_remove(visitor: Visitor, titles: dict[str, str]) -> None:
    if not titles:
        st.info("The store has no cohort yet.")
        return
    store, (left, right) = visitor.store, st.columns(2)
    with left:
        cohort = address.choose("Cohort", "cohort", titles, resets=("snapshot", "question", "run", "patient", "what"))
    snapshots = {one.id: one for one in every_snapshot(store, cohort)}
    names, things = model_names(store, cohort), {"": "The cohort"}
    things |= {
        f"question {name}": f"Question: {one.title or name}" for name, one in load_questions(store, cohort).items()
    }
    for run in list_runs(store, cohort):
        data = snapshots[str(run.analysis.cohort.snapshot)]
        title = names.get(run.id) or model_title(run.analysis, data.about)
        things[f"model {run.id}"] = f"Model: {title}, on data to {day(data.dated)} ({run.id[:6]})"
    with right:
        thing = address.choose("What", "what", things)
    kind, _, name = thing.partition(" ")
    which = {kind: name} if kind else {}

    left, right = st.columns(2, border=True)
    with left, st.form(f"rename.{cohort}.{thing}", clear_on_submit=True, border=False):
        st.subheader("Rename", anchor=False)
        st.markdown("Models, approvals, reviews, links and scheduled commands go on working.")
        title = st.text_input("New name", max_chars=LONGEST_NAME)
        if st.form_submit_button("Rename"):
            cohorts.rename(store, visitor.actor, cohort, title, **which)
            _done(["Renamed."])
    with right:
        st.subheader("Remove", anchor=False)
        if kind == "model" and is_in_use(store, name):
            st.markdown("This model has been approved, so reviews rest on it and it stays.")
        elif _removal_confirmed(kind, titles[cohort], f"remove.{cohort}.{thing}"):
            said = cohorts.remove(store, visitor.actor, cohort, **which)
            for key in ("what", "run", *(() if kind == "model" else ("question",)), *(() if kind else address.CARRIED)):
                address.put(key, None)
            _done(said)


def _removal_confirmed(kind: str, title: str, key: str) -> bool:
    with st.form(key, border=False, enter_to_submit=False):
        if kind:
            sure = st.checkbox(f"Remove this {kind}" + (", with its unapproved models" if kind == "question" else ""))
        else:
            st.markdown("Its data, models, decisions and closed reviews are deleted. Back the store up first.")
            sure = st.text_input(plain(f"Type its name, {title}"), autocomplete="off").strip() == title
        if not st.form_submit_button("Remove for good"):
            return False
        if not sure:
            st.warning(f"{'Tick the box' if kind else 'Type the name as it is shown'}. Nothing was removed.")
    return sure


def _done(said: Sequence[str]) -> None:
    st.session_state[MESSAGE] = " ".join(said)
    st.rerun()
