"""`cohortwatch report`."""

from pathlib import Path

import click


@click.command("report")
@click.argument("cohort")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the reports.")
@click.option("--question", help="The question's name; default the cohort's main one.")
@click.option("--snapshot", help="A snapshot's id or cut-off date (YYYY-MM-DD); default the latest.")
@click.option("--patient", metavar="ID", help="Write this patient's one-page PDF instead.")
def command(cohort: str, out: Path, question: str | None, snapshot: str | None, patient: str | None) -> None:
    """Write a review's PDF, HTML and Excel reports, or one patient's PDF."""
    from cohortwatch.clinic.inputs import review_inputs
    from cohortwatch.clinic.review import scored_review
    from cohortwatch.present.review.reports import write_patient_report, write_reports
    from cohortwatch.present.theme import skip_chart_checks
    from cohortwatch.store.database import Store
    from cohortwatch.store.loads import cohort_name

    skip_chart_checks()
    inputs = review_inputs(Store(), cohort_name(cohort), question, snapshot)
    paths = (
        [write_patient_report(inputs, patient, out)] if patient else write_reports(inputs, scored_review(inputs), out)
    )
    for path in paths:
        click.echo(f"Wrote {path}")
