"""Links: a secret that stands for a scope until it expires or is revoked. Only its hash is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from cohortwatch.access.scope import Scope
from cohortwatch.errors import SpecError
from cohortwatch.store import links as rows
from cohortwatch.store.database import Store, now

USUAL_DAYS = 30
MOST_DAYS = 366
OWNER = "Console sign-in"


@dataclass(frozen=True)
class Link:
    id: str
    scope: Scope
    made_by: str
    made_at: datetime
    expires_at: datetime
    revoked_at: datetime | None

    @property
    def state(self) -> str:
        return "revoked" if self.revoked_at else "expired" if self.expires_at <= now() else "active"


def make_link(store: Store, scope: Scope, made_by: str, days: float = USUAL_DAYS) -> str:
    """Make a link and return its secret, which cannot be shown again."""
    if not 0 < days <= MOST_DAYS:
        raise SpecError(f"A link lasts from 1 to {MOST_DAYS} days. Choose a number in that range.")
    id, secret = secrets.token_hex(4), secrets.token_urlsafe(32)
    rows.add_link(store, id, _hash(secret), scope.model_dump_json(), made_by, now() + timedelta(days=days))
    rows.record(store, made_by, "shared", f"{scope.role} link {id} for {scope.recipient}")
    return secret


def revoke_link(store: Store, id: str, by: str) -> None:
    if not rows.mark_revoked(store, id):
        raise SpecError(f"There is no link '{id}'. List the links to find its id.")
    rows.record(store, by, "revoked", f"link {id}")


def list_links(store: Store) -> list[Link]:
    """Newest first."""
    return list(_by_hash(store).values())


def link_for(store: Store, secret: str) -> Link | None:
    """The active link that has this secret."""
    link = _by_hash(store).get(_hash(secret))
    return link if link and link.state == "active" else None


def active_link(store: Store, id: object) -> Link | None:
    return next((link for link in list_links(store) if link.id == id and link.state == "active"), None)


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _by_hash(store: Store) -> dict[str, Link]:
    return _read(store, rows.links_stamp(store), store.generation())


@lru_cache(maxsize=4)
def _read(store: Store, stamp: str, generation: object) -> dict[str, Link]:
    return {
        hashed: Link(id, Scope.model_validate_json(scope), *rest) for hashed, id, scope, *rest in rows.link_rows(store)
    }
