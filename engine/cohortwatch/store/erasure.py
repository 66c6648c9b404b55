"""Erasing one person from the store, for withdrawn consent. It overrides the immutability of snapshots."""

import json
import shutil
from pathlib import Path

from cohortwatch.errors import DataError
from cohortwatch.store.audit import AuditEntry, write_entry
from cohortwatch.store.database import (
    DRAFT,
    Connection,
    Store,
    copy_database,
    discard,
    insert_row,
    now,
    opened,
    upgrade,
)
from cohortwatch.store.erased import erased_among, fingerprint
from cohortwatch.store.frames import forget_in_frames

# Beside the store: what the last restore replaced, and the backup that is being restored.
REPLACED = "before-restore.duckdb"
INCOMING = "incoming.duckdb"


def cohorts_holding(store: Store, label: str) -> list[str]:
    return [name for (name,) in store.rows("SELECT cohort FROM persons WHERE label = ? ORDER BY 1", label)]


def check_erasable(store: Store, cohort: str, label: str) -> None:
    """Someone erased already passes, since erasing again finishes an erasure that was interrupted."""
    with store.connection() as con:
        if cohort not in cohorts_holding(store, label) and not erased_among(con, cohort, [label]):
            raise DataError(f"The cohort '{cohort}' has nobody with that id. Ids are text, so 007 is not 7.")


def erase_person(store: Store, cohort: str, label: str, entry: AuditEntry) -> None:
    """Remove the person with this hospital id from every table, saved frame and file in the store's folder."""
    with store.locked():
        check_erasable(store, cohort, label)
        _erase_from(store.path, cohort, label, entry)
        if (replaced := store.home / REPLACED).exists():
            try:
                _erase_from(replaced, cohort, label)
            except DataError:
                discard(replaced)
        discard(store.home / INCOMING)
        # A job's log or last message may name a patient.
        if (jobs := store.home / "jobs").exists():
            shutil.rmtree(jobs)


def _erase_from(path: Path, cohort: str, label: str, entry: AuditEntry | None = None) -> None:
    upgrade(path)
    with opened(path) as con:
        con.begin()
        if not erased_among(con, cohort, [label]):
            insert_row(
                con, "erasures", {"cohort": cohort, "fingerprint": fingerprint(cohort, label), "erased_at": now()}
            )
        delete_erased(con)
        if entry:
            write_entry(con, entry)
        con.execute("UPDATE store SET generation = generation + 1")
        con.commit()
    draft = path.with_name(DRAFT)
    copy_database(path, draft)
    draft.replace(path)


def delete_erased(con: Connection) -> None:
    """Delete the rows of everyone who is listed as erased. They stay in the file until it is copied."""
    tables = con.execute(
        "SELECT table_name FROM duckdb_columns() WHERE database_name = current_database() "
        "AND column_name = 'person_key' AND table_oid IN (SELECT table_oid FROM duckdb_tables())"
    ).fetchall()
    for (cohort,) in con.execute("SELECT DISTINCT cohort FROM erasures").fetchall():
        keys = dict(con.execute("SELECT label, person_key FROM persons WHERE cohort = ?", [cohort]).fetchall())
        for label in erased_among(con, cohort, list(keys)):
            forget_in_frames(con, keys[label])
            _forget_in_links(con, keys[label])
            insert_row(con, "erased_keys", {"fingerprint": fingerprint(keys[label])})
            for (table,) in tables:
                con.execute(f"DELETE FROM {_quoted(table)} WHERE person_key = ?", [keys[label]])


def _forget_in_links(con: Connection, key: str) -> None:
    for link, text in con.execute("SELECT id, scope FROM links WHERE contains(scope, ?)", [key]).fetchall():
        scope = json.loads(text)
        scope["patients"] = [one for one in scope["patients"] if one != key]
        con.execute("UPDATE links SET scope = ? WHERE id = ?", [json.dumps(scope), link])


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
