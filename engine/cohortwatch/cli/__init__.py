"""The `cohortwatch` command. A command's module imports the engine inside its function, so `--help` is quick."""

import os
import sys
from importlib import import_module

import click

from cohortwatch.errors import CohortwatchError
from cohortwatch.version import __version__

# Each command is the attribute `command` of the module named beside it.
COMMANDS = {
    "app": "app",
    "run": "run",
    "import": "load",
    "review": "review",
    "report": "report",
    "share": "share",
    "study": "study",
    "backup": "backup",
    "restore": "restore",
    "erase": "erase",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"cohortwatch.cli.{COMMANDS[name]}").command if name in COMMANDS else None


@click.group(cls=Commands)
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
