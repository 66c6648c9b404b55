"""A cohort's covariates as a matrix, and its outcomes as arrays."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.episodes import Episodes
from cohortwatch.cohort.time_scale import Rounding, rounding
from cohortwatch.errors import DataError, SpecError
from cohortwatch.formula.design import Design, learn_design
from cohortwatch.models.cause_designs import CauseDesigns
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.interval_likelihood import Points
from cohortwatch.numerics.survival import tie

MOST_STUDIES = 30


def entry_design(formula: str, cohort: Cohort, earlier: Design | None = None) -> Design:
    """A refit keeps the `earlier` design's categories, so that a rare one may fall wholly in the held-out fold."""
    levels = earlier.levels if earlier else None
    return learn_design(formula, cohort.covariates, len(cohort), levels).without_intercept()


@dataclass(frozen=True)
class SurvivalData:
    """A row an episode, which without `last(x)` is a person.

    x: the columns of `design`, which is the event of interest's, and then those of each of `cause_designs`.
    cause: 0 for censoring, else one more than the position in `causes`.
    time, entry: on the hazard's clock. `entry` is None without delayed entry. strata: (n, causes), or None.
    points: of each cause that is fitted to the intervals between biopsies, and not to `time`.
    """

    design: Design
    causes: tuple[str, ...]
    x: Floats
    time: Floats
    cause: Ints
    study: Ints
    entry: Floats | None = None
    strata: Ints | None = None
    cause_designs: dict[str, Design] = field(default_factory=dict)
    rounding: Rounding | None = None
    person: Ints | None = None
    points: dict[str, Points] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        design: Design,
        study: Ints | None = None,
        cause_designs: dict[str, Design] | None = None,
        episodes: Episodes | None = None,
        as_found: bool = False,
    ) -> "SurvivalData":
        """`as_found`: with no event imputed that biopsies missed."""
        designs = CauseDesigns(design, cause_designs or {})
        episodes = episodes or Episodes.of(cohort, cohort.exact_times(), designs.carried)
        person, names = episodes.person, (cohort.outcomes["cause"] if as_found else cohort.exact_causes()).to_numpy()
        cause = np.sum([code * (names == name) for code, name in enumerate(cohort.causes, 1)], axis=0)
        delayed = bool(cohort.question.origin or designs.carried)
        entry, time = None, episodes.stop
        if delayed:
            origins = cohort.origins[person]
            entry, time = np.split(tie(np.r_[origins + episodes.start, origins + episodes.stop]), 2)
        data = cls(
            design,
            cohort.causes,
            designs.matrix(episodes.columns, len(person)),
            time if delayed else tie(time),
            cause[person] * episodes.last,
            np.zeros_like(person) if study is None else study[person],
            entry,
            designs.strata(cohort.causes, episodes.columns, len(person)),
            designs.others,
            rounding(cohort),
            person,
        )
        return data if entry is None else data.take(entry < time)

    @property
    def heavy_ties(self) -> bool:
        return bool(self.rounding and self.rounding.heavy)

    def for_cause(self, code: int) -> tuple["SurvivalData", int]:
        """With only that cause's design, columns and strata; and where those columns begin in `x`."""
        designs = CauseDesigns(self.design, self.cause_designs)
        design, first = designs.of(self.causes[code - 1])
        strata = self.strata[:, code - 1] if design.strata and self.strata is not None else None
        x = self.x[:, first : first + len(design.names)]
        return replace(self, design=design, x=x, strata=strata, cause_designs={}), first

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
