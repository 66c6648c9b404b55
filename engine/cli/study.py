"""`cohortwatch study`."""

import click


@click.command("study")
@click.argument("name", type=click.Choice(["screening", "binary", "policies"]))
def command(name: str) -> None:
    """Rerun a paper's simulation study."""
    raise click.UsageError(f"The {name} study cannot be run yet.")
