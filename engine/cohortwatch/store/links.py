"""The rows of links and of the audit log."""

import secrets
from datetime import datetime
from typing import Any

import pandas as pd

from cohortwatch.store.database import Store, insert_row, now
from cohortwatch.store.erased import erased_keys

_COLUMNS = "id, scope, made_by, made_at, expires_at, revoked_at"


def add_link(store: Store, id: str, secret_hash: str, scope: str, made_by: str, expires_at: datetime) -> None:
    row = {"id": id, "secret_hash": secret_hash, "scope": scope, "made_by": made_by}
    with store.transaction() as con:
        insert_row(con, "links", row | {"made_at": now(), "expires_at": expires_at})
    _mark_change(store)


def link_rows(store: Store) -> list[tuple[Any, ...]]:
    """Newest first: the secret's hash, then id, scope, maker and the times of making, expiry and revocation."""
    return store.rows(f"SELECT secret_hash, {_COLUMNS} FROM links ORDER BY made_at DESC")


def mark_revoked(store: Store, id: str) -> bool:
    found = store.rows("UPDATE links SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?", now(), id)[0][0]
    _mark_change(store)
    return bool(found)


def links_stamp(store: Store) -> str:
    """Changes whenever any process changes a link. Every request is checked, and this is cheaper than the store."""
    stamp = store.home / "links.stamp"
    return stamp.read_text() if stamp.exists() else ""


def record(store: Store, who: str, action: str, subject: str = "", patient: str | None = None) -> None:
    with store.transaction() as con:
        if not (patient and erased_keys(con, [patient])):
            insert_row(
                con,
                "audit",
                {"happened_at": now(), "who": who, "action": action, "subject": subject, "person_key": patient},
            )


def audit_log(store: Store) -> pd.DataFrame:
    """Newest first, with each patient's hospital id."""
    return store.frame(
        "SELECT happened_at, who, action, subject, persons.cohort, label AS patient "
        "FROM audit LEFT JOIN persons USING (person_key) ORDER BY happened_at DESC"
    )


def _mark_change(store: Store) -> None:
    (store.home / "links.stamp").write_text(secrets.token_hex(8))
