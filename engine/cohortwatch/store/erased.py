"""Who has been erased. Only hashes are kept: enough to know an id or a key again, without holding it."""

import hashlib
from collections.abc import Iterable

from cohortwatch.cohort.ids import plain_id
from cohortwatch.store.database import Connection


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def erased_among(con: Connection, cohort: str, labels: Iterable[str]) -> list[str]:
    """Those of the hospital's ids that later extracts must leave out, in whatever spelling they come.

    An id that the cohort still has is someone else's, however like an erased one it is.
    """
    erased = {one for (one,) in con.execute("SELECT fingerprint FROM erasures WHERE cohort = ?", [cohort]).fetchall()}
    if not erased:
        return []
    known = {label for (label,) in con.execute("SELECT label FROM persons WHERE cohort = ?", [cohort]).fetchall()}
    widths = {0, *map(len, known)}

    def spellings(label: str) -> set[str]:
        if label in known:
            return {label}
        # Release 0.1.0 hashed an id only as it was typed, which was most likely as the cohort's others are written.
        plain = plain_id(label)
        return {label, *(one.rjust(width, "0") for one in (plain, plain.upper()) for width in widths)}

    return [label for label in labels if any(fingerprint(cohort, one) in erased for one in spellings(label))]


def erased_keys(con: Connection, keys: Iterable[object]) -> list[object]:
    """Those of the random keys that work begun before an erasure must not write back."""
    erased = {one for (one,) in con.execute("SELECT fingerprint FROM erased_keys").fetchall()}
    return [key for key in set(keys) if fingerprint(str(key)) in erased] if erased else []
