"""`cohortwatch import`."""

from datetime import datetime
from pathlib import Path

import click

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("import")
@click.argument("cohort")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--mapping", type=_FILE, help="A TOML file whose [cohort] table names the files, columns and question.")
@click.option("--cutoff", type=click.DateTime(["%Y-%m-%d"]), help="The extract's date. Default: its latest date.")
@click.option("--queries", type=_FILE, help="Write the query list to this CSV file.")
@click.option("--accept-new-codes", is_flag=True, help="Load although a covariate has a code not met before.")
def load(
    cohort: str,
    files: tuple[Path, ...],
    mapping: Path | None,
    cutoff: datetime | None,
    queries: Path | None,
    accept_new_codes: bool,
) -> None:
    """Load FILES, or a folder of them, into COHORT by its saved mapping. The first load takes --mapping instead."""
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.loading import cohort_name, load_by_file, load_extract
    from cohortwatch.present.account import query_list
    from cohortwatch.present.spreadsheets import csv_bytes
    from cohortwatch.store.database import Store

    if bool(files) == bool(mapping):
        raise click.UsageError("Give either the extract's files, or --mapping with a file that names them.")
    store, day = Store(), cutoff.date() if cutoff else None
    if mapping:
        loaded = load_by_file(store, local_actor(), cohort, mapping, day)
    else:
        loaded = load_extract(store, local_actor(), cohort_name(cohort), files, day, accept_new_codes)
    for sentence in loaded.account.sentences():
        click.echo(sentence)
    if loaded.new:
        click.echo(f"Saved as snapshot {loaded.snapshot} of '{cohort_name(cohort)}'.")
    else:
        click.echo(f"The store has these data already, as snapshot {loaded.snapshot}.")
    if queries:
        queries.write_bytes(csv_bytes(query_list(loaded.account)))
