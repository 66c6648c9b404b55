"""A cohort's values at entry as a matrix, and its outcomes as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import DataError, SpecError
from cohortwatch.formula.design import Design, learn_design
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.survival import tie

MOST_STUDIES = 30


def entry_design(formula: str, cohort: Cohort, earlier: Design | None = None) -> Design:
    """A refit keeps the `earlier` design's categories, so that a rare one may fall wholly in the held-out fold."""
    levels = {label: factor.levels for label, factor in earlier.factors.items()} if earlier else None
    return learn_design(formula, cohort.covariates, len(cohort), levels).without_intercept()


@dataclass(frozen=True)
class SurvivalData:
    """x: (n, len(design.names)). cause: 0 for censoring, else one more than the position in `causes`.

    time, entry: on the hazard's clock. `entry` is None without delayed entry.
    """

    design: Design
    causes: tuple[str, ...]
    x: Floats
    time: Floats
    cause: Ints
    study: Ints
    entry: Floats | None = None

    @classmethod
    def of(cls, cohort: Cohort, design: Design, study: Ints | None = None) -> "SurvivalData":
        names = cohort.outcomes["cause"].to_numpy()
        cause = np.select([names == name for name in cohort.causes], list(range(1, len(cohort.causes) + 1)))
        study = np.zeros_like(cause) if study is None else study
        return cls(
            design,
            cohort.causes,
            design.matrix(cohort.covariates, len(cohort)),
            tie(cohort.origins + cohort.exact_times()),
            cause,
            study,
            cohort.clock.entry_times(cohort.covariates),
        )

    def take(self, which: Ints | Mask) -> "SurvivalData":
        arrays: dict[str, Any] = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: value[which] for name, value in arrays.items()})

    def in_fixed_order(self) -> "SurvivalData":
        """Sorted by content, so that what a seed draws does not depend on how people are numbered."""
        return self.take(np.lexsort([*self.x.T, self.study, self.cause, self.time]))


def _study_of(column: str, cohort: Cohort) -> pd.Series:
    """Each person's study, as text: a covariate's value, or the site."""
    values = cohort.values_by(column)
    if values.isna().any():
        raise DataError(f"'{column}' is blank for {values.isna().sum()} people. Fill it in, or make them ineligible.")
    if values.nunique() > MOST_STUDIES:
        raise SpecError(
            f"'{column}' may name up to {MOST_STUDIES} studies; it has {values.nunique()}. Choose another column."
        )
    return values.map("{:g}".format) if values.dtype.kind == "f" else values


def studies_of(column: str | None, cohort: Cohort) -> tuple[Ints, tuple[str, ...]]:
    if not column:
        return np.zeros(len(cohort), dtype=np.intp), ("",)
    study, names = pd.factorize(_study_of(column, cohort), sort=True)
    return study, tuple(names)
