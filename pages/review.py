"""The monthly review: who needs attention and why, what changed, and how the approved model is doing."""

from dataclasses import replace

import streamlit as st

from cohortwatch.actions.fitting import start_runs
from cohortwatch.actions.loading import mapped_cohorts
from cohortwatch.actions.reviewing import close
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.review import Review, review_of
from cohortwatch.clinic.scoring import score_request
from cohortwatch.clinic.switching import renewals
from cohortwatch.errors import SpecError
from cohortwatch.jobs import process
from cohortwatch.present.reports import excel
from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.review import reports
from cohortwatch.present.review.meeting import UNSCORED
from cohortwatch.present.review.model_check import model_check_section
from cohortwatch.present.review.sections import (
    alerts,
    changes_section,
    clinician_alerts,
    summary_section,
)
from cohortwatch.present.review.trends import trend_sections
from cohortwatch.present.section import Section
from cohortwatch.store.cached import run_of
from cohortwatch.store.runs import has_run
from cohortwatch.store.snapshots import list_snapshots
from cohortwatch.words import day
from pages.forms.approval import approval_table, approve_controls
from pages.forms.decisions import name_input
from pages.forms.meeting import focus_decision, worklist
from pages.forms.review_settings import review_settings
from pages.widgets import address, jobs, sections
from pages.widgets.text import plain
from pages.widgets.view import View

WELCOME = (
    "**These are demos.** The prostate clinic has a review waiting: try its worklist. The Cohort menu has them all, "
    "some simulated and some from published trials.  \n"
    "**For your own data,** load an extract on the Import page, choose a protocol under Settings here, and fit and "
    "approve a model on the Models page."
)
_OFFERS = {
    "recalibrate": ("Recalibrate", "Keeps what the markers mean, and estimates the overall level of risk again."),
    "refit": ("Refit", "Fits and validates the whole model again on this snapshot."),
}


def render(view: View) -> None:
    inputs = view.inputs
    review = review_of(inputs)
    if not view.is_team:
        _own_patients(view, inputs, review)
        return
    parts = {
        "overview": ("Overview", _overview),
        "worklist": ("Worklist", _worklist),
        "changes": ("What changed", _changes),
        "account": ("Account of rows", _account),
        "model": ("Model check", _model),
        "report": ("Reports and closing", _reports),
        "settings": ("Settings", lambda view, inputs, review: review_settings(view, inputs)),
    }
    for name, tab in address.tabs({name: title for name, (title, _) in parts.items()}).items():
        if tab.open:
            with tab:
                _notices(view, inputs, review)
                parts[name][1](view, inputs, review)


def _notices(view: View, inputs: ReviewInputs, review: Review) -> None:
    """These change when the scoring ends. Above the tabs they would move them, and a click just then would be lost."""
    with st.container():
        sections.show(view, Section("", warnings=alerts(review.totals)))
        if review.closed:
            st.info(plain(f"{reports.state_of(review)} It shows what that meeting saw."), icon=":material/lock:")
        _await_scores(view, inputs, review)


def _own_patients(view: View, inputs: ReviewInputs, review: Review) -> None:
    """A clinician's link: their rows, and nothing about the rest of the cohort."""
    own = view.actor.visible(view.records.people)
    sites = {*view.actor.sites, *view.records.people.loc[own, "site"]}
    sections.show(view, Section("", warnings=clinician_alerts(review.totals, sites)))
    _await_scores(view, inputs, review)
    worklist(view, review.of_only(own))


def _await_scores(view: View, inputs: ReviewInputs, review: Review) -> None:
    if not review.waiting:
        return
    job = f"scores/{inputs.key}"
    request = {"cohort": view.snapshot.cohort, "question": view.question_name, "snapshot": view.snapshot.id}
    status = process.status(view.store, job)
    if status is None or status.state == "done":
        process.start(view.store, job, score_request, request)
    st.warning("The model has not scored these data yet, so the worklist lacks risks and personalised biopsies.")
    if not view.is_team:
        st.button("Look again")
    elif (status := jobs.watch(view, job)) and status.state == "done":
        st.rerun()
    elif status and status.state != "running":
        st.button("Score again", on_click=process.start, args=(view.store, job, score_request, request))


def _overview(view: View, inputs: ReviewInputs, review: Review) -> None:
    _welcome(view)
    sections.show(view, replace(summary_section(review.totals), title="", warnings=()))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Go to the worklist", type="primary", on_click=_to_the_worklist)
        st.markdown(f"Needing attention: {len(review.listed):,}. Undecided: {len(review.undecided):,}.")
        if len(review.unscored):
            st.button("List those without a risk", on_click=_to_the_worklist, args=(UNSCORED,))
    sections.show(view, *trend_sections(inputs, review))


def _to_the_worklist(listed: str | None = None) -> None:
    address.put("part", "worklist")
    address.put("reason", listed)
    focus_decision()


def _welcome(view: View) -> None:
    """Until the store has a cohort of the team's own."""
    if not mapped_cohorts(view.store) and any(one.about.simulated for one in view.snapshots()):
        st.info(WELCOME, icon=":material/waving_hand:")


