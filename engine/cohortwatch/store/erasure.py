"""Erasing one person from the store, for withdrawn consent. It overrides the immutability of snapshots."""

import json
from contextlib import suppress
from pathlib import Path

from cohortwatch.cohort.ids import plain_id
from cohortwatch.errors import DataError
from cohortwatch.store import erasure_list
from cohortwatch.store.audit import AuditEntry, write_entry
from cohortwatch.store.database import (
    Connection,
    Store,
    discard,
    insert_row,
    now,
    opened,
    rewritten,
    tables_with,
    upgrade,
)
from cohortwatch.store.erased import erased_among, fingerprint
from cohortwatch.store.faults import Damaged
from cohortwatch.store.frames import forget_in_frames

# Beside the store: what the last restore replaced. What earlier ones did has a time added to this name.
REPLACED = "before-restore.duckdb"


def replaced_stores(store: Store) -> list[Path]:
    return sorted(store.home.glob("before-restore*.duckdb"))


def cohorts_holding(store: Store, label: str) -> list[str]:
    return [name for (name,) in store.rows("SELECT cohort FROM persons WHERE label = ? ORDER BY 1", label)]


def spellings_to_erase(store: Store, cohort: str, label: str) -> set[str]:
    """Every spelling of the person's id. Someone erased already passes, since that finishes an interrupted erasure."""
    with store.connection() as con:
        # Any id like theirs that is left is someone else's.
        if erased_among(con, cohort, [label]):
            return {label}
        spellings, known = _spellings(con, cohort, label)
        if known:
            return spellings
    # The person may have joined after the backup that has since been restored.
    for path in replaced_stores(store):
        with suppress(Damaged), store.locked(), opened(path) as con:
            if _spellings(con, cohort, label)[1]:
                return spellings
    raise DataError(f"The cohort '{cohort}' has nobody with that id.")


def _spellings(con: Connection, cohort: str, label: str) -> tuple[set[str], bool]:
    """And whether the cohort has any of them. Ids that stand side by side in one snapshot are different people's."""
    labels = con.execute("SELECT label FROM persons WHERE cohort = ?", [cohort]).fetchall()
    alike = [one for (one,) in labels if plain_id(one) == plain_id(label)]
    together = con.execute(
        "SELECT list(label) FROM people JOIN persons USING (person_key) WHERE cohort = ? AND list_contains(?, label) "
        "GROUP BY snapshot HAVING count(*) > 1",
        [cohort, alike or [label]],
    ).fetchall()
    distinct = {one for (group,) in together for one in group}
    if distinct and label not in distinct:
        raise DataError("Several people have ids that differ from that one only by zeros or capitals. Give it exactly.")
    return {label, plain_id(label), *alike} - (distinct - {label}), bool(alike)


def erase_person(store: Store, cohort: str, label: str, entry: AuditEntry) -> None:
    """Remove the person with this hospital id from every table, saved frame and database in the store's folder."""
    with store.locked():
        spellings = spellings_to_erase(store, cohort, label)
        with rewritten(store.path) as con:
            _erase(con, cohort, spellings)
            write_entry(con, entry)
        with store.connection() as con:
            erasure_list.write_out(con, store.home)
        for path in replaced_stores(store):
            try:
                upgrade(path)
                with rewritten(path) as con:
                    _erase(con, cohort, spellings)
            except Damaged:
                discard(path)


def _erase(con: Connection, cohort: str, spellings: set[str]) -> None:
    listed = {one for (one,) in con.execute("SELECT fingerprint FROM erasures").fetchall()}
    for hashed in {fingerprint(cohort, one) for one in spellings} - listed:
        insert_row(con, "erasures", {"cohort": cohort, "fingerprint": hashed, "erased_at": now()})
    delete_erased(con)
    con.execute("UPDATE store SET generation = generation + 1")


def delete_erased(con: Connection) -> None:
    """Delete the rows of everyone who is listed as erased. They stay in the file until it is copied."""
    for (cohort,) in con.execute("SELECT DISTINCT cohort FROM erasures").fetchall():
        keys = dict(con.execute("SELECT label, person_key FROM persons WHERE cohort = ?", [cohort]).fetchall())
        for label in _with_strays(con, keys, erased_among(con, cohort, list(keys))):
            forget_in_frames(con, keys[label])
            _forget_in_links(con, keys[label])
            insert_row(con, "erased_keys", {"fingerprint": fingerprint(keys[label])})
            for table in tables_with(con, "person_key"):
                con.execute(f'DELETE FROM "{table}" WHERE person_key = ?', [keys[label]])


def _with_strays(con: Connection, keys: dict[str, str], erased: list[str]) -> set[str]:
    """A backup may have spellings of an erased id that the store never had, on rows that matched nobody."""
    plain = set(map(plain_id, erased))
    alike = [label for label in keys if plain_id(label) in plain] if plain else []
    is_a_person = "SELECT 1 FROM people WHERE person_key = ? LIMIT 1"
    return {*erased, *(label for label in alike if not con.execute(is_a_person, [keys[label]]).fetchall())}


def _forget_in_links(con: Connection, key: str) -> None:
    for link, text in con.execute("SELECT id, scope FROM links WHERE contains(scope, ?)", [key]).fetchall():
        scope = json.loads(text)
        scope["patients"] = [one for one in scope["patients"] if one != key]
        con.execute("UPDATE links SET scope = ? WHERE id = ?", [json.dumps(scope), link])
