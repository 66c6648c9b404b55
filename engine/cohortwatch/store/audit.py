"""The audit log. Rows are only ever added, until the patient whom one names is erased."""

from dataclasses import dataclass

import pandas as pd

from cohortwatch.store.database import Connection, Store, insert_row, now
from cohortwatch.store.erased import erased_keys


@dataclass(frozen=True)
class AuditEntry:
    """`subject` never holds a hospital's id: erasure finds a patient's rows by `person_key`."""

    who: str
    verified: bool
    action: str
    subject: str
    cohort: str | None
    person_key: str | None


def write_entry(con: Connection, entry: AuditEntry) -> None:
    if not (entry.person_key and erased_keys(con, [entry.person_key])):
        insert_row(con, "audit", {"happened_at": now(), **vars(entry)})


def record(store: Store, entry: AuditEntry) -> None:
    with store.transaction() as con:
        write_entry(con, entry)


def has_acted(store: Store, who: str) -> bool:
    return bool(store.rows("SELECT 1 FROM audit WHERE who = ? LIMIT 1", who))


def audit_log(store: Store) -> pd.DataFrame:
    """Newest first, with each patient's hospital id."""
    return store.frame(
        "SELECT happened_at, who, action, subject, coalesce(audit.cohort, persons.cohort) AS cohort, "
        "label AS patient, verified FROM audit LEFT JOIN persons USING (person_key) ORDER BY happened_at DESC"
    )
