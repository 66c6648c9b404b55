"""Validating a stored model again: by another method, or on another stored cohort."""

from typing import Any

import streamlit as st

from cohortwatch.analysis.plan import METHOD_TITLES, Plan
from cohortwatch.base import checked
from cohortwatch.cohort.groups import groupings
from cohortwatch.store.settings import load_questions
from cohortwatch.validation.result import Run
from cohortwatch.words import day
from pages.widgets.jobs import start_fitting, watch_fitting
from pages.widgets.view import View


def validation_form(view: View, run: Run) -> None:
    if run.analysis.recalibrates:
        return
    with st.expander("Validate this model another way, or on another cohort", expanded=run.validation is None):
        first, second = st.columns(2)
        method = first.selectbox("Validation", list(METHOD_TITLES), format_func=METHOD_TITLES.__getitem__)
        with second:
            settings = _settings(view, method)
        if st.button("Validate", type="primary", disabled=settings is None) and settings is not None:
            kept = (run.analysis.plan or Plan()).model_dump(exclude={"folds", "resamples", "test_share", "cohort"})
            plan = checked(Plan, kept | {"method": method} | settings)
            start_fitting(view, [run.analysis.model_copy(update={"plan": plan})])
            st.rerun()
    watch_fitting(view)


def _settings(view: View, method: str) -> dict[str, Any] | None:
    """None if the method needs something that the store lacks."""
    if method == "k-fold":
        return {"folds": st.number_input("Folds", 2, 100, Plan().folds)}
    if method == "bootstrap":
        return {"resamples": st.number_input("Resamples", 10, 10_000, Plan().resamples, 100)}
    if method == "split":
        return {"test_share": st.slider("Held out (%)", 10, 90, round(100 * Plan().test_share), 5) / 100}
    if method == "by-site":
        if columns := groupings(view.cohort, categories=True):
            return {"site": st.selectbox("Site or study", list(columns), format_func=columns.__getitem__)}
        st.info("The cohort has no column of sites or studies. Map one on the Import page.")
        return None
    if method == "external":
        if cohorts := _other_cohorts(view):
            return {"cohort": cohorts[st.selectbox("External cohort", list(cohorts))]}
        st.info(
            "No other stored cohort has a question with the same event and unit of time. "
            "Load one on the Import page, and give its event the same name."
        )
        return None
    return {}


def _other_cohorts(view: View) -> dict[str, dict[str, Any]]:
    """By title, the `[validate.cohort]` table of each other cohort's latest snapshot and matching question."""
    latest = {one.cohort: one for one in view.snapshots() if one.cohort != view.snapshot.cohort}
    return {
        f"{one.about.title}: {question.title or name} (loaded {day(one.loaded_at)})": (
            question.model_dump(mode="json") | {"snapshot": one.id}
        )
        for one in latest.values()
        for name, question in load_questions(view.store, one.cohort).items()
        if one.about.time_unit == view.snapshot.about.time_unit and question.causes[:1] == view.question.causes[:1]
    }
