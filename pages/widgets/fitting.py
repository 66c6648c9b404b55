"""Starting runs from a page, and selecting the first when it is done."""

import streamlit as st

from cohortwatch.analysis.file import Analysis
from cohortwatch.jobs.fitting import start_runs
from cohortwatch.store.runs import has_run
from pages.widgets import address, jobs
from pages.widgets.view import View


def start_fitting(view: View, analyses: list[Analysis]) -> None:
    if all(has_run(view.store, analysis.run_id) for analysis in analyses):
        address.put("run", analyses[0].run_id)
    else:
        address.put("job", f"{start_runs(view.store, analyses)}.{analyses[0].run_id}")


def follow_fitting(view: View) -> None:
    """The address names the job and the run that it makes, so that a refresh finds both."""
    job, _, run = st.query_params.get("job", "").partition(".")
    status = jobs.watch(view, job) if job else None
    if status and status.state == "done":
        address.put("job", None)
        address.put("run", run)
