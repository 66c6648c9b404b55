"""A store's tables as Parquet files: the form in which the demos ship."""

from pathlib import Path

from cohortwatch.store.database import Connection, Store, scratch_database
from cohortwatch.store.migrations import latest_format, migrate

_OF_ONE_STORE = ("store", "links", "audit")
_FORMAT = "format.txt"


def is_new(store: Store) -> bool:
    """Whether the store has never held a cohort or been served."""
    return not store.rows("SELECT 1 FROM snapshots UNION ALL SELECT 1 FROM links LIMIT 1")


def export_tables(store: Store, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.parquet"):
        old.unlink()
    with store.connection() as con:
        for table in _shared_tables(con):
            con.table(table).write_parquet(str(folder / f"{table}.parquet"), compression="zstd")
    (folder / _FORMAT).write_text(f"{latest_format()}\n")


def import_tables(store: Store, folder: Path) -> None:
    """The files may be of an older format, so they are migrated in memory first."""
    with store.locked(), scratch_database() as (scratch, name):
        migrate(scratch, to=int((folder / _FORMAT).read_text()))
        for file in sorted(folder.glob("*.parquet")):
            scratch.execute(f'INSERT INTO "{file.stem}" BY NAME SELECT * FROM read_parquet(?)', [str(file)])
        migrate(scratch)
        with store.transaction() as con:
            for table in _shared_tables(con):
                con.execute(f'INSERT INTO "{table}" BY NAME SELECT * FROM {name}."{table}"')


def _shared_tables(con: Connection) -> list[str]:
    return [table for (table,) in con.execute("SHOW TABLES").fetchall() if table not in _OF_ONE_STORE]
