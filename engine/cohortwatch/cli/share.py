"""`cohortwatch share`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from cohortwatch.clinic.inputs import ReviewInputs
    from cohortwatch.present.summary import SharedSummary

BY = "Command line"


@click.group("share")
def command() -> None:
    """Make, list and revoke links, and write the report that may leave the team."""


def _summary_options(function: Any) -> Any:
    for option in (
        click.option("--threshold", default=10, show_default=True, help="Counts up to this are suppressed."),
        click.option("--run", help="Share this run's summary instead of the review's."),
        click.option("--snapshot", help="A snapshot's id or cut-off date (YYYY-MM-DD); default the latest."),
        click.option("--question", help="Default: the cohort's main question."),
    ):
        function = option(function)
    return function


def _summary(
    cohort: str, question: str | None, snapshot: str | None, run: str | None, threshold: int
) -> "tuple[ReviewInputs, SharedSummary]":
    from cohortwatch.access.sharing import summary_to_share
    from cohortwatch.clinic.inputs import review_inputs
    from cohortwatch.store.database import Store
    from cohortwatch.store.loads import cohort_name

    inputs = review_inputs(Store(), cohort_name(cohort), question, snapshot)
    return inputs, summary_to_share(inputs, run, threshold)


@command.command()
@click.argument("recipient")
@click.option("--role", type=click.Choice(["viewer", "clinician", "team"]), default="viewer", show_default=True)
@click.option("--cohort", help="Needed for a viewer or a clinician.")
@click.option("--site", "sites", multiple=True, help="A site whose patients a clinician may see. Repeatable.")
@click.option("--patient", "patients", multiple=True, help="The id of a patient whom a clinician may see. Repeatable.")
@click.option("--days", default=30, show_default=True, help="Until it expires.")
@_summary_options
def link(recipient: str, role: Any, cohort: str | None, sites: tuple, patients: tuple, days: int, **what: Any) -> None:
    """Make a link for RECIPIENT and print it. It cannot be shown again."""
    from cohortwatch.access.links import make_link
    from cohortwatch.access.serving import ONLY_HERE, last_serving
    from cohortwatch.access.sharing import outside_scope, team_scope
    from cohortwatch.store.database import Store

    store = Store()
    if role == "team" and (cohort or sites or patients):
        raise click.UsageError("A team link reaches everything, so it takes no cohort, site or patient.")
    if role == "team":
        scope = team_scope(recipient)
    elif cohort:
        scope = outside_scope(role, recipient, *_summary(cohort, **what), sites, patients)
    else:
        raise click.UsageError("Name the cohort to share with --cohort.")
    serving = last_serving(store)
    click.echo(serving.link(make_link(store, scope, BY, days)))
    if not serving.public_url:
        click.echo(f"{ONLY_HERE}: `cohortwatch share report` writes it.", err=True)


@command.command()
@click.argument("cohort")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .pdf or .html file.")
@_summary_options
def report(cohort: str, out: Path, **what: Any) -> None:
    """Write what a viewer sees of COHORT as one offline file."""
    from cohortwatch.present.reports.html import html_bytes
    from cohortwatch.present.reports.pdf import pdf_bytes
    from cohortwatch.present.summary import summary_document
    from cohortwatch.store.links import record

    if not (render := {".pdf": pdf_bytes, ".html": html_bytes}.get(out.suffix.lower())):
        raise click.UsageError("--out must end in .pdf or .html.")
    inputs, summary = _summary(cohort, **what)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(render(summary_document(summary)))
    record(inputs.store, BY, "exported", f"shared summary of {inputs.snapshot.cohort}")
    click.echo(f"Wrote {out}.")


@command.command("list")
def list_() -> None:
    """List the links."""
    from cohortwatch.access.listing import links_table
    from cohortwatch.store.database import Store

    table = links_table(Store())
    click.echo(table.to_string(index=False) if len(table) else "There are no links.")


@command.command()
@click.argument("id")
def revoke(id: str) -> None:
    """Revoke a link, and end its open sessions."""
    from cohortwatch.access.links import revoke_link
    from cohortwatch.store.database import Store

    revoke_link(Store(), id, BY)
    click.echo(f"Revoked {id}.")


@command.command()
def audit() -> None:
    """Print the audit log as CSV."""
    from cohortwatch.access.listing import audit_table
    from cohortwatch.present.spreadsheets import csv_bytes
    from cohortwatch.store.database import Store

    click.echo(csv_bytes(audit_table(Store()), for_excel=False), nl=False)
