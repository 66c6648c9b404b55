"""The reports of a review, as Documents made of the Sections that the pages show."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.review import Review
from cohortwatch.clinic.standing import leaving_statuses
from cohortwatch.cohort.question import Question
from cohortwatch.errors import SpecError
from cohortwatch.present.patient.assessment import assess
from cohortwatch.present.patient.person import Patient
from cohortwatch.present.patient.report import patient_sections
from cohortwatch.present.reports.document import Document
from cohortwatch.present.reports.excel import excel_bytes
from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.review import sections
from cohortwatch.present.review.appendix import appendix_section
from cohortwatch.present.review.decided import decision_section
from cohortwatch.present.review.model_check import model_check_section
from cohortwatch.present.section import Section
from cohortwatch.store.cached import fitted_cohort, records_of, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.links import record
from cohortwatch.store.snapshots import Snapshot
from cohortwatch.validation.result import Run
from cohortwatch.words import day, model_title

IDENTIFIABLE = "Names patients: for the clinical team only."


def source_of(snapshot: Snapshot, run: Run | None) -> str:
    """The snapshot and the model, for the foot of a report."""
    about = snapshot.about
    data = f"Snapshot {snapshot.id}" + (f", data to {day(about.cutoff)}." if about.cutoff else ".")
    model = f"{model_title(run.analysis, about)}, run {run.id}." if run else "No model."
    return "Simulated data. " * about.simulated + f"{data} {model}"


def state_of(review: Review) -> str:
    if closed := review.closed:
        return f"Closed by {closed.closed_by} on {day(closed.closed_at)}, with Cohortwatch {review.totals.version}."
    return "Open: not yet closed by the team."


def review_run(store: Store, review: Review) -> Run | None:
    return run_of(store, review.totals.run) if review.totals.run else None


def worklist_report(basis: ReviewInputs, review: Review) -> Document:
    records, run, totals = basis.records(), review_run(basis.store, review), review.totals
    worklist = sections.worklist_section(review, records, run)
    table = sections.worklist_table(review, records, review.reasons[review.reasons["held"] == ""])
    tables = [table, *sections.watch_tables(review, records)]
    about = basis.snapshot.about
    return Document(
        f"{about.title}: review" + (f" to {day(about.cutoff)}" if about.cutoff else ""),
        [replace(worklist, warnings=sections.alerts(totals), tables=tables)],
        f"{totals.question.title or basis.question_name}. {state_of(review)} {IDENTIFIABLE}",
        source_of(basis.snapshot, run),
    )


def cohort_report(basis: ReviewInputs, review: Review) -> Document:
    records, run, totals = basis.records(), review_run(basis.store, review), review.totals
    worklist = sections.worklist_section(review, records, run)
    text = " ".join([sections.head_line(totals), *worklist.notes])
    parts = [
        replace(sections.summary_section(totals), text=totals.question.caveat),
        replace(worklist, text=text, figures=sections.reason_figures(totals), notes=()),
    ]
    if watched := sections.watch_tables(review, records):
        parts.append(Section("Also to note", tables=watched))
    if totals.previous:
        parts.append(sections.changes_section(review.changes, records_of(basis.store, totals.previous), records))
    if run:
        parts += [model_check_section(totals), appendix_section(totals, run, fitted_cohort(basis.store, run))]
    return replace(worklist_report(basis, review), sections=parts)


def patient_report(
    store: Store, snapshot: Snapshot, question: Question, patient: str, shown: Sequence[Section], run: Run | None
) -> Document:
    """One page of a patient's Sections and their latest decisions."""
    person = records_of(store, snapshot.id).people.loc[patient]
    subtitle = [snapshot.about.title, question.title, IDENTIFIABLE]
    parts = [*shown, decision_section(store, snapshot.cohort, patient, most=3)]
    return Document(
        f"Patient {person['label']}", parts, ". ".join(filter(None, subtitle)), source_of(snapshot, run), True
    )


def write_reports(basis: ReviewInputs, review: Review, folder: Path) -> list[Path]:
    report = cohort_report(basis, review)
    files = {
        "review.pdf": pdf_bytes(report),
        "review.html": html_bytes(report),
        "worklist.xlsx": excel_bytes(worklist_report(basis, review)),
    }
    return [_write(basis, folder / file_name(basis, name), data) for name, data in files.items()]


def write_patient_report(basis: ReviewInputs, label: str, folder: Path) -> Path:
    """The Patient page's PDF under the approved model, for the patient with this hospital id."""
    store, cohort = basis.store, basis.cohort()
    keys = cohort.ids[cohort.people["label"] == label.strip()]
    if keys.empty:
        raise SpecError("No patient who is eligible for this question has that id. Check it, with any leading zeros.")
    run = run_of(store, basis.run) if basis.run else None
    patient = Patient.of(cohort, keys[0], leaving_statuses(cohort, basis.rules))
    shown = patient_sections(assess(store, patient, run, basis.protocol, basis.rules.horizon))
    report = patient_report(store, basis.snapshot, basis.question, keys[0], shown, run)
    return _write(basis, folder / file_name(basis, f"patient-{keys[0]}.pdf"), pdf_bytes(report), keys[0])


def file_name(basis: ReviewInputs, ending: str) -> str:
    """Distinct for each cohort, question and snapshot, so that a scheduled job overwrites no other month's."""
    parts = [basis.snapshot.cohort, basis.question_name, basis.snapshot.about.cutoff, basis.snapshot.id[:6]]
    stem = "-".join(str(part)[:40] for part in parts if part)
    return "".join(letter if letter.isalnum() else "-" for letter in stem) + f"-{ending}"


def _write(basis: ReviewInputs, path: Path, data: bytes, patient: str | None = None) -> Path:
    """Reports name patients, so a folder made for them is its owner's alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_bytes(data)
    record(basis.store, "Command line", "exported", "patient.pdf" if patient else path.name, patient)
    return path
