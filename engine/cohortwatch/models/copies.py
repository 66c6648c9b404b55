"""Refusing markers that are one measurement under two names, in any unit or on any scale."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import DataError

# Rounding after a change of unit leaves a rank correlation a little under one.
_SAME_ORDER, _SUSPECT = 0.9995, 0.98
_FEWEST_SHARED, _SHARED_SHARE = 20, 0.9
_SCREENED_VISITS = 300


def refuse_copies(names: Sequence[str], cohort: Cohort) -> None:
    for one, other in copies(names, cohort):
        raise DataError(
            f"The markers '{one}' and '{other}' are copies: at the visits that have both, they put the values in the "
            "same order. Keep one of them."
        )


def copies(names: Sequence[str], cohort: Cohort) -> Iterator[tuple[str, str]]:
    """Pairs of which one is nearly always measured with the other, and then ranks the visits alike."""
    if len(names) < 2:
        return
    table = cohort.measurements[cohort.measurements["marker"].isin(names)]
    wide = table.groupby(["subject", "time", "marker"])["value"].mean().unstack().reindex(columns=list(names))
    some = wide.iloc[:: len(wide) // _SCREENED_VISITS + 1]
    # A pair that the sample cannot judge has no correlation there, and is looked at in full.
    cleared = some.corr("spearman", min_periods=5).abs().to_numpy() < _SUSPECT
    for first, second in zip(*np.nonzero(np.triu(~cleared, 1)), strict=True):
        pair = wide.iloc[:, [first, second]]
        if _alike(pair.dropna(), pair.count().min()):
            yield names[first], names[second]


def _alike(shared: pd.DataFrame, fewer: int) -> bool:
    enough = len(shared) >= max(_FEWEST_SHARED, _SHARED_SHARE * fewer)
    return enough and abs(shared.corr("spearman").iloc[0, 1]) > _SAME_ORDER
