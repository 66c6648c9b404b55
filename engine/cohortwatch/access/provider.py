"""The OpenID provider that vouches for people: its settings, and whom its claims name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from cohortwatch.base import is_private_channel
from cohortwatch.errors import SpecError

PREFIX = "COHORTWATCH_OIDC_"
_NEEDED = ("issuer", "client_id", "client_secret")
_OPTIONAL = ("scopes", "groups_claim", "verified_claim")


@dataclass(frozen=True)
class Identity:
    """A person whose address the provider has verified."""

    email: str
    groups: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str = "openid email"
    groups_claim: str = "groups"
    verified_claim: str = "email_verified"

    def identity(self, claims: Mapping[str, Any]) -> Identity | None:
        """None unless the address is verified: many providers let people type any address into their profile."""
        email, verified = claims.get("email"), claims.get(self.verified_claim)
        if not (isinstance(email, str) and email and (verified is True or verified == "true")):
            return None
        groups = claims.get(self.groups_claim)
        groups = groups if isinstance(groups, list) else [groups]
        return Identity(plain_address(email), frozenset(one for one in groups if isinstance(one, str)))


def plain_address(email: str) -> str:
    """Only A to Z lose their case: Unicode's rule would turn the Kelvin sign into somebody else's k."""
    return email.strip(" ").encode(errors="replace").lower().decode()


def provider_in(environment: Mapping[str, str]) -> Provider | None:
    """None if sign-on is not asked for. Half of its settings are an error, and never a way back to plain links."""
    given = {name.removeprefix(PREFIX).lower(): value for name, value in environment.items() if name.startswith(PREFIX)}
    if not given:
        return None
    if unknown := sorted(set(given) - {*_NEEDED, *_OPTIONAL}):
        raise SpecError(f"{PREFIX}{unknown[0].upper()} is no setting of sign-on. Correct its spelling.")
    if missing := [name for name in (*_NEEDED, *given) if not given.get(name)]:
        raise SpecError(f"Sign-on needs a value for {PREFIX}{missing[0].upper()}. Set it, and start again.")
    provider = Provider(**given)
    if not is_private_channel(provider.issuer):
        raise SpecError(f"{PREFIX}ISSUER must be an https address. Copy it from the provider's settings.")
    if "openid" not in provider.scopes.split():
        raise SpecError(f"{PREFIX}SCOPES must include openid. Write it like 'openid email groups'.")
    if not all(map(find_spec, ("authlib", "httpx2", "itsdangerous"))):
        raise SpecError("Sign-on needs Authlib: pip install 'cohortwatch[sign-on]'")
    return provider
