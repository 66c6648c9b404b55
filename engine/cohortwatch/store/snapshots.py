"""Snapshots: the immutable, dated loads of a cohort."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Literal

import pandas as pd

from cohortwatch.base import short_id
from cohortwatch.cohort.records import PEOPLE, Metadata, Records, described
from cohortwatch.errors import SpecError, listing
from cohortwatch.store.database import Connection, Store, insert, insert_row, now
from cohortwatch.store.erased import erased_among
from cohortwatch.version import __version__


@dataclass(frozen=True)
class Snapshot:
    """Of the loads for one date, the one made or reinstated last is in force, unless a correction has replaced it.

    withdrawn: the reason, if it is. reviewed: whether it has a closed review.
    doubted: it was loaded although unlike the data before it, or without being compared with them.
    """

    id: str
    cohort: str
    loaded_at: datetime
    about: Metadata
    state: Literal["in force", "replaced", "withdrawn"] = "in force"
    withdrawn: str | None = None
    reviewed: bool = False
    doubted: bool = False

    @property
    def dated(self) -> date:
        """Its cut-off or, if it has none, the day it was loaded."""
        return self.about.cutoff or self.loaded_at.date()

    @property
    def in_force(self) -> bool:
        return self.state == "in force"


def every_snapshot(store: Store, cohort: str | None = None) -> list[Snapshot]:
    """Oldest first, by date and then by when each was last put in force."""
    with store.connection() as con:
        return _snapshots(con, cohort)


def list_snapshots(store: Store, cohort: str | None = None) -> list[Snapshot]:
    """The data as they have stood, oldest first, so that a cohort's last is its current one.

    These are the snapshots in force, and any that a meeting reviewed before a later load for its date replaced it.
    """
    found = every_snapshot(store, cohort)
    dates = {(one.cohort, one.dated): at for at, one in enumerate(found) if one.in_force}
    return [
        one
        for at, one in enumerate(found)
        if one.in_force or (one.reviewed and one.state == "replaced" and at < dates.get((one.cohort, one.dated), -1))
    ]


def _snapshots(con: Connection, cohort: str | None) -> list[Snapshot]:
    rows = con.execute(
        "SELECT id, cohort, loaded_at, about, withdrawn, id IN (SELECT snapshot FROM reviews), doubted, "
        "coalesce(replaced_by IN (SELECT id FROM snapshots WHERE withdrawn IS NULL), false) "
        "FROM snapshots WHERE cohort = coalesce(?, cohort) ORDER BY coalesce(chosen_at, loaded_at) DESC, rowid DESC",
        [cohort],
    ).fetchall()
    found, taken = list[Snapshot](), set()
    for id, name, loaded_at, text, withdrawn, reviewed, doubted, corrected in rows:
        about = Metadata.model_validate_json(text)
        snapshot = Snapshot(id, name, loaded_at, about, "in force", withdrawn, reviewed, doubted)
        if withdrawn is not None:
            snapshot = replace(snapshot, state="withdrawn")
        elif corrected or (name, about.cutoff) in taken:
            snapshot = replace(snapshot, state="replaced")
        elif about.cutoff:
            taken.add((name, about.cutoff))
        found.insert(0, snapshot)
    return sorted(found, key=lambda one: one.dated)


def find_snapshot(store: Store, snapshot: str) -> Snapshot:
    for one in every_snapshot(store):
        if one.id == snapshot:
            return one
    raise SpecError(f"The store has no snapshot '{snapshot}'. Choose another, or name the cohort's files.")


def named_snapshot(store: Store, cohort: str, name: str) -> Snapshot:
    """By its id, by six or more characters that start it, or by the date for which it is in force."""
    found = every_snapshot(store, cohort)
    by_id = [one for one in found if len(name) >= 6 and one.id.startswith(name)]
    by_date = [one for one in found if str(one.dated) == name]
    if not (matches := by_id or [one for one in by_date if one.in_force] or by_date):
        dates = dict.fromkeys(str(one.dated) for one in reversed(found))
        raise SpecError(f"The cohort has no snapshot '{name}'. Choose one of {listing(dates)}.")
    return matches[-1]


def put_in_force(store: Store, snapshot: str, replacing: Sequence[str] = ()) -> None:
    """Make it the one for its date, and set aside the snapshots of later dates that it corrects."""
    with store.transaction() as con:
        choose = "UPDATE snapshots SET chosen_at = ?, replaced_by = NULL, withdrawn = NULL WHERE id = ?"
        con.execute(choose, [now(), snapshot])
        for other in replacing:
            con.execute("UPDATE snapshots SET replaced_by = ? WHERE id = ?", [snapshot, other])


def mark_withdrawn(store: Store, snapshot: str, reason: str) -> None:
    store.rows("UPDATE snapshots SET withdrawn = ? WHERE id = ?", reason, snapshot)


def mapping_of(store: Store, snapshot: str) -> str | None:
    """The saved mapping that it was loaded by, as JSON."""
    return store.rows("SELECT mapping FROM snapshots WHERE id = ?", snapshot)[0][0]


def keep_mapping(store: Store, snapshot: str, mapping: str) -> None:
    store.rows("UPDATE snapshots SET mapping = $1 WHERE id = $2 AND mapping IS DISTINCT FROM $1", mapping, snapshot)


def save_snapshot(store: Store, cohort: str, records: Records) -> str:
    """Store records that come from no files, and return the snapshot's id. The same records again change nothing."""
    with store.transaction() as con:
        records = _without_erased(con, cohort, records)
        same = [one for one in holding(con, cohort, records) if one.about.cutoff == records.about.cutoff]
        return same[-1].id if same else add_snapshot(con, cohort, records)


