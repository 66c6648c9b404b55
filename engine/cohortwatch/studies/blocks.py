"""The randomised-block analysis of variance, with Tukey's groups."""

from dataclasses import dataclass
from functools import lru_cache
from string import ascii_letters

import numpy as np
import pandas as pd
from scipy import stats

from cohortwatch.numerics.anova import block_anova

LEVEL = 0.05
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Blocks:
    """means: of the treatments, highest first. f, p_value: the test that they are equal.

    margin: Tukey's least significant difference.
    """

    means: pd.Series
    f: float
    p_value: float
    margin: float

    @property
    def groups(self) -> pd.Series:
        """Letters by treatment. Two treatments differ significantly just when they share none."""
        means = self.means.to_numpy()
        reach = [int(np.flatnonzero(mean - means <= self.margin + ROUNDING)[-1]) for mean in means]
        runs = [(reach.index(last), last) for last in dict.fromkeys(reach)]
        letters = [
            "".join(ascii_letters[run] for run, (first, last) in enumerate(runs) if first <= place <= last)
            for place in range(len(means))
        ]
        return pd.Series(letters, index=self.means.index)


def analyse(values: pd.DataFrame) -> Blocks | None:
    """Of a line a block and a column a treatment, from the complete blocks. It takes two of each."""
    y = values.dropna().to_numpy(float)
    blocks, treatments = y.shape
    if min(blocks, treatments) < 2:
        return None
    anova = block_anova(y)
    margin = _studentised_range(treatments, (blocks - 1) * (treatments - 1)) * np.sqrt(anova.residual_variance / blocks)
    ordered = pd.Series(y.mean(axis=0), index=values.columns).sort_values(ascending=False, kind="stable")
    return Blocks(ordered, anova.f, anova.p_value, margin)


@lru_cache(maxsize=256)
def _studentised_range(treatments: int, freedom: int) -> float:
    return float(stats.studentized_range.ppf(1 - LEVEL, treatments, freedom))
