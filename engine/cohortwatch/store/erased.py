"""Who has been erased. Only hashes are kept: enough to know an id or a key again, without holding it."""

import hashlib
from collections.abc import Iterable

from cohortwatch.store.database import Connection


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def erased_among(con: Connection, cohort: str, labels: Iterable[str]) -> list[str]:
    """Those of the hospital's ids that later extracts must leave out."""
    erased = {one for (one,) in con.execute("SELECT fingerprint FROM erasures WHERE cohort = ?", [cohort]).fetchall()}
    return [label for label in labels if fingerprint(cohort, label) in erased] if erased else []


def erased_keys(con: Connection, keys: Iterable[object]) -> list[object]:
    """Those of the random keys that work begun before an erasure must not write back."""
    erased = {one for (one,) in con.execute("SELECT fingerprint FROM erased_keys").fetchall()}
    return [key for key in set(keys) if fingerprint(str(key)) in erased] if erased else []
