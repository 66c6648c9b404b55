"""Prostate biopsy grades in their order, and progression as any rise above the grade at entry."""

import pandas as pd

BENIGN = "Benign"
GRADES = tuple(f"GG{group}" for group in range(1, 6))
# Without its two patterns, a score of 7 is grade group 2 or 3.
SEVEN = "Gleason 7"
RANKS: dict[str, float] = {BENIGN: 0, SEVEN: 2.5} | {name: group for group, name in enumerate(GRADES, 1)}
# A question lists this among its `biopsy_events`, and every grade under `biopsy_no_event`.
UPGRADE = "any upgrade"


def rank_at_entry(biopsies: pd.DataFrame) -> pd.Series:
    """By id, the highest rank at or before entry, for those who have one."""
    early = biopsies[biopsies["time"] <= 0]
    return early["result"].map(RANKS).astype(float).groupby(early["id"]).max().dropna()


def with_upgrades(biopsies: pd.DataFrame) -> pd.Series:
    """The results, with UPGRADE for each above the grade at entry. A bare 7 is not above group 2, nor below group 3."""
    rise = biopsies["result"].map(RANKS).astype(float) - biopsies["id"].map(rank_at_entry(biopsies))
    return biopsies["result"].mask(rise >= 1, UPGRADE)
