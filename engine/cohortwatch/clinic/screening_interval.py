"""The screening interval that keeps a person's risk within a tolerance, from a model of values at entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortwatch.base import per_year
from cohortwatch.clinic.risk import LIMITS, RiskModel
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.formula import formulas
from cohortwatch.models.contract import Fit
from cohortwatch.models.registry import inputs_of
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.schedules.protocols import TINY

MOST_YEARS = 5


@dataclass(frozen=True)
class Entry:
    """One value that a model needs, as it was among the people fitted on. A number has no `levels`."""

    name: str
    typical: float | str
    levels: tuple[float | str, ...] = ()
    low: float = -np.inf
    high: float = np.inf

    def is_outside(self, value: float | str) -> bool:
        return value not in self.levels if self.levels else not self.low <= float(value) <= self.high


@dataclass(frozen=True, eq=False)
class YearlyRisks:
    """risk, lower, upper: (people, years, outcomes), by the end of each whole year since entry."""

    outcomes: tuple[str, ...]
    risk: Floats
    lower: Floats
    upper: Floats

    def of(self, outcomes: Sequence[str]) -> tuple[Floats, Floats, Floats]:
        """(people, years) risks of any of `outcomes`, and limits that take their errors as independent."""
        which = np.isin(self.outcomes, outcomes)
        risk = self.risk[:, :, which].sum(axis=2)
        below, above = (np.linalg.norm((one - self.risk)[:, :, which], axis=2) for one in (self.lower, self.upper))
        return risk, np.maximum(risk - below, 0), np.minimum(risk + above, 1)


def entries(fit: Fit, fitted: Cohort) -> list[Entry]:
    """What to ask for, as it was among the people whom the model was `fitted` on."""
    needed = inputs_of(fit)
    categories = {label for text in fit.spec.formulas for term in formulas.terms(text) for label in term}
    found = []
    for name in (name for name in fitted.covariates if name in needed):
        values = fitted.covariates[name].dropna()
        if not fitted.about.variable(name).is_quantity or categories & {
            f"{kind}({formulas.quoted(name)})" for kind in ("C", "strata")
        }:
            found.append(Entry(name, values.mode().iloc[0], tuple(np.unique(values).tolist())))
        else:
            found.append(Entry(name, float(f"{values.median():.3g}"), (), values.min(), values.max()))
    return found


def yearly_risks(model: RiskModel, covariates: pd.DataFrame, bands: bool = False) -> YearlyRisks:
    """For up to five years, as far as the model reaches."""
    year, outcomes = per_year(model.fit.summary.time_unit), model.fit.summary.outcomes
    years = int(min(model.reach / year + TINY, MOST_YEARS))
    if not years:
        raise SpecError("The data behind this model cover less than a year, so it cannot set an interval in years.")
    table = model.risks(History.of(covariates), (year * np.arange(1, years + 1)).tolist(), bands)
    shape = len(covariates), years, len(outcomes)
    return YearlyRisks(outcomes, *(table[name].to_numpy().reshape(shape) for name in LIMITS))


def personal_risks(model: RiskModel, values: Mapping[str, float | str]) -> YearlyRisks:
    return yearly_risks(model, pd.DataFrame([dict(values)]), bands=True)


def interval_years(risks: Floats, tolerance: float) -> Ints:
    """The last whole year whose cumulative risk, (people, years), is within `tolerance`; 0 if not even the first."""
    return np.cumprod(risks <= tolerance + 1e-12, axis=-1).sum(axis=-1)


def advice(years: int) -> str:
    return {0: "Yearly, and discuss now", 1: "Yearly"}.get(years, f"Every {years} years")
