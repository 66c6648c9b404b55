"""The rows of links."""

import secrets
from datetime import datetime
from typing import Any

from cohortwatch.store.database import Store, insert_row, now

_COLUMNS = "id, scope, made_by, made_at, expires_at, revoked_at"


def add_link(store: Store, id: str, secret_hash: str, scope: str, made_by: str, expires_at: datetime) -> None:
    row = {"id": id, "secret_hash": secret_hash, "scope": scope, "made_by": made_by}
    with store.transaction() as con:
        insert_row(con, "links", row | {"made_at": now(), "expires_at": expires_at})
    _mark_change(store)


def link_rows(store: Store) -> list[tuple[Any, ...]]:
    """Newest first: the secret's hash, then id, scope, maker and the times of making, expiry and revocation."""
    return store.rows(f"SELECT secret_hash, {_COLUMNS} FROM links ORDER BY made_at DESC")


def mark_revoked(store: Store, id: str) -> None:
    store.rows("UPDATE links SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?", now(), id)
    _mark_change(store)


def links_stamp(store: Store) -> str:
    """Changes whenever any process changes a link. Every request is checked, and this is cheaper than the store."""
    stamp = store.home / "links.stamp"
    return stamp.read_text() if stamp.exists() else ""


def _mark_change(store: Store) -> None:
    (store.home / "links.stamp").write_text(secrets.token_hex(8))
