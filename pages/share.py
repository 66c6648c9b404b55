"""Share: make, preview and revoke links; read the audit log."""

import html

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from cohortwatch.access.actor import Role
from cohortwatch.access.listing import audit_table, links_of, links_table
from cohortwatch.access.serving import ONLY_HERE, Serving, last_serving
from cohortwatch.actions.sharing import (
    MOST_DAYS,
    USUAL_DAYS,
    bound,
    make_link,
    outside_scope,
    remove_person,
    revoke_link,
    summary_to_share,
    team_scope,
)
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import scored_review
from cohortwatch.errors import SpecError
from cohortwatch.present.disclosure import THRESHOLDS, USUAL_THRESHOLD
from cohortwatch.present.review.reports import review_run
from cohortwatch.present.review.sections import worklist_section
from cohortwatch.present.section import Section, Table
from pages.widgets import address, sections
from pages.widgets.sections import show_summary
from pages.widgets.text import plain
from pages.widgets.view import View

ROLES: dict[Role, tuple[str, str]] = {
    "viewer": ("Viewer", "Reads the summary below, frozen as it is now. Sees no patient."),
    "clinician": ("Clinician", "Sees the worklist and patients that you name, and records decisions."),
    "team": ("Team member", "Sees and does everything, in this cohort or in all."),
}
# The setting that takes Streamlit's unaudited exports away also takes away its button to copy.
_COPY_BUTTON = """<button id="copy-link" data-link="%s" aria-live="polite" style="font: inherit; color: inherit;
background: none; border: 1px solid #8888; border-radius: 0.5rem; padding: 0.4rem 0.8rem">Copy the link</button>
<script>document.getElementById("copy-link").onclick = ({target}) => navigator.clipboard.writeText(target.dataset.link)
.then(() => target.textContent = "Copied", () => target.textContent = "Select the link above, and copy it")</script>"""


def render(view: View) -> None:
    parts = {"new": "New link", "links": "Links", "audit": "Audit log"}
    part = address.choose("Show", "show", parts, radio=True, label_visibility="collapsed")
    if part == "new":
        _new_link(view)
    elif part == "links":
        _links(view)
    else:
        text = "Who signed in, opened a patient, loaded, fitted, approved, decided, exported, shared or erased."
        sections.show(view, Section("", text, tables=[Table("Audit log", audit_table(view.store, view.actor))]))


def _new_link(view: View) -> None:
    serving = last_serving(view.store)
    inputs = review_inputs(view.store, view.snapshot.cohort, view.question_name, view.snapshot.id)
    if not serving.public_url:
        st.info(plain(f"{ONLY_HERE}: take it from the viewer's preview below."))
    with st.container(border=True):
        left, right = st.columns(2)
        role = left.radio(
            "Link for a", ROLES, format_func=lambda one: ROLES[one][0], captions=[one[1] for one in ROLES.values()]
        )
        recipient = right.text_input("Recipient's name")
        email, group = _named(right, role) if serving.sign_on else (None, None)
        recipient = recipient or email or group or ""
        days = right.number_input("Days until it expires", 1, MOST_DAYS, USUAL_DAYS)
        sites, patients = _whom(view) if role == "clinician" else ([], [])
        if role == "team":
            may_give_all = view.actor.runs_the_store
            held = st.checkbox("Only this cohort", not may_give_all, disabled=not may_give_all)
        else:
            left, right = st.columns(2)
            titles = {None: "The review"} | view.run_titles()
            run = left.selectbox("Summary of", titles, format_func=titles.__getitem__)
            threshold = right.selectbox("Hide counts up to", THRESHOLDS, THRESHOLDS.index(USUAL_THRESHOLD))
            with st.spinner("Preparing the summary"):
                summary = summary_to_share(inputs, run, threshold)
        if st.button("Make link", type="primary"):
            try:
                scope = (
                    team_scope(recipient, view.snapshot.cohort if held else None)
                    if role == "team"
                    else outside_scope(role, recipient, inputs, summary, sites, patients)
                )
                scope = bound(scope, email, group)
                _show_link(serving, make_link(view.store, view.actor, scope, days), scope.is_bound)
            except SpecError as error:
                st.error(plain(error))
    if role == "team":
        return
    st.header("Preview", anchor=False)
    if role == "clinician":
        _own_worklist(view, sites, patients)
    show_summary(view, summary)


def _named(column: DeltaGenerator, role: Role) -> tuple[str | None, str | None]:
    """The address or the group that alone may use the link. Only a viewer's can do without."""
    kinds = ["One person", "A group", *(["Whoever has the link"] if role == "viewer" else [])]
    kind = column.radio("Who may use it", kinds, horizontal=True)
    if kind == "One person":
        return column.text_input("Their work email address"), None
    return None, column.text_input("The group's name at the sign-on service") if kind == "A group" else None


def _show_link(serving: Serving, secret: str, is_bound: bool) -> None:
    link = serving.link(secret)
    st.code(link, None, wrap_lines=True)
    st.html(_COPY_BUTTON % html.escape(link), unsafe_allow_javascript=True)
    if is_bound:
        st.success("Invited. They can sign in with this link or without it, and it lets nobody else in.")
    else:
        st.success("Copy the link now: it cannot be shown again. Whoever has it gets this access until it expires.")


def _own_worklist(view: View, sites: list[str], patients: list[str]) -> None:
    """A clinician sees the latest snapshot, whichever the sender is looking at."""
    if not (sites or patients):
        st.info("Name sites or patients above to see the worklist that goes with this summary.")
        return
    inputs = review_inputs(view.store, view.snapshot.cohort, view.question_name)
    records, review = inputs.records(), scored_review(inputs)
    named = records.people.index[records.people["site"].isin(sites) | records.people["label"].isin(patients)]
    st.markdown(f"Patients whom this link can open: **{len(named):,}**. Their worklist follows each new extract.")
    sections.show(view, worklist_section(review.of_only(named), records, review_run(view.store, review)))


def _whom(view: View) -> tuple[list[str], list[str]]:
    people, (left, right) = view.records.people, st.columns(2)
    sites = left.multiselect("Every patient of these sites", sorted(set(people["site"]) - {""}))
    return sites, right.multiselect("These patients", sorted(people["label"]))


def _links(view: View) -> None:
    links = links_of(view.store, view.actor)
    active = {one.id: f"{one.scope.recipient} ({one.id})" for one in links if one.state == "active"}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox("Link to revoke", active, None, active.__getitem__, width=420)
        if st.button("Revoke", disabled=chosen is None) and chosen:
            revoke_link(view.store, view.actor, chosen)
            st.success("Revoked. Its open sessions have ended.")
    if view.actor.runs_the_store and last_serving(view.store).sign_on:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            email = st.text_input("Email address of someone who has left", width=420)
            if st.button("Remove"):
                try:
                    st.success(plain(" ".join(remove_person(view.store, view.actor, email))))
                except SpecError as error:
                    st.error(plain(error))
    sections.show(view, Section("", tables=[Table("Links", links_table(view.store, view.actor))]))
