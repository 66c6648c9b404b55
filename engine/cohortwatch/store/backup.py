"""Backing the store up to one file, and restoring it from one."""

import shutil
from datetime import datetime
from pathlib import Path

import duckdb
import pandas as pd

from cohortwatch.errors import DataError
from cohortwatch.files import patiently, write_whole
from cohortwatch.store import erasure_list
from cohortwatch.store.audit import AuditEntry, write_entry
from cohortwatch.store.database import (
    DRAFT,
    INCOMING,
    Store,
    copy_database,
    discard,
    now,
    opened,
    upgrade,
    write_ahead_log,
)
from cohortwatch.store.erasure import REPLACED, delete_erased, replaced_stores
from cohortwatch.store.faults import Damaged

# A restore must not bring back an erased person or a revoked link, nor lose the record of who saw what.
# The settings of no cohort are the server's own, such as its address.
_KEPT = dict.fromkeys(("erasures", "erased_keys", "links", "audit"), "true") | {"settings": "cohort = ''"}
_OF_THIS_SERVER = ("links", "settings")


def backup(store: Store, target: Path) -> None:
    if target.exists():
        raise DataError(f"{target} exists already. Choose another name, so that no backup is overwritten.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.resolve().with_name(f"{target.name}.part")
    with store.locked():
        try:
            copy_database(store.path, draft)
            patiently(draft.replace, target)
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
            present = _present(store)
            _take_in(source, incoming, present, entry)
            copy_database(incoming, draft)
            _keep_replaced(store)
            patiently(write_ahead_log(store.path).unlink, missing_ok=True)
            patiently(draft.replace, store.path)
        finally:
            discard(incoming)
            discard(draft)
        with store.connection() as con:
            erasure_list.write_out(con, store.home)
    said = [f"Restored. What the store held before is in {store.home / REPLACED}."]
    if len(replaced_stores(store)) > 1:
        said.append("Beside it is what earlier restores replaced: delete those files once you are sure.")
    if present is None:
        said.append("The replaced store could not be read, so make new links. Erased people stay erased.")
    return said


def _present(store: Store) -> dict[str, pd.DataFrame] | None:
    """None if the store is damaged."""
    try:
        upgrade(store.path)
        with store.connection() as con:
            return {table: con.execute(f"FROM {table} WHERE {rows}").df() for table, rows in _KEPT.items()}
    except (Damaged, duckdb.Error):
        return None


def _take_in(source: Path | bytes, path: Path, present: dict[str, pd.DataFrame] | None, entry: AuditEntry) -> None:
    """Copy a backup to `path`, and bring it up to date."""
    if isinstance(source, Path) and not source.is_file():
        raise DataError(f"There is no file {source}. Check the name and the folder.")
    try:
        discard(path)
        if isinstance(source, bytes):
            write_whole({path: source})
        else:
            copy_database(source.resolve(), path, read_only=True)
        with opened(path) as con:
            con.execute("SELECT format FROM store, snapshots LIMIT 0")
        upgrade(path)
        with opened(path) as con:
            con.begin()
            for table in _OF_THIS_SERVER:
                con.execute(f"DELETE FROM {table} WHERE {_KEPT[table]}")
            for table, rows in (present or {}).items():
                con.register("present", rows)
                if len(rows):
                    con.execute(f"INSERT INTO {table} BY NAME SELECT * FROM present EXCEPT ALL SELECT * FROM {table}")
            erasure_list.bring_in(con, path.parent)
            delete_erased(con)
            write_entry(con, entry)
            # From the clock, since the generation of a damaged store is unknown and must not come round again.
            con.execute("UPDATE store SET generation = epoch_us(?::TIMESTAMP)", [now()])
            con.commit()
    except (Damaged, duckdb.Error):
        raise DataError("That file is not a whole backup of Cohortwatch. The store is unchanged.") from None


def _keep_replaced(store: Store) -> None:
    """What an earlier restore replaced may be the only copy of later data, so it is never overwritten."""
    replaced, copy = store.home / REPLACED, store.home / INCOMING
    discard(copy)
    # A copy, not a move: at no moment is the folder without a store.
    shutil.copyfile(store.path, copy)
    copy.chmod(0o600)
    if replaced.exists():
        written = datetime.fromtimestamp(replaced.stat().st_mtime)
        patiently(replaced.rename, replaced.with_stem(f"{replaced.stem}-{written:%Y-%m-%d-%H%M%S-%f}"))
    patiently(copy.replace, replaced)
    if write_ahead_log(store.path).exists():
        shutil.copy2(write_ahead_log(store.path), write_ahead_log(replaced))
