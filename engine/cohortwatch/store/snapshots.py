"""Snapshots: the immutable, dated loads of a cohort."""

import hashlib
import secrets
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from cohortwatch.cohort.records import PEOPLE, Metadata, Records, described
from cohortwatch.errors import SpecError
from cohortwatch.store.database import Connection, Store, insert, insert_row, now
from cohortwatch.store.erased import erased_among
from cohortwatch.version import __version__


@dataclass(frozen=True)
class Snapshot:
    id: str
    cohort: str
    loaded_at: datetime
    about: Metadata


def list_snapshots(store: Store, cohort: str | None = None) -> list[Snapshot]:
    """Oldest first, by cut-off date and then by time of loading."""
    rows = store.rows("SELECT id, cohort, loaded_at, about FROM snapshots WHERE cohort = coalesce(?, cohort)", cohort)
    found = [Snapshot(id, name, at, Metadata.model_validate_json(about)) for id, name, at, about in rows]
    return sorted(found, key=lambda one: (one.about.cutoff or one.loaded_at.date(), one.loaded_at))


def find_snapshot(store: Store, snapshot: str) -> Snapshot:
    for one in list_snapshots(store):
        if one.id == snapshot:
            return one
    raise SpecError(f"The store has no snapshot '{snapshot}'. Choose another, or name the cohort's files.")


def save_snapshot(store: Store, cohort: str, records: Records) -> str:
    """Store records under random keys and return the snapshot's id. The same records again change nothing."""
    with store.transaction() as con:
        return write_snapshot(con, cohort, records)[0]


def write_snapshot(con: Connection, cohort: str, records: Records) -> tuple[str, bool]:
    """The snapshot's id, and whether it is new. Anyone who has been erased is left out."""
    if erased := erased_among(con, cohort, records.people["label"].tolist()):
        records = _without(records, records.people.index[records.people["label"].isin(erased)])
    snapshot = content_id(cohort, records)
    if con.execute("SELECT 1 FROM snapshots WHERE id = ?", [snapshot]).fetchall():
        return snapshot, False
    for earlier in holding(con, cohort, records):
        if earlier.about.cutoff == records.about.cutoff:
            return earlier.id, False
    for table, rows in _rows(records, person_keys(con, cohort, records.people["label"])):
        insert(con, table, rows.assign(snapshot=snapshot))
    row = {"id": snapshot, "cohort": cohort, "loaded_at": now(), "about": records.about.to_store()}
    insert_row(con, "snapshots", row | {"version": __version__})
    return snapshot, True


def holding(con: Connection, cohort: str, records: Records) -> list[Snapshot]:
    """The snapshots that hold just these records, whatever their cut-offs, in the order of loading.

    The rows are compared, since an id hashes them as they once were: before an upgrade, or an erasure.
    """
    keys = records.people["label"].map(_known_keys(con, cohort))
    if keys.isna().any():
        return []
    candidates = con.execute(
        "SELECT id, loaded_at, about, version FROM snapshots WHERE cohort = ? "
        "AND (SELECT count(*) FROM measurements WHERE snapshot = id) = ? ORDER BY loaded_at",
        [cohort, len(records.measurements)],
    ).fetchall()
    found = []
    for id, loaded_at, text, version in candidates:
        about = Metadata.model_validate_json(text)
        if _described_alike(about, records, version) and _has_rows(con, id, _rows(records, keys)):
            found.append(Snapshot(id, cohort, loaded_at, about))
    return found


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


def _without(records: Records, ids: pd.Index) -> Records:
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
        ") JOIN snapshots ON snapshot = id WHERE cohort = ?",
        cohort,
    )
