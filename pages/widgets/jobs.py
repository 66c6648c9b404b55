"""Jobs on screen: starting them, their progress where they were started, and a line for each on every other page."""

from dataclasses import replace

import streamlit as st

from cohortwatch.actions.fitting import start_runs
from cohortwatch.analysis.file import Analysis
from cohortwatch.jobs import process
from cohortwatch.store.runs import has_run
from cohortwatch.store.snapshots import list_snapshots
from cohortwatch.validation.result import Run
from cohortwatch.words import model_title
from pages.widgets import address
from pages.widgets.text import message, plain
from pages.widgets.view import View, Visitor

_WATCHED = "jobs watched"
_CLUSTER = "use the cluster"


def offer_cluster() -> None:
    """If the server has one. Streamlit forgets a control on a page that lacks it, so the choice is kept apart."""
    if process.scheduler():
        st.session_state[_CLUSTER] = st.sidebar.toggle(
            "Use the cluster",
            st.session_state.get(_CLUSTER, False),
            key="cluster",
            help="Validation, the ranking of markers and studies then run on this server's Dask cluster, which is sent "
            "the rows of the cohort's patients.",
        )


def on_cluster(visitor: Visitor) -> bool:
    """Whether the job that is about to start goes there, which is recorded."""
    if chosen := bool(process.scheduler() and st.session_state.get(_CLUSTER)):
        visitor.audit("used the cluster", str(process.scheduler()))
    return chosen


def announce(visitor: Visitor, job: str, title: str, **parameters: str) -> None:
    """List a job on every page, leading back to this one as it stands but for `parameters`."""
    view = {name: value for name, value in st.query_params.to_dict().items() if name != "job"} | parameters
    cohort = visitor.snapshot.cohort if isinstance(visitor, View) else None
    process.list_job(visitor.store, job, process.Listing(title, st.session_state["page"], view, cohort))


def watch(visitor: Visitor, job: str, awaited: str = "") -> process.Status | None:
    """Show progress and a Cancel button, or why the job stopped.

    The page runs again when the job ends, and when the store has the run `awaited`.
    """
    st.session_state[_WATCHED].add(job)
    status = process.status(visitor.store, job)
    if status and status.state == "running":
        _progress(visitor, job, awaited)
    elif status and status.state == "done":
        process.dismiss(visitor.store, job)
    elif status and status.state == "failed":
        st.error(message(status.message))
    elif status:
        st.info("Cancelled.")
    return status


def is_running(visitor: Visitor, job: str) -> bool:
    """It is watched meanwhile."""
    status = watch(visitor, job)
    return status is not None and status.state == "running"


@st.fragment(run_every=0.4)
def _progress(visitor: Visitor, job: str, awaited: str) -> None:
    status = process.status(visitor.store, job)
    if status is None or status.state != "running" or (awaited and has_run(visitor.store, awaited)):
        st.rerun()
    st.progress(_share(status), plain(status.message))
    st.button("Cancel", key=f"cancel.{job}", on_click=process.cancel, args=(visitor.store, job))


def start_fitting(view: View, analyses: list[Analysis], name: str = "") -> None:
    """The address names the job, the run that it makes and its fit, so that a reload, or another page, finds them."""
    first, earlier = analyses[0], _fitting()[0]
    # Why the last try stopped has been shown beside the button, and would now read as a fault of this one.
    if earlier and not is_fitting(view):
        process.dismiss(view.store, earlier)
    if all(has_run(view.store, analysis.run_id) for analysis in analyses):
        address.put("run", first.run_id)
        return
    job = start_runs(view.store, view.actor, analyses, on_cluster(view))
    others = f" and {len(analyses) - 1} more" if len(analyses) > 1 else ""
    announce(view, job, (name or model_title(first, view.snapshot.about)) + others, run=first.run_id)
    address.put("job", f"{job}.{first.run_id}.{first.without_plan().run_id}")


