"""The `cohortwatch` command. Each command imports the engine inside its function, so `--help` is quick."""

import os
import sys

import click

from cohortwatch.cli import app, load, review, run, share, study, upkeep
from cohortwatch.errors import CohortwatchError
from cohortwatch.version import __version__

COMMANDS = (
    app.app,
    run.run,
    load.load,
    review.review,
    review.report,
    share.share,
    study.study,
    upkeep.backup,
    upkeep.restore,
    upkeep.erase,
)


@click.group(commands=COMMANDS)
@click.version_option(__version__, prog_name="cohortwatch")
def cohortwatch() -> None:
    """Risk models, biopsy schedules and monthly reviews for surveillance cohorts.

    The store lives in your data folder, or in COHORTWATCH_HOME.
    """


def main() -> None:
    # The models' matrices are small: a threaded BLAS only slows them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        cohortwatch(prog_name="cohortwatch")
    except (CohortwatchError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
