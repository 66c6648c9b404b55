"""`cohortwatch backup`, `restore` and `erase`."""

from datetime import datetime
from pathlib import Path

import click


@click.command("backup")
@click.argument("target", type=click.Path(path_type=Path))
def backup(target: Path) -> None:
    """Copy the whole store to the file TARGET, or to a dated file in the folder TARGET. The app may be running."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.upkeep import back_up
    from cohortwatch.store.database import Store

    file = target / f"cohortwatch-{datetime.now():%Y-%m-%d-%H%M%S}.duckdb" if target.is_dir() else target
    back_up(Store(), local_actor(), file)
    click.echo(f"Backed up to {file}. It holds patient data and is not encrypted.")


@click.command("restore")
@click.argument("backup", type=click.Path(dir_okay=False, path_type=Path))
@click.confirmation_option(prompt="Replace everything in the store with this backup?")
def restore(backup: Path) -> None:
    """Replace the store with BACKUP. Erasures, links and the audit log stay as they are now."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.upkeep import restore_backup
    from cohortwatch.store.database import Store

    click.echo("\n".join(restore_backup(Store(check=False), local_actor(), backup)))


@click.command("erase")
@click.argument("cohort")
@click.option("--id", "label", prompt="The person's id", help="The id in your files. Asked for if left out.")
@click.confirmation_option(prompt="Erase this person for good?")
def erase(cohort: str, label: str) -> None:
    """Erase one person of COHORT from every snapshot and stored prediction, for withdrawn consent."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions import upkeep
    from cohortwatch.store.cohorts import find_cohort
    from cohortwatch.store.database import Store

    store = Store()
    click.echo("\n".join(upkeep.erase(store, local_actor(), find_cohort(store, cohort), label.strip())))