def watch_fitting(view: View) -> process.Status | None:
    """The progress of the fit in the address, if this page started it. It belongs beside the button that does."""
    job, _, fit = _fitting()
    listing, status = process.listed_jobs(view.store).get(job), process.status(view.store, job) if job else None
    if not (listing.page == st.session_state["page"] if listing else status and status.state == "cancelled"):
        return None
    status = watch(view, job, "" if _fit_was_shown() else fit)
    if status and status.state == "done":
        st.rerun()
    return status


def begin_page(visitor: Visitor) -> None:
    """Before any menu of models is drawn, choose the run of the job in the address, or until then its fit."""
    st.session_state[_WATCHED] = set()
    job, run, fit = _fitting()
    if not (job and visitor.is_team and (status := process.status(visitor.store, job))):
        return
    if status.state == "done":
        process.dismiss(visitor.store, job)
        address.put("job", None)
        address.put("run", run)
    elif not _fit_was_shown() and (shown := next((one for one in (run, fit) if has_run(visitor.store, one)), None)):
        address.put("job", f"{job}.{run}.{fit}.shown")
        address.put("run", shown)


def being_validated(view: View, run: Run) -> bool:
    """Whether this is the fit that the job in the address is still validating."""
    _, validated, fit = _fitting()
    return run.id == fit != validated and is_fitting(view)


def is_fitting(view: View) -> bool:
    """Whether the job in the address is running, whichever page started it."""
    status = process.status(view.store, _fitting()[0])
    return status is not None and status.state == "running"


def show_listed(visitor: Visitor) -> None:
    """A line for each job that the page, which must have been drawn, does not itself show.

    It names the job's cohort, unless `visitor` is a View of that one.
    """
    listed = {
        job: _with_cohort(visitor, listing)
        for job, listing in process.listed_jobs(visitor.store).items()
        if job not in st.session_state[_WATCHED] and (listing.cohort is None or visitor.actor.reaches(listing.cohort))
    }
    if listed and visitor.is_team:
        running = any((status := process.status(visitor.store, job)) and status.state == "running" for job in listed)
        st.fragment(_lines, run_every=1 if running else None)(visitor, listed)


def _with_cohort(visitor: Visitor, listing: process.Listing) -> process.Listing:
    if listing.cohort is None or (isinstance(visitor, View) and visitor.snapshot.cohort == listing.cohort):
        return listing
    snapshots = list_snapshots(visitor.store, listing.cohort)
    return replace(listing, title=f"{listing.title} for {snapshots[-1].about.title if snapshots else listing.cohort}")


def _lines(visitor: Visitor, listed: dict[str, process.Listing]) -> None:
    for job in process.listed_jobs(visitor.store):
        if job in listed and (status := process.status(visitor.store, job)):
            if status.state == "done" and job == _fitting()[0]:
                st.rerun()
            _line(visitor, job, listed[job], status)


def _line(visitor: Visitor, job: str, listing: process.Listing, status: process.Status) -> None:
    title, arguments = plain(listing.title), (visitor.store, job)
    with st.container(horizontal=True, vertical_alignment="center", border=True, key=f"job.{job}"):
        if status.state == "running":
            st.progress(_share(status), f"**{title}**: {plain(status.message)}")
        elif status.state == "failed":
            st.error(f"**{title}** failed. {message(status.message)}")
        elif status.state == "done":
            st.markdown(f"**{title}** is ready.", width="stretch")
        if status.state == "done" and st.button("Show the result", key=f"open.{job}"):
            process.dismiss(*arguments)
            address.go(listing.page, listing.address)
        label, action = ("Cancel", process.cancel) if status.state == "running" else ("Dismiss", process.dismiss)
        st.button(label, key=f"{label}.listed.{job}", on_click=action, args=arguments)


def _fitting() -> tuple[str, str, str]:
    """The job, its run, and the run of its fit alone."""
    job, run, fit, *_ = [*st.query_params.get("job", "").split("."), "", ""]
    return job, run, fit


def _fit_was_shown() -> bool:
    return st.query_params.get("job", "").endswith(".shown")


def _share(status: process.Status) -> float:
    return min(max(status.share, 0.0), 1.0)
