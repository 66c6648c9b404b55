"""`cohortwatch run`."""

from pathlib import Path

import click


@click.command("run")
@click.argument("analysis", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the results.")
@click.option("--workers", default=1, show_default=True, type=click.IntRange(1), help="Processes for validation.")
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Validate on this Dask cluster instead. The cohort's data are sent to it, encrypted only over tls://.",
)
def run(analysis: Path, out: Path, workers: int, scheduler: str | None) -> None:
    """Fit and validate the model of an analysis file."""
    from cohortwatch.actions.analysis_files import all_notes, run_file, write_run
    from cohortwatch.parallel import cluster

    with cluster(scheduler):
        run, _, queries = run_file(analysis, workers)
    write_run(run, queries, out)
    for note in all_notes(run):
        click.echo(note)
    click.echo(f"Fitted {run.fit.summary.subjects} people with {run.fit.summary.events} events. Results are in {out}.")
