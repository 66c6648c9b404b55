"""A store's tables as Parquet files: the form in which the demos ship."""

from pathlib import Path

from cohortwatch.store.database import Store

_OF_ONE_STORE = ("store", "links", "audit")


def is_new(store: Store) -> bool:
    """Whether the store has never held a cohort or been served."""
    return not store.rows("SELECT 1 FROM snapshots UNION ALL SELECT 1 FROM links LIMIT 1")


def export_tables(store: Store, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.parquet"):
        old.unlink()
    with store.connection() as con:
        for (table,) in con.execute("SHOW TABLES").fetchall():
            if table not in _OF_ONE_STORE:
                con.table(table).write_parquet(str(folder / f"{table}.parquet"), compression="zstd")


def import_tables(store: Store, folder: Path) -> None:
    with store.transaction() as con:
        for file in sorted(folder.glob("*.parquet")):
            con.execute(f'INSERT INTO "{file.stem}" BY NAME SELECT * FROM read_parquet(?)', [str(file)])
