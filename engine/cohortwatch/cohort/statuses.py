"""What the wording of a status suggests. It only prompts proposals, which a cohort's own settings overrule."""

import re

_LOST = r"lost|ltfu|withdr|drop|discharg|discontinu|moved|emigrat|transfer|off study"
_OTHER_EXITS = r"left|exit|treat|surgery|prostatectomy|progressed|radiotherapy|watchful|transplant|died|dead|death"
_OTHER_EXITS += r"|deceased"
_DENIAL = r"(no|not|non|never|without)\b"


def means_left(status: str) -> bool:
    """Whether someone with this status has left surveillance, for whatever reason."""
    return _says(status, f"{_LOST}|{_OTHER_EXITS}") and not _says(status, _DENIAL)


def means_lost(status: str) -> bool:
    """Whether they left for a reason that is no event."""
    return _says(status, _LOST) and not _says(status, f"{_OTHER_EXITS}|progress")


def _says(status: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})", status.replace("_", " "), re.IGNORECASE))
