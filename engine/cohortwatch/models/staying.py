"""Conditioning a class's probability on the person's still being under follow-up, free of any event.

By Bayes' rule P(class | markers, still at risk at s) ∝ P(class | markers) × P(still at risk at s | class). The last
factor is the share of that class in the cohort who were followed past s. It is taken not to depend on the markers.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.numerics.arrays import Array, Floats, Ints

_SHARES = np.linspace(0, 1, 21)
_LIMITS = ["risk", "lower", "upper"]


class Staying(Frozen):
    """A row for each of a fit's outcomes and one for everyone else: quantiles of the end of follow-up, and counts."""

    quantiles: Array
    counts: Array

    @classmethod
    def of(cls, cohort: Cohort, outcomes: Sequence[str], horizon: float | None) -> "Staying | None":
        """None without follow-up times, and for a case-control sample, whose follow-up is that of its design."""
        if not cohort.timed or cohort.question.sampling != "cohort":
            return None
        return cls._of(*_ends_by_class(cohort, outcomes, horizon), len(outcomes))

    @classmethod
    def _of(cls, end: Floats, group: Ints, outcomes: int) -> "Staying":
        ends = [end[group == number] for number in range(outcomes + 1)]
        quantiles = [np.quantile(own.clip(0), _SHARES) if len(own) else 0 * _SHARES for own in ends]
        return cls(quantiles=quantiles, counts=list(map(len, ends)))

    def shares(self, as_of: Floats) -> Floats:
        """(rows, outcomes + 1). One at entry, and at an infinite time, which asks for no prediction but a verdict."""
        gone = np.column_stack([np.interp(as_of, own, _SHARES) for own in self.quantiles])
        shares = np.maximum(1 - gone, 0.5 / (self.counts + 1))
        return np.where((np.isfinite(as_of) & (as_of > 0))[:, None], shares, 1)


def conditioned(table: pd.DataFrame, as_of: Floats, staying: Staying | None) -> pd.DataFrame:
    """The risk table of rows at these times, given that each is still at risk then."""
    return table if staying is None else _weighted(table, staying.shares(as_of))


def conditioned_without(
    table: pd.DataFrame, as_of: Floats, cohort: Cohort, horizon: float | None, folds: Ints, left_out: Ints
) -> pd.DataFrame:
    """The same, with each row's shares from the people outside the fold that is `left_out` for it."""
    outcomes = table["outcome"].unique().tolist()
    if not len(table) or not as_of.any() or Staying.of(cohort, outcomes, horizon) is None:
        return table
    end, group = _ends_by_class(cohort, outcomes, horizon)
    shares = np.empty((len(as_of), len(outcomes) + 1))
    for fold, rows in pd.Series(left_out).groupby(left_out).indices.items():
        shares[rows] = Staying._of(end[folds != fold], group[folds != fold], len(outcomes)).shares(as_of[rows])
    return _weighted(table, shares)


def _ends_by_class(cohort: Cohort, outcomes: Sequence[str], horizon: float | None) -> tuple[Floats, Ints]:
    """The group is -1 where the class is unknown."""
    classes = cohort.classes(horizon)
    group = pd.Index(outcomes).get_indexer(classes)
    return cohort.outcomes["end"].to_numpy(float), np.where(classes.isna(), -1, group % (len(outcomes) + 1))


def _weighted(table: pd.DataFrame, shares: Floats) -> pd.DataFrame:
    """Each outcome's odds against all others change by one factor, which is applied to its band too."""
    limits = table[_LIMITS].to_numpy(float).reshape(len(shares), shares.shape[1] - 1, len(_LIMITS))
    risk = limits[..., 0]
    chances = np.c_[risk, (1 - risk.sum(axis=1)).clip(0)] + 1e-300
    others = 1 - np.eye(shares.shape[1])[:, :-1]
    factor = (shares[:, :-1] * (chances @ others) / ((chances * shares) @ others))[..., None]
    adjusted = limits * factor / (limits * factor + 1 - limits)
    return table.assign(**dict(zip(_LIMITS, adjusted.reshape(-1, len(_LIMITS)).T, strict=True)))
