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
_GROUP = re.compile(r"(?:gg|isup(?:gg|grade)?(?:group)?|(?:who|gleason)?gradegroup)[:.=]?([1-5])(?![\d+])")
_PATTERNS = re.compile(r"(?<![\d+])([1-5])\+([1-5])(?![\d+])")
_SCORE = re.compile(r"(?:<=|≤)6|10|7[ab]|\d")
_NAME = r"(?:gleason(?:'s)?|gs|gl|g)?(?:score|sum|grade(?!\d(?!\+)))?"
# What a report adds that leaves the grade as it is: how much was found, where, and what it is called.
_EXTENT = re.compile(
    r"\b(?:in )?\d+ ?(?:/|of|out of) ?\d+ ?(?:positive )?(?:cores?|biops(?:y|ies))\b"
    r"|[,;(] ?\d+ ?/ ?\d\d\b(?! ?(?:positive|core|biops))"
    r"|\b(?:in )?\d+ (?:positive )?cores?\b|(?<![+=\d])<?\b\d+(?:\.\d+)? ?(?:%|mm\b)"
    r"|\b(?:positive(?!$)|(?<=cores )positive|involved|left|right|bilateral|acinar|prostat(?:e|ic)|adenocarcinoma)\b"
)


def grade(text: str, scale: str) -> str:
    """One of RANKS. Text that is no grade, or contradicts itself, stays as it is, for the question to ask about."""
    if re.fullmatch(rf"(?:{_NO_CANCER})(?:[,;(]?0(?:/|of)\d+(?:cores)?(?:positive)?\)?)?\.*", code(text)):
        return BENIGN
    written = code(_EXTENT.sub(";", " ".join(text.casefold().split()))).strip(".,;:")
    if re.fullmatch("[1-5]", written):
        # A bare 4 or 5 is the lowest of scores or the highest of groups, so it is left to be asked.
        return GRADES[int(written) - 1] if scale == "grade group" else text
    groups, rest = _GROUP.findall(written), _GROUP.sub(";", written)
    patterns = {(int(first), int(second)) for first, second in _PATTERNS.findall(rest)}
    scores = [
        one
        for one in re.split(r"[-=,;:./()\[\]]", _PATTERNS.sub(";", re.sub(_NAME, "", rest)).replace("<=", "≤"))
        if one
    ]
    if len(patterns) > 1 or not all(map(_SCORE.fullmatch, scores)):
        return text
    totals = {int(one.strip("≤ab")) for one in scores} | {sum(pair) for pair in patterns}
    if len(totals) > 1 or (not patterns and min(totals, default=6) < 6):
        return text
    # A 7 is in group 2 or 3, which its patterns, its letter or a stated group settle.
    found = {GRADES[int(group) - 1] for group in groups}
    if totals == {7}:
        found |= {GRADES[1 if first <= 3 else 2] for first, _ in patterns}
        found |= {GRADES["ab".index(one[-1]) + 1] for one in scores if one[-1] in "ab"}
        return SEVEN if not found else found.pop() if len(found) == 1 and found <= set(GRADES[1:3]) else text
    found |= set(map(_of_score, totals))
    return found.pop() if len(found) == 1 else text


def _of_score(total: int) -> str:
    return GRADES[0 if total < 7 else 3 if total == 8 else 4]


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
