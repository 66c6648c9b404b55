"""Models: pick biomarkers, fit, read estimates and diagnostics, approve."""

import streamlit as st

from cohortwatch.analysis.file import Analysis
from cohortwatch.errors import SpecError
from cohortwatch.present.diagnostics import diagnostic_sections
from cohortwatch.present.estimates import estimates_section
from cohortwatch.store.cached import fitted_cohort
from cohortwatch.validation.result import Run
from pages.forms.approval import approve_controls
from pages.forms.model import model_form
from pages.widgets import address, sections
from pages.widgets.jobs import follow_fitting, start_fitting
from pages.widgets.text import plain
from pages.widgets.view import View


def render(view: View) -> None:
    with st.container(border=True):
        st.subheader("Fit a model", anchor=False)
        try:
            analysis = model_form(view)
        except SpecError as error:
            analysis = None
            st.error(plain(error))
        _buttons(view, analysis)
        follow_fitting(view)
    if run := view.pick_run():
        _show(view, run)
    else:
        st.info("No model answers this question yet. Choose what goes into one above, and press Fit.")


def _buttons(view: View, analysis: Analysis | None) -> None:
    with st.container(horizontal=True):
        if st.button("Fit", type="primary", disabled=analysis is None) and analysis:
            start_fitting(view, [analysis])
        if analysis is None:
            return
        for label, models in analysis.model.alternatives().items():
            if st.button(label):
                start_fitting(view, [analysis.model_copy(update={"model": model}) for model in models])


def _show(view: View, run: Run) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        part = address.choose(
            "Show",
            "show",
            {"estimates": "Estimates", "diagnostics": "Diagnostics", "approval": "Approval"},
            radio=True,
            label_visibility="collapsed",
        )
        sections.download(view, "Analysis file", f"{run.id}.toml", run.analysis.to_toml().encode(), "application/toml")
    if part == "estimates":
        sections.show(view, estimates_section(run, view.snapshot.about))
    elif part == "approval":
        approve_controls(view, run)
    else:
        with st.spinner("Checking the model"):
            checks = diagnostic_sections(run.fit, fitted_cohort(view.store, run))
        sections.show(view, *checks)
        if not checks:
            st.info("This kind of model has no checks of its own. See its calibration on the Accuracy page.")