def _worklist(view: View, inputs: ReviewInputs, review: Review) -> None:
    worklist(view, review)
    if not review.closed and not (inputs.protocol and inputs.run):
        steps = [] if inputs.protocol else ["Choose a protocol under Settings to list overdue patients."]
        st.info(" ".join(steps if inputs.run else [*steps, "Approve a model under Model check to add risks."]))


def _changes(view: View, inputs: ReviewInputs, review: Review) -> None:
    others = {one.id: one for one in reversed(list_snapshots(view.store, view.snapshot.cohort))}
    others.pop(view.snapshot.id, None)
    if not others:
        st.info("This cohort has one snapshot. Load the next extract on the Import page to see what changed.")
        return
    menu, switch = st.columns(2, vertical_alignment="bottom")
    with menu:
        dates = {id: f"{day(one.dated)} (snapshot {id[:6]})" for id, one in others.items()}
        other = others[address.choose("Compare with", "since", dates, review.totals.previous)]
    with switch:
        listed = address.choose("List", "list", {"notable": "Corrections and exits", "all": "Everything"}, radio=True)
    if other.id == review.totals.previous:
        earlier, changes, later = other, review.changes, view.snapshot
    elif other in inputs.earlier:
        earlier, changes, later = other, inputs.changes_since(other), view.snapshot
    else:
        earlier, changes, later = view.snapshot, replace(inputs, snapshot=other).changes_since(view.snapshot), other
    section = changes_section(changes, inputs.records(earlier), inputs.records(later), routine=listed == "all")
    sections.show(view, replace(section, title=""))


def _account(view: View, inputs: ReviewInputs, review: Review) -> None:
    if not (found := reports.account_sections(inputs)):
        st.info("These data were not loaded from files, so there is no account of rows.")
    sections.show(view, *(replace(section, title="") for section in found))


def _model(view: View, inputs: ReviewInputs, review: Review) -> None:
    if run := reports.review_run(view.store, review):
        st.caption(plain(f"This review's model: {view.run_titles().get(run.id, run.id)}."))
        sections.show(view, replace(model_check_section(review.totals), title=""))
    st.subheader("Change the model" if inputs.run else "Approve a model", anchor=False)
    offers = renewals(inputs)
    with st.container(horizontal=True):
        for name, analysis in offers.items():
            if st.button(_OFFERS[name][0], help=_OFFERS[name][1]):
                address.put("renewal", job := start_runs(view.store, view.actor, [analysis]))
                address.put("candidate", analysis.run_id)
                jobs.announce(view, job, f"{_OFFERS[name][0]} the approved model")
    if renewal := st.query_params.get("renewal"):
        jobs.watch(view, renewal)
    titles = dict(reversed(view.run_titles(lambda entry: entry.id != inputs.run).items()))
    coming = (asked := st.query_params.get("candidate")) in {one.run_id for one in offers.values()}
    if titles and not (coming and not has_run(view.store, str(asked))):
        approve_controls(view, run_of(view.store, address.choose("Model to consider", "candidate", titles)))
    elif not titles and not inputs.run:
        st.info("No model has been fitted for this question. Fit one on the Models page, then approve it here.")
    approval_table(view)


def _reports(view: View, inputs: ReviewInputs, review: Review) -> None:
    if review.waiting:
        st.info("The reports can be made, and the review closed, once the model has scored these data.")
        return
    st.markdown("These files name patients. For anyone outside the team, use the Share page.")
    files = {
        "Report as PDF": ("review.pdf", "application/pdf", pdf_bytes, reports.cohort_report),
        "Report as HTML": ("review.html", "text/html", html_bytes, reports.cohort_report),
        "Worklist as Excel": ("worklist.xlsx", excel.MIME, excel.excel_bytes, reports.worklist_report),
    }
    with st.container(horizontal=True):
        for label, (ending, mime, to_bytes, make) in files.items():
            name = reports.file_name(inputs, ending)
            sections.download(view, label, name, lambda to=to_bytes, make=make: to(make(inputs, review)), mime)
    if not review.closed and st.button("Close this review", type="primary"):
        _ask_to_close(view, inputs)


@st.dialog("Close this review?")
def _ask_to_close(view: View, inputs: ReviewInputs) -> None:
    """There is no form here, so that Enter in the box for the name closes nothing."""
    review = review_of(inputs)
    if left := len(review.undecided):
        st.warning(f"No decision has been recorded for {left:,} of the {len(review.listed):,} on the worklist.")
    else:
        st.success("Everyone on the worklist has a decision.")
    st.markdown("Closing freezes this review as it stands, and cannot be undone. It then takes no more decisions.")
    by = name_input(view, "Closed by", st.container(), "close.by")
    with st.container(horizontal=True):
        if st.button("Keep it open"):
            st.rerun()
        if not st.button("Close for good", type="primary"):
            return
    try:
        close(view.actor, inputs, by)
    except SpecError as error:
        st.error(plain(error))
        return
    st.rerun()
