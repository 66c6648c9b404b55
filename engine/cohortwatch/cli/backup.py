"""`cohortwatch backup`."""

from datetime import datetime
from pathlib import Path

import click


@click.command("backup")
@click.argument("target", type=click.Path(path_type=Path))
def command(target: Path) -> None:
    """Copy the whole store to the file TARGET, or to a dated file in the folder TARGET. The app may be running."""
    from cohortwatch.store.backup import backup
    from cohortwatch.store.database import Store

    file = target / f"cohortwatch-{datetime.now():%Y-%m-%d-%H%M%S}.duckdb" if target.is_dir() else target
    backup(Store(), file)
    click.echo(f"Backed up to {file}. It holds patient data and is not encrypted.")
