"""A job's progress on screen."""

import streamlit as st

from cohortwatch.jobs import process
from pages.widgets.text import plain
from pages.widgets.view import Visitor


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
