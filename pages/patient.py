"""One patient: markers, risk and biopsy schedules, beside how accurate the model is."""

from dataclasses import replace

import streamlit as st

from engine.errors import CohortwatchError
from engine.present.accuracy import accuracy_section
from engine.present.lead_time import patient_section
from engine.present.patient.assessment import Assessment, assess
from engine.present.patient.markers import main_markers, marker_charts, results_table
from engine.present.patient.person import TYPED, Patient, telling_patient
from engine.present.patient.report import patient_sections
from engine.present.patient.risk import visit_risks, visits_chart
from engine.present.patient.summary import awaited_biopsies, summary_section
from engine.present.patient.what_if import what_if_section
from engine.present.reports.pdf import pdf_bytes
from engine.present.schedules import schedule_section
from engine.present.section import Section
from engine.review.reports import patient_report
from engine.review.rules import load_rules
from engine.review.standing import leaving_statuses
from engine.schedules.policies import Policy
from engine.store.planning import protocol_of
from engine.validation.result import Run
from pages.shared import address, sections
from pages.shared.decisions import decision_panel
from pages.shared.schedule_settings import schedule_settings
from pages.shared.typed_patient import patient_form
from pages.shared.view import View


def render(view: View) -> None:
    rules = load_rules(view.store, view.snapshot, view.question_name)
    who, model, typing, pdf = st.columns([2.4, 5, 2.7, 2], vertical_alignment="bottom")
    with model:
        run = view.pick_run()
    if run and typing.toggle("Type in a patient", help="For someone who is not in the cohort. Nothing is saved."):
        patient = patient_form(view, run)
    else:
        with who:
            patient = _pick(view, run, leaving_statuses(view.cohort, rules))
    if patient is None:
        return
    protocol = protocol_of(view.store, view.snapshot.cohort, patient.about.time_unit)
    with st.spinner("Matching the schedules to this cohort's protocol, once for this model"):
        assessment = assess(view.store, patient, run, protocol, rules.horizon)
    assessment = replace(assessment, warnings=(*awaited_biopsies(view.records, patient), *assessment.warnings))

    # The answer comes first on the page, but depends on the settings below it.
    answer, policies = st.container(), None
    if assessment.planning:
        st.subheader("Biopsy schedules", anchor=False)
        planning, policies = schedule_settings(assessment.planning, patient.cohort.event)
        assessment = replace(assessment, planning=planning)
    with answer:
        sections.show(view, summary_section(assessment))
        if run is None and view.is_team:
            st.info("No model answers this question yet. Fit one on the Models page to see risks and schedules.")
    if assessment.planning:
        sections.show(view, schedule_section(assessment, policies))
    _what_if(view, assessment)
    _so_far(view, assessment)
    if patient.key != TYPED:
        if run and assessment.fit:
            _lead_time(view, patient.key, run)
        decision_panel(view, patient.key)
        with pdf:
            _offer_pdf(view, assessment, policies, run)
    if run and view.is_team:
        sections.show(view, accuracy_section(run, patient.about, patient.now))


def _pick(view: View, run: Run | None, leaving: list[str]) -> Patient | None:
    cohort, default = view.cohort, None
    if st.query_params.get("patient") not in (visible := view.scope.visible(cohort.people)):
        markers = [marker.name for marker in run.analysis.model.markers] if run else []
        default = telling_patient(cohort, visible, markers, leaving)
    key = view.pick_patient(default)
    if key is None:
        st.info("There is no patient to show.")
        return None
    return Patient.of(cohort, key, leaving)


@st.fragment
def _what_if(view: View, assessment: Assessment) -> None:
    patient, fit = assessment.patient, assessment.fit
    if fit is None or not (assessment.looks_ahead or (assessment.by_class and patient.followed)):
        return
    names = {marker.name: patient.about.axis(marker.name) for marker in fit.spec.markers}
    if not (names or (assessment.looks_ahead and patient.cohort.by_biopsy)):
        return
    st.subheader("What if", anchor=False)
    controls, result = st.columns([1, 3], gap="large")
    marker = value = None
    if names:
        marker = controls.selectbox("Next result", list(names), format_func=names.__getitem__, disabled=len(names) == 1)
        key = f"what if.{patient.key}.{marker}"
        if marker in patient.yes_no:
            value = controls.radio("Suppose it is", (1.0, 0.0), None, {1: "Yes", 0: "No"}.get, key, horizontal=True)
        else:
            value = controls.number_input(
                "Suppose it is", value=None, step=1.0, format="%g", key=key, placeholder="Type a value"
            )
    with result:
        try:
            sections.show(view, what_if_section(assessment, marker, value))
        except CohortwatchError:
            st.error("The model cannot use that value. Check it, and its unit.")


def _lead_time(view: View, key: str, run: Run) -> None:
    # Without an alarm or a diagnosis to report, the panel would only repeat the risk from visit to visit.
    if (panel := patient_section(run, view.cohort, key)) and panel.figures:
        # The notes after the first give the alarm's accuracy in the cohort, which only the team sees unrounded.
        sections.show(view, panel if view.is_team else replace(panel, notes=panel.notes[:1]))


def _so_far(view: View, assessment: Assessment) -> None:
    patient, main = assessment.patient, main_markers(assessment)
    if not (main or len(patient.cohort.biopsies)):
        return
    st.subheader("The course so far", anchor=False)
    names = enumerate(view.cohort.markers)
    others = {str(n): name for n, name in names if name in patient.cohort.markers and name != main[0]}
    shown = [id for id, name in others.items() if name in main]
    if len(shown) < len(others):
        titles = {id: patient.about.name(name) for id, name in others.items()}
        shown = address.choose_many("Other markers to draw", "markers", titles, shown)
    charts = [visits_chart(assessment, risks)] if len(risks := visit_risks(assessment)) else []
    sections.show(view, Section("", charts=charts + marker_charts(assessment, [others[id] for id in shown])))
    with st.expander("All results and biopsies"):
        sections.show(view, Section("", tables=[results_table(patient)]))


def _offer_pdf(view: View, assessment: Assessment, policies: list[Policy] | None, run: Run | None) -> None:
    key = assessment.patient.key

    def make() -> bytes:
        shown = patient_sections(assessment, policies)
        return pdf_bytes(patient_report(view.store, view.snapshot, view.question, key, shown, run))

    sections.download(view, "One-page PDF", f"patient-{key}.pdf", make, "application/pdf")