def add_snapshot(con: Connection, cohort: str, records: Records, doubted: bool = False) -> str:
    """Store records under random keys, without anyone who has been erased, and return the new snapshot's id."""
    records = _without_erased(con, cohort, records)
    snapshot = content_id(cohort, records)
    # Two loads may differ only in what they could not read.
    while con.execute("SELECT 1 FROM snapshots WHERE id = ?", [snapshot]).fetchall():
        snapshot = short_id(snapshot)
    for table, rows in _rows(records, person_keys(con, cohort, records.people["label"])):
        insert(con, table, rows.assign(snapshot=snapshot))
    row = {"id": snapshot, "cohort": cohort, "loaded_at": now(), "about": records.about.to_store()}
    insert_row(con, "snapshots", row | {"version": __version__, "doubted": doubted})
    return snapshot


def holding(con: Connection, cohort: str, records: Records) -> list[Snapshot]:
    """The snapshots that hold just these records, whatever their cut-offs, oldest first.

    The rows are compared, since an id hashes them as they once were: before an upgrade, or an erasure.
    """
    keys = records.people["label"].map(_known_keys(con, cohort))
    if keys.isna().any():
        return []
    versions = dict(
        con.execute(
            "SELECT id, version FROM snapshots WHERE cohort = ? "
            "AND (SELECT count(*) FROM measurements WHERE snapshot = id) = ?",
            [cohort, len(records.measurements)],
        ).fetchall()
    )
    return [
        one
        for one in _snapshots(con, cohort)
        if one.id in versions
        and _described_alike(one.about, records, versions[one.id])
        and _has_rows(con, one.id, _rows(records, keys))
    ]


def _described_alike(stored: Metadata, records: Records, version: str) -> bool:
    """Another release may have recorded less of each column than this one does, but always its name and unit."""
    about = records.about.model_copy(update={"cutoff": stored.cutoff})
    if version == __version__ or any(variable.stated for variable in about.variables.values()):
        return about.as_stated() == stored.as_stated()
    columns = [*records.covariates, *records.measurements["marker"].unique()]
    return about.title == stored.title and all(about.axis(column) == stored.axis(column) for column in columns)


def _has_rows(con: Connection, snapshot: str, tables: list[tuple[str, pd.DataFrame]]) -> bool:
    counts: Counter[str] = Counter({"covariates": 0})
    for table, rows in tables:
        counts[table] += len(rows)
        if len(rows):
            columns = ", ".join(f'"{name}"' for name in rows)
            con.register("arrived", rows)
            absent = f"SELECT {columns} FROM arrived EXCEPT ALL SELECT {columns} FROM {table} WHERE snapshot = ?"
            if con.execute(f"{absent} LIMIT 1", [snapshot]).fetchall():
                return False
    return all(
        con.execute(f"SELECT count(*) FROM {table} WHERE snapshot = ?", [snapshot]).fetchall() == [(count,)]
        for table, count in counts.items()
    )


