"""Every man of the demo has one risk: on the worklist, the Patient page, his PDF and in Python."""

import io
from dataclasses import replace

import pandas as pd
import pytest
from pypdf import PdfReader

import cohortwatch as cw
from cohortwatch.clinic.assessment import assess_on_record
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.review import scored_review
from cohortwatch.clinic.worklist import BIOPSY_OVERDUE
from cohortwatch.demos.bundle import install_on_first_start
from cohortwatch.present.patient.risk import risk_name
from cohortwatch.present.patient.summary import summary_section
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.review.reports import patient_report, report_by_id
from cohortwatch.store.cached import run_of
from cohortwatch.words import percent


def text_of(report):
    return " ".join(PdfReader(io.BytesIO(pdf_bytes(report))).pages[0].extract_text().split())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cohortwatch.errors.CohortwatchWarning")
def test_every_man_of_the_demo_has_one_risk(store, open_page, monkeypatch):
    install_on_first_start(store)
    inputs = review_inputs(store, "prostate")
    cohort, review, run = inputs.cohort(), scored_review(inputs), run_of(store, inputs.run)
    labels, worklist = cohort.people["label"], review.scores.set_index("id")["risk"]
    overdue = set(review.reasons.loc[review.reasons["reason"] == BIOPSY_OVERDUE, "id"])
    model = cw.Model(run, cw.stored("prostate", snapshot=run.analysis.cohort.snapshot))
    current = cw.stored("prostate")

    def in_python(horizon, ids=None):
        table = model.predict(horizons=[horizon], ids=ids, cohort=current, bands=False)
        return table[table["outcome"] == cohort.event].set_index("id")["risk"]

    python = in_python(inputs.rules.horizon)
    assert set(python.index) == set(labels[inputs.today().times.index]) and len(worklist) > 300

    expected = {}
    # Charts and schedules are nearly all of the time, and show no risk. The sample below has them.
    with monkeypatch.context() as patch:
        patch.setattr("cohortwatch.present.patient.summary.marker_charts", lambda *_: [])
        patch.setattr("cohortwatch.present.patient.summary.risk_chart", lambda *_: None)
        for key in inputs.today().times.index:
            found = assess_on_record(inputs, Patient.of(cohort, key, inputs.rules), run)
            section = replace(summary_section(found), charts=())
            figures = {figure.label: figure.value for figure in section.figures}
            assert key not in overdue or BIOPSY_OVERDUE in figures
            assert found.looks_ahead == (key in worklist)
            if key not in worklist:
                assert pd.isna(python[labels[key]]) or len(found.to_repeat)
                continue
            if found.ahead < inputs.rules.horizon:
                # Near the reach the clinic looks less far ahead, and says so. Python gives that risk if asked for it.
                assert pd.isna(python[labels[key]])
                python[labels[key]] = in_python(found.ahead, [labels[key]]).item()
            assert [found.risk(found.ahead)["risk"], python[labels[key]]] == pytest.approx(
                [worklist[key]] * 2, rel=1e-5
            )
            name, value = expected[key] = risk_name(found), percent(worklist[key])
            assert figures[name] == value
            assert f"{value} {name}" in text_of(
                patient_report(store, inputs.snapshot, inputs.question, key, [section], run)
            )

    for key in review.reasons[review.reasons["id"].isin(expected)].drop_duplicates("reason")["id"]:
        name, value = expected[key]
        page = open_page(store, "patient", cohort="prostate", patient=key)
        assert {figure.label: figure.value for figure in page.metric}[name] == value
        assert f"{value} {name}" in text_of(report_by_id(inputs, labels[key])[1])
