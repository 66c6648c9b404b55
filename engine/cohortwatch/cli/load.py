"""`cohortwatch import` and `redcap`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

_FILE = click.Path(dir_okay=False, path_type=Path)


def load_options(function: Any) -> Any:
    """The options of a load, which `review` takes too."""
    for name, help in (
        ("--accept-changes", "Load although the files are grossly unlike the current data. The audit log records it."),
        ("--accept-new-codes", "Load although the site or a covariate has a code not met before."),
        ("--correction", "The files replace any data of a later date."),
        ("--only-new", "The files hold only what is new, and are added to the current data."),
    ):
        function = click.option(name, is_flag=True, help=help)(function)
    dated = click.DateTime(["%Y-%m-%d"])
    return click.option("--cutoff", type=dated, help="The extract's date. Default: its latest date.")(function)


@click.command("import")
@click.argument("cohort")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--mapping", type=_FILE, help="A TOML file whose [cohort] table names the files, columns and question.")
@click.option("--queries", type=_FILE, help="Write the query list to this CSV file.")
@load_options
def load(
    cohort: str,
    files: tuple[Path, ...],
    mapping: Path | None,
    queries: Path | None,
    cutoff: datetime | None,
    **how: bool,
) -> None:
    """Load FILES, or a folder of them, into COHORT by its saved mapping. The first load takes --mapping instead.

    A cohort that is read from a database or from REDCap needs no files.
    """
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.loading import LoadOptions, load_by_file, load_extract
    from cohortwatch.files import write_whole
    from cohortwatch.present.account import query_list
    from cohortwatch.present.spreadsheets import csv_bytes
    from cohortwatch.store.cohorts import find_cohort
    from cohortwatch.store.database import Store

    if files and mapping:
        raise click.UsageError("Give either the extract's files, or --mapping with a file that names them.")
    store, day, options = Store(), cutoff.date() if cutoff else None, LoadOptions(**how)
    if mapping:
        loaded = load_by_file(store, local_actor(), cohort, mapping, day, options)
    else:
        loaded = load_extract(store, local_actor(), find_cohort(store, cohort), files, day, options)
    click.echo("\n".join([*loaded.account.sentences(), *loaded.said]))
    if queries:
        write_whole({queries: csv_bytes(query_list(loaded.account))})


@click.command("redcap")
@click.argument("url")
@click.option("--token-in", default="REDCAP_TOKEN", show_default=True, help="The environment variable with the token.")
@click.option("--out", required=True, type=_FILE, help="The TOML file to write.")
def redcap(url: str, token_in: str, out: Path) -> None:
    """Propose a mapping for the REDCap project whose API is at URL. Nothing is loaded."""
    import tomli_w

    from cohortwatch.base import checked
    from cohortwatch.cohort.mapping import Connections
    from cohortwatch.files import write_whole
    from cohortwatch.importing.feeds.redcap_proposal import propose_for_redcap

    if out.exists():
        raise click.UsageError(f"{out} exists already. Choose another name, so that no mapping is overwritten.")
    keys, obstacle = propose_for_redcap(checked(Connections, {"redcap": token_in, "redcap_url": url}, "The project"))
    write_whole({out: tomli_w.dumps({"cohort": keys}).encode()})
    click.echo(f"Wrote {out}. Check its columns and events, then load it with `cohortwatch import NAME --mapping`.")
    if obstacle:
        click.echo(f"It is not complete: {obstacle}")
