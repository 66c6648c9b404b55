"""The store's formats. Each migration leads from the one before to its own number, in one transaction.

A migration speaks only SQL and plain JSON: the engine's types go on changing, and one that is released never does.
"""

from collections.abc import Callable

from duckdb import DuckDBPyConnection

from cohortwatch.store.migrations import m01_first_tables, m02_actors, m03_shared_runs, m04_corrections

MIGRATIONS: dict[int, Callable[[DuckDBPyConnection], None]] = {
    1: m01_first_tables.migrate,
    2: m02_actors.migrate,
    3: m03_shared_runs.migrate,
    4: m04_corrections.migrate,
}


def latest_format() -> int:
    return max(MIGRATIONS)


def format_of(con: DuckDBPyConnection) -> int:
    """0 for an empty database."""
    if ("store",) not in con.execute("SHOW TABLES").fetchall():
        return 0
    return int(con.execute("SELECT format FROM store").fetchall()[0][0])


def migrate(con: DuckDBPyConnection, to: int | None = None) -> None:
    for number in range(format_of(con) + 1, (to or latest_format()) + 1):
        con.begin()
        MIGRATIONS[number](con)
        con.execute("UPDATE store SET format = ?", [number])
        con.commit()
