"""Import: load an extract, see what each load refused and changed, back up, restore and erase."""

from datetime import date
from itertools import takewhile

import streamlit as st

from cohortwatch.actions.loading import mapped_cohorts, mapping_file
from cohortwatch.actions.upkeep import backup_to_download, erase, restore_backup
from cohortwatch.clinic.changes import changes_between
from cohortwatch.present.loads import snapshot_table
from cohortwatch.present.review.sections import changes_section
from cohortwatch.present.section import Section, Table
from cohortwatch.store.accounts import load_account
from cohortwatch.store.cached import records_of
from cohortwatch.store.cohorts import cohort_titles
from cohortwatch.store.snapshots import every_snapshot
from cohortwatch.words import snapshot_label
from pages.forms.corrections import rename_or_remove, withdraw_or_reinstate
from pages.forms.loading import MESSAGE, load_files, show_account
from pages.widgets import address, sections
from pages.widgets.text import plain
from pages.widgets.view import Visitor

TASKS = {
    "load": "Load files",
    "loads": "Earlier loads",
    "names": "Rename or remove",
    "store": "Back up, restore or erase",
}


def render(visitor: Visitor) -> None:
    task = address.choose("Task", "task", TASKS, radio=True, label_visibility="collapsed")
    if message := st.session_state.pop(MESSAGE, None):
        st.success(plain(message))
    titles = {name: title for name, title in cohort_titles(visitor.store).items() if visitor.actor.reaches(name)}
    mapped = mapped_cohorts(visitor.store)
    from_files = {cohort: title for cohort, title in titles.items() if cohort in mapped}
    if task == "load":
        load_files(visitor, from_files)
    elif task == "loads":
        _earlier_loads(visitor, from_files)
    elif task == "names":
        rename_or_remove(visitor, titles)
    else:
        if visitor.actor.runs_the_store:
            _backup(visitor)
        _erasure(visitor, titles)


def _earlier_loads(visitor: Visitor, titles: dict[str, str]) -> None:
    if not titles:
        st.info("No files have been loaded yet. Choose Load files.")
        return
    store = visitor.store
    left, right, onward = st.columns([2, 2, 1], vertical_alignment="bottom")
    with left:
        cohort = address.choose("Cohort", "cohort", titles, resets=("load", "snapshot", "question", "run", "patient"))
    own = {one.id: one for one in every_snapshot(store, cohort)}
    in_force = [one for one in own.values() if one.in_force]
    # A choice here is not carried to other pages, which go on showing the current data.
    with right:
        labels = {id: snapshot_label(one) for id, one in reversed(own.items())}
        snapshot = own[address.choose("Data to", "load", labels, in_force[-1].id if in_force else None)]
    onward.markdown(f'<a href="{address.link("models")}" target="_self">Fit a model</a>', unsafe_allow_html=True)
    withdraw_or_reinstate(visitor, snapshot)
    if account := load_account(store, snapshot.id):
        show_account(visitor, account)
    before = [one for one in takewhile(lambda one: one != snapshot, own.values()) if not one.withdrawn]
    if before:
        earlier, later = (records_of(store, one.id) for one in (before[-1], snapshot))
        sections.show(visitor, changes_section(changes_between(earlier, later), earlier, later))
    sections.show(visitor, Section("", tables=[Table("Every load", snapshot_table(list(own.values())))]))
    st.subheader("Next month", anchor=False)
    st.markdown("Add the new files under Load files and press Load, or run:")
    st.code(f"cohortwatch import {cohort} FOLDER", None)
    sections.download(
        visitor,
        "The mapping, as an analysis file's [cohort] table",
        f"{cohort}.toml",
        lambda: mapping_file(store, cohort).encode(),
        "text/plain",
    )


def _backup(visitor: Visitor) -> None:
    store = visitor.store
    left, right = st.columns(2, border=True)
    with left:
        st.subheader("Back up", anchor=False)
        st.markdown("One file with every cohort, model and review. It holds patient data and is not encrypted.")
        sections.download(
            visitor,
            "Download a backup",
            f"cohortwatch-{date.today()}.duckdb",
            lambda: backup_to_download(store, visitor.actor),
            "application/octet-stream",
        )
    with right, st.form("restore", clear_on_submit=True, border=False):
        st.subheader("Restore", anchor=False)
        st.markdown("Erasures, links and the audit log stay as they are now.")
        file = st.file_uploader("A backup", ["duckdb"])
        sure = st.checkbox("Replace everything in the store with this backup")
        if st.form_submit_button("Restore"):
            if file and sure:
                said = restore_backup(store, visitor.actor, file.getvalue())
                st.session_state[MESSAGE] = " ".join(said)
                st.rerun()
            st.warning("Choose a backup and tick the box.")


def _erasure(visitor: Visitor, titles: dict[str, str]) -> None:
    if not titles:
        return
    with st.form("erase", clear_on_submit=True, enter_to_submit=False):
        st.subheader("Erase a person", anchor=False)
        st.markdown(
            "For withdrawn consent. The person leaves every snapshot, prediction and decision, and later extracts are "
            "loaded without them. Fitted models and the totals of closed reviews stay. Running fits are stopped."
        )
        left, middle, right = st.columns(3, vertical_alignment="bottom")
        cohort = left.selectbox("Cohort", list(titles), format_func=titles.__getitem__)
        label = middle.text_input("The person's id", autocomplete="off").strip()
        again = right.text_input("The id again, since this cannot be undone", autocomplete="off").strip()
        if st.form_submit_button("Erase for good"):
            if label and label == again:
                said = erase(visitor.store, visitor.actor, cohort, label)
                address.put("patient", None)
                st.session_state[MESSAGE] = " ".join(said)
                st.rerun()
            st.warning("Type the same id in both boxes. Nothing was erased.")
