"""Gleason grades and rectal examinations, as clinicians write them."""

import re

from cohortwatch.formula.expressions import code
from cohortwatch.presets.gleason import BENIGN, GRADES, RANKS, SEVEN

YES_NO = {"yes": 1.0, "y": 1.0, "true": 1.0, "checked": 1.0, "no": 0.0, "n": 0.0, "false": 0.0, "unchecked": 0.0}

_NO_CANCER = r"0|0\+0(=0)?|benign|negative|neg|no(cancer|tumou?r|malignancy)|bph|normal|hgpin|pin|asap"
_GROUP = r"(?:gg|isup|isupgrade(?:group)?|gradegroup)"
_PATTERNS = (
    r"(?:gleason|gs|gl)?(?:score)?(?:(?P<before>\d+)[ab]?\()?(?P<first>[1-5])\+(?P<second>[1-5])\)?"
    rf"(?:[=(](?P<after>\d+)[ab]?\)?)?(?:[(,;/]{_GROUP}(?P<group>[1-5])\)?)?"
)
_NOT_PALPABLE = r"c?t1[abc]?|0|normal|benign|negative|neg|smooth|(non-?|not|im|un)palpable|unremarkable|notsuspicious|-"
_PALPABLE = r"c?t[234][abc]?|>c?t1c|1|abnormal|positive|pos|palpable|nodule|nodular|suspicious|induration|indurated|\+"


def grade(text: str, scale: str) -> str:
    """One of RANKS. Text that is no grade stays as it is, for the question to give a meaning to or refuse."""
    written = code(text).rstrip(".")
    if re.fullmatch(_NO_CANCER, written):
        return BENIGN
    if both := re.fullmatch(_PATTERNS, written):
        first, total = int(both["first"]), int(both["first"]) + int(both["second"])
        found = GRADES[1 if first <= 3 else 2] if total == 7 else _of_score(total)
        agree = int(both["before"] or both["after"] or total) == total and both["group"] in (None, found[-1])
        return found if agree else text
    group = re.fullmatch(rf"({_GROUP})?([1-5])", written)
    if group and (group[1] or scale == "grade group"):
        return GRADES[int(group[2]) - 1]
    # A bare 4 or 5 is the lowest of scores or the highest of groups, so it is left to be asked.
    if score := re.fullmatch(r"(?:gleason|gs|gl)?(?:score)?([6-9]|10|7[ab]|(?:<=|≤)6)", written):
        return {"7a": GRADES[1], "7b": GRADES[2]}.get(score[1]) or _of_score(int(score[1].lstrip("<=≤")))
    return text


def _of_score(total: int) -> str:
    return SEVEN if total == 7 else GRADES[0 if total < 7 else 3 if total == 8 else 4]


def grade_rule(threshold: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The results that are progression to grade group `threshold` or higher, and those that are not.

    A bare Gleason 7 is in neither list when the threshold is 3, since it could lie on either side.
    """
    ordered = sorted(RANKS, key=RANKS.__getitem__)
    return (
        tuple(name for name in ordered if RANKS[name] >= threshold),
        tuple(name for name in ordered if RANKS[name] <= threshold - 1),
    )


def palpable(text: str) -> float | None:
    """1 for a tumour that can be felt (T2 and above), 0 for none, and None for an unknown word."""
    written = code(text).rstrip(".")
    if re.fullmatch(_NOT_PALPABLE, written):
        return 0.0
    return 1.0 if re.fullmatch(_PALPABLE, written) else YES_NO.get(written)
