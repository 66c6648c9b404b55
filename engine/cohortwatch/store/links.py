"""The rows of links."""

import secrets
from datetime import datetime
from typing import Any

from cohortwatch.files import patiently, write_whole
from cohortwatch.store.database import Store, insert_row, now
from cohortwatch.store.settings import load_setting, save_setting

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


def removed_addresses(store: Store) -> list[str]:
    return load_setting(store, "", "removed people", [])


def mark_removed(store: Store, email: str, removed: bool) -> None:
    """Among the server's own settings, so that a restore lets nobody back in."""
    with store.transaction():
        others = set(removed_addresses(store)) - {email}
        save_setting(store, "", "removed people", sorted(others | {email} if removed else others))
    _mark_change(store)


def links_stamp(store: Store) -> str:
    """Changes whenever any process changes a link. Every request is checked, and this is cheaper than the store."""
    stamp = store.home / "links.stamp"
    return patiently(stamp.read_text) if stamp.exists() else ""


def _mark_change(store: Store) -> None:
    write_whole({store.home / "links.stamp": secrets.token_hex(8).encode()})
