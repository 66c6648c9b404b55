"""Who is signed in to a running server. Sign-ins are held in memory, so a restart ends them all."""

import secrets
from dataclasses import dataclass
from time import time

from cohortwatch.access.actor import Actor
from cohortwatch.access.links import Link, active_link, list_links, removed_people, secret_hash
from cohortwatch.access.provider import Identity
from cohortwatch.store.audit import record
from cohortwatch.store.database import Store

# The provider is asked only at sign-in, so this is how long a closed account or a lost group can go unnoticed.
LONGEST_VERIFIED_SECONDS = 12 * 3600
_WIDEST_FIRST = ("team", "clinician", "viewer")


@dataclass
class SignIn:
    """`id` is the hash of the browser's cookie, and `link` the id of the link or invitation in use."""

    id: str
    link: str
    identity: Identity | None
    began: float
    last_active: float


class SignIns:
    """What a sign-in may do is worked out afresh at each request, so a revocation takes hold at once."""

    def __init__(self, store: Store, idle_minutes: float, sign_on: bool) -> None:
        self.store, self.idle_seconds, self.sign_on = store, 60 * idle_minutes, sign_on
        self._open: dict[str, SignIn] = {}

    def admits(self, link: Link, identity: Identity | None) -> bool:
        scope = link.scope
        if not scope.is_bound:
            return identity is None and (scope.role == "viewer" or not self.sign_on)
        if identity is None:
            return False
        if scope.email:
            return scope.email == identity.email
        return scope.group in identity.groups and identity.email not in removed_people(self.store)

    def invitations(self, identity: Identity) -> list[Link]:
        """The active links that admit this person: the widest role first, then their own before a group's."""
        own = [link for link in list_links(self.store) if link.state == "active" and self.admits(link, identity)]
        return sorted(own, key=lambda link: (_WIDEST_FIRST.index(link.scope.role), link.scope.email is None))

    def begin(self, link: Link, identity: Identity | None) -> str:
        """Sign in through a link that admits them, and return the secret for their cookie."""
        for stale in filter(self._has_lapsed, list(self._open.values())):
            self._open.pop(stale.id, None)
        secret = secrets.token_urlsafe(32)
        sign_in = SignIn(secret_hash(secret), link.id, identity, time(), time())
        self._record(sign_in, "signed in")
        self._open[sign_in.id] = sign_in
        return secret

    def find(self, id: object) -> tuple[SignIn, Actor] | None:
        """A sign-in that has been found wanting is gone for good."""
        if (sign_in := self._open.get(str(id))) is None:
            return None
        if self._has_lapsed(sign_in) or (actor := self._actor(sign_in)) is None:
            self._open.pop(sign_in.id, None)
            return None
        return sign_in, actor

    def touch(self, sign_in: SignIn) -> None:
        if not self._has_lapsed(sign_in):
            sign_in.last_active = time()

    def turn_to(self, sign_in: SignIn, link: Link) -> None:
        """Use another of a verified person's own invitations."""
        if link.id != sign_in.link and sign_in.identity and self.admits(link, sign_in.identity):
            sign_in.link = link.id
            self._record(sign_in, "signed in")

    def end(self, sign_in: SignIn) -> None:
        if self._open.pop(sign_in.id, None):
            self._record(sign_in, "signed out")

    def _has_lapsed(self, sign_in: SignIn) -> bool:
        too_old = sign_in.identity is not None and time() - sign_in.began > LONGEST_VERIFIED_SECONDS
        return too_old or time() - sign_in.last_active > self.idle_seconds

    def _actor(self, sign_in: SignIn) -> Actor | None:
        link, identity = active_link(self.store, sign_in.link), sign_in.identity
        if link is None or not self.admits(link, identity):
            return None
        actor = link.scope.actor
        if identity is None:
            return actor
        cohorts = actor.cohorts
        if actor.is_team:
            # Someone's invitations to the team add up.
            named = {one.scope.cohort or "" for one in self.invitations(identity) if one.scope.role == "team"}
            cohorts = None if "" in named else tuple(sorted(named))
        return actor.model_copy(update={"name": identity.email, "verified": True, "cohorts": cohorts})

    def _record(self, sign_in: SignIn, action: str) -> None:
        if (actor := self._actor(sign_in)) and (link := active_link(self.store, sign_in.link)):
            record(self.store, actor.did(action, f"link {link.id}", link.scope.cohort))