def _rows(records: Records, keys: pd.Series) -> list[tuple[str, pd.DataFrame]]:
    """The records as the store's tables hold them. Each covariate is a frame of its own."""
    long = [
        pd.DataFrame({"name": name, "number" if values.dtype == float else "text": values}).reset_index()
        for name, values in records.covariates.items()
    ]
    tables = [
        ("people", records.people.drop(columns="label").reset_index()),
        *(("covariates", frame) for frame in long),
        ("measurements", records.measurements),
        ("biopsies", records.biopsies),
    ]
    return [(table, frame.assign(person_key=frame["id"].map(keys)).drop(columns="id")) for table, frame in tables]


def _without_erased(con: Connection, cohort: str, records: Records) -> Records:
    if not (erased := erased_among(con, cohort, records.people["label"].tolist())):
        return records
    ids = records.people.index[records.people["label"].isin(erased)]
    long = (table[~table["id"].isin(ids)] for table in (records.measurements, records.biopsies))
    return Records(records.about, records.people.drop(ids), records.covariates.drop(ids), *long)


def load_records(store: Store, snapshot: str) -> Records:
    """The snapshot's records, with each person's random key as id."""
    found = find_snapshot(store, snapshot)
    with store.connection() as con:
        people, long, measurements, biopsies = (
            con.execute(
                f"SELECT person_key AS id, * EXCLUDE (snapshot, person_key) FROM {table} WHERE snapshot = ?", [snapshot]
            ).df()
            for table in ("people", "covariates", "measurements", "biopsies")
        )
        labels = con.execute("SELECT person_key, label FROM persons WHERE cohort = ?", [found.cohort]).df()
    people = people.set_index("id").join(labels.set_index("person_key")).astype({"entry_date": "datetime64[ns]"})
    columns = {
        name: rows["text" if rows["text"].notna().any() else "number"]
        for name, rows in long.set_index("id").groupby("name", sort=False)
    }
    covariates = pd.DataFrame(columns, index=people.index)
    return described(Records(found.about, people[PEOPLE], covariates, measurements, biopsies))


def content_id(cohort: str, records: Records) -> str:
    digest = hashlib.sha256(f"{cohort}{records.about.as_stated()}{sorted(records.covariates)}".encode())
    people = records.people.join(records.covariates.sort_index(axis=1).add_prefix("covariate ")).reset_index()
    for frame in (people, records.measurements, records.biopsies):
        digest.update(pd.util.hash_pandas_object(frame, index=False).sort_values().to_numpy().tobytes())
    return digest.hexdigest()[:16]


def person_keys(con: Connection, cohort: str, labels: pd.Series) -> pd.Series:
    """A person keeps one key through all of a cohort's snapshots."""
    known = _known_keys(con, cohort)
    unknown = [label for label in labels.unique() if label not in known]
    new = dict(zip(unknown, secrets.token_bytes(8 * len(unknown)).hex(" ", 8).split(), strict=True))
    insert(con, "persons", pd.DataFrame({"cohort": cohort, "label": list(new), "person_key": list(new.values())}))
    return labels.map(known | new)


def _known_keys(con: Connection, cohort: str) -> dict[str, str]:
    return dict(con.execute("SELECT label, person_key FROM persons WHERE cohort = ?", [cohort]).fetchall())


def codes_met(store: Store, cohort: str) -> pd.DataFrame:
    """The `name` of each covariate, and of the site, with every `text` that it has had in any snapshot."""
    return store.frame(
        "SELECT DISTINCT name, text FROM ("
        "SELECT snapshot, name, text FROM covariates WHERE text IS NOT NULL OR number IS NOT NULL "
        "UNION SELECT snapshot, 'site', site FROM people WHERE site <> ''"
        ") JOIN snapshots ON snapshot = id WHERE cohort = ? AND withdrawn IS NULL",
        cohort,
    )
