"""Jobs on screen: starting fits, and the progress of any job."""

import streamlit as st

from cohortwatch.actions.fitting import start_runs
from cohortwatch.analysis.file import Analysis
from cohortwatch.jobs import process
from cohortwatch.store.runs import has_run
from pages.widgets import address
from pages.widgets.text import plain
from pages.widgets.view import View, Visitor


def watch(visitor: Visitor, job: str) -> process.Status | None:
    """Show progress and a Cancel button, or why the job stopped. The page runs again when the job ends."""
    status = process.status(visitor.store, job)
    if status and status.state == "running":
        _progress(visitor, job)
    elif status and status.state == "failed":
        st.error(plain(status.message))
    elif status and status.state == "cancelled":
        st.info("Cancelled.")
    return status


@st.fragment(run_every=0.4)
def _progress(visitor: Visitor, job: str) -> None:
    status = process.status(visitor.store, job)
    if status is None or status.state != "running":
        st.rerun()
    st.progress(min(max(status.share, 0.0), 1.0), plain(status.message))
    st.button("Cancel", key=f"cancel.{job}", on_click=process.cancel, args=(visitor.store, job))


def start_fitting(view: View, analyses: list[Analysis]) -> None:
    if all(has_run(view.store, analysis.run_id) for analysis in analyses):
        address.put("run", analyses[0].run_id)
    else:
        address.put("job", f"{start_runs(view.store, view.actor, analyses)}.{analyses[0].run_id}")


def follow_fitting(view: View) -> None:
    """The address names the job and the run that it makes, so that a refresh finds both."""
    job, _, run = st.query_params.get("job", "").partition(".")
    status = watch(view, job) if job else None
    if status and status.state == "done":
        address.put("job", None)
        address.put("run", run)
