"""Where the app is served, and so where its links point."""

import math
from dataclasses import dataclass
from urllib.parse import urlsplit

from cohortwatch.base import LOOPBACK
from cohortwatch.errors import SpecError
from cohortwatch.store.database import Store
from cohortwatch.store.settings import load_setting, save_setting

PUBLIC_URL = "COHORTWATCH_PUBLIC_URL"
IDLE_MINUTES = "COHORTWATCH_IDLE_MINUTES"
ONLY_HERE = (
    "Cohortwatch is served on this computer only, so nobody else can open its links. Serve it at a public address "
    "(see docs/deployment.md), or send the offline report instead"
)


@dataclass(frozen=True)
class Serving:
    port: int = 8501
    public_url: str | None = None
    sign_on: bool = False

    @property
    def local_url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self) -> str:
        return self.public_url or self.local_url

    def link(self, secret: str) -> str:
        return f"{self.url}/?secret={secret}"


def checked_public_url(address: str | None, public_url: str | None) -> str | None:
    """The public origin, if there is one. Listening beyond loopback needs it, and it must be https."""
    if not public_url:
        if address not in LOOPBACK:
            raise SpecError(
                "Serving beyond this computer needs the address that others will use. Start with "
                "cohortwatch app --public-url https://NAME, behind a proxy that provides TLS."
            )
        return None
    parts = urlsplit(public_url)
    if parts.scheme != "https" or not parts.hostname or parts.path.strip("/") or parts.query or parts.username:
        raise SpecError(f"The public address must look like https://NAME or https://NAME:PORT, not '{public_url}'.")
    return f"https://{parts.netloc.lower().removesuffix(':443')}"


def checked_idle_minutes(given: str | None, serves_others: bool) -> float:
    """How long a sign-in lasts without a click. On one's own computer that is a working day."""
    if not given:
        return 30 if serves_others else 480
    try:
        if 0 < (minutes := float(given)) < math.inf:
            return minutes
    except ValueError:
        pass
    raise SpecError(f"The idle time must be a number of minutes above 0, not '{given}'.")


def remember_serving(store: Store, serving: Serving) -> None:
    save_setting(store, "", "serving", vars(serving))


def last_serving(store: Store) -> Serving:
    """How the app was last started on this store."""
    return Serving(**load_setting(store, "", "serving", {}))
