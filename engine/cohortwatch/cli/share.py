"""`cohortwatch share`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cohortwatch.cli.cohorts import open_cohort

if TYPE_CHECKING:
    from cohortwatch.clinic.inputs import ReviewInputs
    from cohortwatch.present.summary import SharedSummary


@click.group("share")
def share() -> None:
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
    from cohortwatch.actions.sharing import summary_to_share
    from cohortwatch.clinic.inputs import review_inputs

    store, _, name = open_cohort(cohort)
    inputs = review_inputs(store, name, question, snapshot)
    return inputs, summary_to_share(inputs, run, threshold)


@share.command()
@click.argument("recipient")
@click.option("--role", type=click.Choice(["viewer", "clinician", "team"]), default="viewer", show_default=True)
@click.option("--cohort", help="Needed for a viewer or a clinician.")
@click.option("--site", "sites", multiple=True, help="A site whose patients a clinician may see. Repeatable.")
@click.option("--patient", "patients", multiple=True, help="The id of a patient whom a clinician may see. Repeatable.")
@click.option("--days", default=30, show_default=True, help="Until it expires.")
@_summary_options
def link(recipient: str, role: Any, cohort: str | None, sites: tuple, patients: tuple, days: int, **what: Any) -> None:
    """Make a link for RECIPIENT and print it. It cannot be shown again."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.access.serving import ONLY_HERE, last_serving
    from cohortwatch.actions.sharing import make_link, outside_scope, team_scope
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
    click.echo(serving.link(make_link(store, local_actor(), scope, days)))
    if not serving.public_url:
        click.echo(f"{ONLY_HERE}: `cohortwatch share report` writes it.", err=True)


@share.command()
@click.argument("cohort")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .pdf or .html file.")
@_summary_options
def report(cohort: str, out: Path, **what: Any) -> None:
    """Write what a viewer sees of COHORT as one offline file."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.sharing import write_summary

    if out.suffix.lower() not in (".pdf", ".html"):
        raise click.UsageError("--out must end in .pdf or .html.")
    inputs, summary = _summary(cohort, **what)
    write_summary(inputs.store, local_actor(), inputs.snapshot.cohort, summary, out)
    click.echo(f"Wrote {out}.")


@share.command("list")
def list_() -> None:
    """List the links."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.access.listing import links_table
    from cohortwatch.store.database import Store

    table = links_table(Store(), local_actor())
    click.echo(table.to_string(index=False) if len(table) else "There are no links.")


@share.command()
@click.argument("id")
def revoke(id: str) -> None:
    """Revoke a link, and end its open sessions."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.sharing import revoke_link
    from cohortwatch.store.database import Store

    revoke_link(Store(), local_actor(), id)
    click.echo(f"Revoked {id}.")


@share.command()
def audit() -> None:
    """Print the audit log as CSV."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.access.listing import audit_table
    from cohortwatch.present.spreadsheets import csv_bytes
    from cohortwatch.store.database import Store

    click.echo(csv_bytes(audit_table(Store(), local_actor()), for_excel=False), nl=False)
