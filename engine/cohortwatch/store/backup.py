"""Backing the store up to one file, and restoring it from one."""

import shutil
from pathlib import Path

import duckdb
import pandas as pd

from cohortwatch.errors import DataError
from cohortwatch.store.audit import AuditEntry, write_entry
from cohortwatch.store.database import DRAFT, Store, copy_database, discard, now, opened, upgrade, write_ahead_log
from cohortwatch.store.erasure import INCOMING, REPLACED, delete_erased

# A restore must not bring back an erased person or a revoked link, nor lose the record of who saw what.
_KEPT = ("erasures", "erased_keys", "links", "audit")


def backup(store: Store, target: Path) -> None:
    if target.exists():
        raise DataError(f"{target} exists already. Choose another name, so that no backup is overwritten.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.resolve().with_name(f"{target.name}.part")
    with store.locked():
        try:
            copy_database(store.path, draft)
            draft.replace(target)
        finally:
            discard(draft)


def backup_bytes(store: Store) -> bytes:
    draft = store.home / DRAFT
    with store.locked():
        try:
            copy_database(store.path, draft)
            return draft.read_bytes()
        finally:
            discard(draft)


def restore(store: Store, source: Path | bytes, entry: AuditEntry) -> list[str]:
    """Replace the store's content by a backup's, and say what was done. The replaced file is kept beside it."""
    incoming, draft = store.home / INCOMING, store.home / DRAFT
    with store.locked():
        try:
            discard(incoming)
            if isinstance(source, bytes):
                incoming.write_bytes(source)
            elif source.is_file():
                copy_database(source.resolve(), incoming, read_only=True)
            else:
                raise DataError(f"There is no file {source}. Check the name and the folder.")
            present = _present(store)
            _bring_up_to_date(incoming, present, entry)
            copy_database(incoming, draft)
            if store.path.exists():
                discard(store.home / REPLACED)
                # A copy, not a move: at no moment is the folder without a store.
                shutil.copy2(store.path, store.home / REPLACED)
            write_ahead_log(store.path).unlink(missing_ok=True)
            draft.replace(store.path)
        except duckdb.Error:
            raise DataError("That file is not a whole backup of Cohortwatch. The store is unchanged.") from None
        finally:
            discard(incoming)
            discard(draft)
    done = [f"Restored. What the store held before is in {store.home / REPLACED}, until the next restore."]
    lost = "The replaced store could not be read: erase again anyone erased since the backup, and make new links."
    return done if present else [*done, lost]


def _present(store: Store) -> dict[str, pd.DataFrame]:
    try:
        upgrade(store.path)
        with store.connection() as con:
            return {table: con.table(table).df() for table in _KEPT}
    except (DataError, duckdb.Error):
        return {}


def _bring_up_to_date(path: Path, present: dict[str, pd.DataFrame], entry: AuditEntry) -> None:
    with opened(path) as con:
        con.execute("SELECT format FROM store, snapshots LIMIT 0")
    upgrade(path)
    with opened(path) as con:
        con.begin()
        con.execute("DELETE FROM links")
        for table, rows in present.items():
            con.register("present", rows)
            if len(rows):
                con.execute(f"INSERT INTO {table} BY NAME SELECT * FROM present EXCEPT ALL SELECT * FROM {table}")
        delete_erased(con)
        write_entry(con, entry)
        # From the clock, since the generation of a damaged store is unknown and must not come round again.
        con.execute("UPDATE store SET generation = epoch_us(?::TIMESTAMP)", [now()])
        con.commit()
