"""The reports of a review, as Documents made of the Sections that the pages show."""

from collections.abc import Sequence
from dataclasses import replace

from cohortwatch.clinic.assessment import assess_on_record
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.patient import Patient, find_patient
from cohortwatch.clinic.review import Review
from cohortwatch.cohort.question import Question
from cohortwatch.errors import SpecError
from cohortwatch.present.account import account_section, lost_table
from cohortwatch.present.patient.report import patient_sections
from cohortwatch.present.reports.document import Document
from cohortwatch.present.review import sections
from cohortwatch.present.review.appendix import appendix_section
from cohortwatch.present.review.decided import decision_section
from cohortwatch.present.review.model_check import model_check_section
from cohortwatch.present.review.trends import trend_sections
from cohortwatch.present.section import Section
from cohortwatch.store.accounts import load_account
from cohortwatch.store.cached import fitted_cohort, records_of, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.snapshots import Snapshot
from cohortwatch.validation.result import Run
from cohortwatch.words import day, file_stem, model_title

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


def account_sections(inputs: ReviewInputs) -> list[Section]:
    """What became of every row of the snapshot's files, if it came from files."""
    if (account := load_account(inputs.store, inputs.snapshot.id)) is None:
        return []
    section = replace(account_section(account), warnings=())
    return [replace(section, tables=[lost_table(account), *section.tables]) if len(account.lost) else section]


def worklist_report(inputs: ReviewInputs, review: Review) -> Document:
    records, run, totals = inputs.records(), review_run(inputs.store, review), review.totals
    worklist = sections.worklist_section(review, records, run)
    table = sections.worklist_table(review, records, review.reasons[review.reasons["held"] == ""])
    tables = [table, *sections.watch_tables(review, records)]
    tables += [one for section in account_sections(inputs) for one in section.tables]
    about = inputs.snapshot.about
    return Document(
        f"{about.title}: review" + (f" to {day(about.cutoff)}" if about.cutoff else ""),
        [replace(worklist, warnings=sections.alerts(totals), tables=tables)],
        f"{totals.question.title or inputs.question_name}. {state_of(review)} {IDENTIFIABLE}",
        source_of(inputs.snapshot, run),
    )


def cohort_report(inputs: ReviewInputs, review: Review) -> Document:
    records, run, totals = inputs.records(), review_run(inputs.store, review), review.totals
    worklist = sections.worklist_section(review, records, run)
    text = " ".join([sections.head_line(totals), *worklist.notes])
    parts = [
        replace(sections.summary_section(totals), text=totals.question.caveat),
        *trend_sections(inputs, review),
        replace(worklist, text=text, figures=sections.reason_figures(totals), notes=()),
    ]
    if watched := sections.watch_tables(review, records):
        parts.append(Section("Also to note", tables=watched))
    if totals.previous:
        parts.append(sections.changes_section(review.changes, records_of(inputs.store, totals.previous), records))
    parts += account_sections(inputs)
    if run:
        parts += [model_check_section(totals), appendix_section(totals, run, fitted_cohort(inputs.store, run))]
    return replace(worklist_report(inputs, review), sections=parts)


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


def report_by_id(inputs: ReviewInputs, label: str) -> tuple[str, Document]:
    """The key of the patient with this hospital id, and their page under the approved model."""
    store, cohort = inputs.store, inputs.cohort()
    if (key := find_patient(cohort.people["label"], label)) is None:
        raise SpecError("No patient who is eligible for this question has that id. Check it, with any leading zeros.")
    run = run_of(store, inputs.run) if inputs.run else None
    patient = Patient.of(cohort, key, inputs.rules)
    shown = patient_sections(assess_on_record(inputs, patient, run))
    return key, patient_report(store, inputs.snapshot, inputs.question, key, shown, run)


def file_name(inputs: ReviewInputs, ending: str) -> str:
    """Distinct for each cohort, question and snapshot, so that a scheduled job overwrites no other month's."""
    parts = [inputs.snapshot.cohort, inputs.question_name, inputs.snapshot.about.cutoff, inputs.snapshot.id[:6]]
    return f"{file_stem(*parts)}-{ending}"
