"""Prostate biopsy grades, as written and in their order, and progression as any rise above the grade at entry."""

import re

import pandas as pd

from cohortwatch.formula.expressions import code

BENIGN = "Benign"
GRADES = tuple(f"GG{group}" for group in range(1, 6))
# Without its two patterns, a score of 7 is grade group 2 or 3.
SEVEN = "Gleason 7"
RANKS: dict[str, float] = {BENIGN: 0, SEVEN: 2.5} | {name: group for group, name in enumerate(GRADES, 1)}
# A question lists this among its `biopsy_events`, and every grade under `biopsy_no_event`.
UPGRADE = "any upgrade"
# A biopsy found existing progression 71% to 80% of the time in four large cohorts (Li et al., Cancer Med 2020, 9:9611).
SENSITIVITY = {"mean": 0.75, "sd": 0.05}

_NO_CANCER = r"0|0\+0(=0)?|benign|negative|neg|no(cancer|tumou?r|malignancy)|bph|normal|hgpin|pin|asap"
_GROUP = r"(?:gg|isup|isupgrade(?:group)?|gradegroup)"
_PATTERNS = (
    r"(?:gleason|gs|gl)?(?:score)?(?:(?P<before>\d+)[ab]?\()?(?P<first>[1-5])\+(?P<second>[1-5])\)?"
    rf"(?:[=(](?P<after>\d+)[ab]?\)?)?(?:[(,;/]{_GROUP}(?P<group>[1-5])\)?)?"
)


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


def is_grade(result: object) -> bool:
    """Whether a result can only be a prostate cancer's grade. A bare 6 or 7 may be a stage of anything."""
    written = code(result)
    return result == UPGRADE or (not written.isdigit() and grade(written, "gleason") in set(RANKS) - {BENIGN})


def rank_at_entry(biopsies: pd.DataFrame) -> pd.Series:
    """By id, the highest rank at or before entry, for those who have one."""
    early = biopsies[biopsies["time"] <= 0]
    return early["result"].map(RANKS).astype(float).groupby(early["id"]).max().dropna()


def with_upgrades(biopsies: pd.DataFrame) -> pd.Series:
    """The results, with UPGRADE for each above the grade at entry. A bare 7 is not above group 2, nor below group 3."""
    rise = biopsies["result"].map(RANKS).astype(float) - biopsies["id"].map(rank_at_entry(biopsies))
    return biopsies["result"].mask(rise >= 1, UPGRADE)
