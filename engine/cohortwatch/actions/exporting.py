"""Writing the reports that name patients."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cohortwatch.access.actor import Actor
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.review import Review
from cohortwatch.errors import DataError
from cohortwatch.files import write_whole
from cohortwatch.present.reports.excel import excel_bytes
from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.review.reports import cohort_report, file_name, report_by_id, worklist_report
from cohortwatch.store.audit import record
from cohortwatch.store.snapshots import every_snapshot
from cohortwatch.words import file_stem


def write_reports(actor: Actor, inputs: ReviewInputs, review: Review, folder: Path) -> list[Path]:
    """The reports of data that have since been set aside go from the folder, unless their review was closed."""
    actor.require_team("write its reports", inputs.snapshot.cohort)
    report = cohort_report(inputs, review)
    files = {
        "review.pdf": pdf_bytes(report),
        "review.html": html_bytes(report),
        "worklist.xlsx": excel_bytes(worklist_report(inputs, review)),
    }
    store, cohort = inputs.store, inputs.snapshot.cohort
    set_aside = [one for one in every_snapshot(store, cohort) if not (one.in_force or one.reviewed)]
    stale = [folder / file_name(replace(inputs, snapshot=one), name) for one in set_aside for name in files]
    return _write(actor, inputs, {folder / file_name(inputs, name): data for name, data in files.items()}, stale)


def write_patient_report(actor: Actor, inputs: ReviewInputs, label: str, folder: Path) -> Path:
    """The Patient page's PDF under the approved model, for the patient with this hospital id."""
    actor.require_team("write its reports", inputs.snapshot.cohort)
    patient, report = report_by_id(inputs, label)
    name = file_name(inputs, f"{file_stem('patient', label)}.pdf")
    return _write(actor, inputs, {folder / name: pdf_bytes(report)}, patient=patient)[0]


def _write(
    actor: Actor, inputs: ReviewInputs, files: dict[Path, bytes], stale: Sequence[Path] = (), patient: str | None = None
) -> list[Path]:
    store = inputs.store
    with store.transaction():
        if store.generation() != inputs.generation:
            raise DataError("Someone was erased, or the store otherwise changed, during this review. Run it again.")
        for path in files:
            record(
                store, actor.did("exported", "patient.pdf" if patient else path.name, inputs.snapshot.cohort, patient)
            )
        write_whole(files, stale)
    return list(files)
