"""When two spellings are one id. Loading, data queries and erasure all go by this rule."""

import re
from collections.abc import Iterable

import pandas as pd

_DRESSING = re.compile(r"^0+(?=.)|(?<=\d)\.0+$")


def plain_id(label: str) -> str:
    """Without what a spreadsheet or a typist changes: capitals, leading zeros, and the .0 of a number."""
    return _DRESSING.sub("", label.strip().casefold())


def known_spellings(labels: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """For each of `labels` that is not itself known, the one known id that it is another spelling of.

    A cohort may hold both 007 and 7 as different people, and then 07 stands for neither.
    """
    known = set(known)
    if not (unknown := [label for label in labels if label not in known]):
        return {}
    by_plain = pd.Series(list(known), [plain_id(label) for label in known], dtype=object)
    only = by_plain[~by_plain.index.duplicated(keep=False)].to_dict()
    return {label: only[plain] for label in unknown if (plain := plain_id(label)) in only}
