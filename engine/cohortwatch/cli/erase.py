"""`cohortwatch erase`."""

import click


@click.command("erase")
@click.argument("cohort")
@click.option("--id", "label", prompt="The person's id", help="The id in your files. Asked for if left out.")
@click.confirmation_option(prompt="Erase this person for good?")
def command(cohort: str, label: str) -> None:
    """Erase one person of COHORT from every snapshot and stored prediction, for withdrawn consent."""
    from cohortwatch.jobs.upkeep import erase
    from cohortwatch.store.database import Store

    click.echo("\n".join(erase(Store(), cohort, label.strip())))
