"""`cohortwatch restore`."""

from pathlib import Path

import click


@click.command("restore")
@click.argument("backup", type=click.Path(dir_okay=False, path_type=Path))
@click.confirmation_option(prompt="Replace everything in the store with this backup?")
def command(backup: Path) -> None:
    """Replace the store with BACKUP. Erasures, links and the audit log stay as they are now."""
    from cohortwatch.jobs.upkeep import restore_backup
    from cohortwatch.store.database import Store

    click.echo("\n".join(restore_backup(Store(check=False), backup)))
