"""Links: a secret that stands for a scope until it expires or is revoked. Only its hash is stored."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from cohortwatch.access.actor import Actor, Role
from cohortwatch.base import Frozen
from cohortwatch.store.database import Store, now
from cohortwatch.store.links import link_rows, links_stamp, removed_addresses


class Scope(Frozen):
    """What a link grants, as it is stored. Outside the team, that is one cohort and one `shared` summary of it.

    With an `email` or a `group` it is an invitation: it admits those whom sign-on vouches for, and no mere bearer.
    """

    role: Role = "viewer"
    recipient: str
    cohort: str | None = None
    question: str | None = None
    shared: str | None = None
    sites: tuple[str, ...] = ()
    patients: tuple[str, ...] = ()
    email: str | None = None
    group: str | None = None

    @property
    def is_bound(self) -> bool:
        return self.email is not None or self.group is not None

    @property
    def actor(self) -> Actor:
        """Whoever bears the link."""
        without_cohort = None if self.role == "team" else ()
        return Actor(
            name=self.recipient,
            role=self.role,
            cohorts=(self.cohort,) if self.cohort else without_cohort,
            sites=self.sites,
            patients=self.patients,
            question=self.question,
            summary=self.shared,
        )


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


def list_links(store: Store) -> list[Link]:
    """Newest first."""
    return list(_by_hash(store).values())


def link_for(store: Store, secret: str) -> Link | None:
    """The active link that has this secret."""
    link = _by_hash(store).get(secret_hash(secret))
    return link if link and link.state == "active" else None


def active_link(store: Store, id: object) -> Link | None:
    return next((link for link in list_links(store) if link.id == id and link.state == "active"), None)


def removed_people(store: Store) -> frozenset[str]:
    """The addresses that no group's invitation admits."""
    return _read_removed(store, links_stamp(store), store.generation())


def secret_hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _by_hash(store: Store) -> dict[str, Link]:
    return _read(store, links_stamp(store), store.generation())


@lru_cache(maxsize=4)
def _read(store: Store, stamp: str, generation: object) -> dict[str, Link]:
    return {hashed: Link(id, Scope.model_validate_json(scope), *rest) for hashed, id, scope, *rest in link_rows(store)}


@lru_cache(maxsize=4)
def _read_removed(store: Store, stamp: str, generation: object) -> frozenset[str]:
    return frozenset(removed_addresses(store))
