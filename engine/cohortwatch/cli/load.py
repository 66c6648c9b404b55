"""`cohortwatch import`."""

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from cohortwatch.store.database import Store
    from cohortwatch.store.loads import Loaded

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("import")
@click.argument("cohort")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--mapping", type=_FILE, help="A TOML file whose [cohort] table names the files, columns and question.")
@click.option("--cutoff", type=click.DateTime(["%Y-%m-%d"]), help="The extract's date. Default: its latest date.")
@click.option("--queries", type=_FILE, help="Write the query list to this CSV file.")
@click.option("--accept-new-codes", is_flag=True, help="Load although a covariate has a code not met before.")
def command(
    cohort: str,
    files: tuple[Path, ...],
    mapping: Path | None,
    cutoff: datetime | None,
    queries: Path | None,
    accept_new_codes: bool,
) -> None:
    """Load FILES, or a folder of them, into COHORT by its saved mapping. The first load takes --mapping instead."""
    from cohortwatch.present.account import query_list
    from cohortwatch.present.spreadsheets import csv_bytes
    from cohortwatch.store.database import Store
    from cohortwatch.store.loads import cohort_name, load_extract

    if bool(files) == bool(mapping):
        raise click.UsageError("Give either the extract's files, or --mapping with a file that names them.")
    store, day = Store(), cutoff.date() if cutoff else None
    if mapping:
        loaded = _by_file(store, cohort, mapping, day)
    else:
        loaded = load_extract(store, cohort_name(cohort), files, day, accept_new_codes)
    for sentence in loaded.account.sentences():
        click.echo(sentence)
    if loaded.new:
        click.echo(f"Saved as snapshot {loaded.snapshot} of '{cohort_name(cohort)}'.")
    else:
        click.echo(f"The store has these data already, as snapshot {loaded.snapshot}.")
    if queries:
        queries.write_bytes(csv_bytes(query_list(loaded.account)))


def _by_file(store: "Store", title: str, path: Path, cutoff: date | None) -> "Loaded":
    from cohortwatch.analysis.file import CohortSpec, read_toml
    from cohortwatch.base import checked
    from cohortwatch.errors import SpecError
    from cohortwatch.store.loads import cohort_name, main_question, read_extract, save_load, with_main_question

    spec = checked(CohortSpec, read_toml(path).get("cohort", {}), f"The [cohort] table of {path.name}")
    cohort = cohort_name(title)
    earlier = main_question(store, cohort)
    if (question := spec.question if spec.question.causes else earlier) is None:
        raise SpecError(f"{path.name} does not say what counts as the event. Add `events` or `biopsy_events`.")
    reading = read_extract(store, cohort, spec.beside(path.parent), question, cutoff=cutoff)
    return save_load(store, cohort, reading, None if earlier else title, with_main_question(store, cohort, question))
