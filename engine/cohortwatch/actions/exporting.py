"""Writing the reports that name patients."""

from pathlib import Path

from cohortwatch.access.actor import Actor
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.review import Review
from cohortwatch.present.reports.excel import excel_bytes
from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.review.reports import cohort_report, file_name, report_by_id, worklist_report
from cohortwatch.store.audit import record
from cohortwatch.words import file_stem


def write_reports(actor: Actor, inputs: ReviewInputs, review: Review, folder: Path) -> list[Path]:
    actor.require_team("write its reports", inputs.snapshot.cohort)
    report = cohort_report(inputs, review)
    files = {
        "review.pdf": pdf_bytes(report),
        "review.html": html_bytes(report),
        "worklist.xlsx": excel_bytes(worklist_report(inputs, review)),
    }
    return [_write(actor, inputs, folder / file_name(inputs, name), data) for name, data in files.items()]


def write_patient_report(actor: Actor, inputs: ReviewInputs, label: str, folder: Path) -> Path:
    """The Patient page's PDF under the approved model, for the patient with this hospital id."""
    actor.require_team("write its reports", inputs.snapshot.cohort)
    patient, report = report_by_id(inputs, label)
    name = file_name(inputs, f"{file_stem('patient', label)}.pdf")
    return _write(actor, inputs, folder / name, pdf_bytes(report), patient)


def _write(actor: Actor, inputs: ReviewInputs, path: Path, data: bytes, patient: str | None = None) -> Path:
    """Reports name patients, so a folder made for them is its owner's alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_bytes(data)
    record(
        inputs.store, actor.did("exported", "patient.pdf" if patient else path.name, inputs.snapshot.cohort, patient)
    )
    return path
