"""What a fit needs of new data: each variable's kind, unit, levels and range, as they were among the people fitted."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.units import unit_key
from cohortwatch.cohort.variables import Variable
from cohortwatch.errors import DataError, listing
from cohortwatch.formula.expressions import code

# Two cohorts' medians of a positive quantity do not differ by this factor, as those in two units do.
_OTHER_SCALE, _FEWEST_FOR_A_MEDIAN = 8, 20


class Need(Frozen):
    """measured: whether it is a column of visits. range, and median of each person's first value: of numbers."""

    variable: Variable
    measured: bool = False
    range: tuple[float, float] | None = None
    median: float | None = None


def needs_of(cohort: Cohort, covariates: Iterable[str], markers: Iterable[str]) -> dict[str, Need]:
    measured = {name: False for name in sorted(covariates) if name in cohort.covariates} | dict.fromkeys(markers, True)
    return {name: _need(name, in_visits, cohort) for name, in_visits in measured.items()}


def values_of_need(name: str, measured: bool, cohort: Cohort) -> pd.Series:
    visits = cohort.measurements
    return visits["value"][visits["marker"] == name] if measured else cohort.covariates[name].dropna()


def check_need(name: str, need: Need, cohort: Cohort) -> None:
    """Refuse a variable of another kind or unit."""
    values, wanted, given = values_of_need(name, need.measured, cohort), need.variable, cohort.about.variable(name)
    if values.empty:
        return
    numeric = values.dtype.kind == "f"
    if need.range and not numeric:
        values = pd.to_numeric(values.astype(str), errors="coerce")
    if need.range and (values.isna().any() or (wanted.is_yes_no and not values.isin((0, 1)).all())):
        seen = listing(map(given.word, values_of_need(name, need.measured, cohort).unique()))
        kind = "0 for no and 1 for yes" if wanted.is_yes_no else "numbers"
        raise DataError(f"The model takes '{name}' as {kind}, but here it has {seen}. Recode it, as with `codes`.")
    check_unit(name, need, given)
    if not wanted.is_quantity or (wanted.unit and given.unit):
        return
    if _on_another_scale(first := _first_values(name, need.measured, cohort), need):
        raise DataError(
            f"The median of '{name}' is {first.median():.4g} here and {need.median:.4g} among the people whom the "
            "model was fitted to, so its unit seems to differ. Convert it; or, if it does not, state the same unit for "
            "both in `units`."
        )


def check_unit(name: str, need: Need, given: Variable) -> None:
    wanted = need.variable
    if wanted.is_quantity and wanted.unit and given.unit and unit_key(wanted.unit) != unit_key(given.unit):
        raise DataError(
            f"The model takes '{name}' in {wanted.unit}, but here its unit is {given.unit}. Convert it, as with "
            "`units` and `conversions`."
        )


def _first_values(name: str, measured: bool, cohort: Cohort) -> pd.Series:
    """One a person, so that their median does not depend on how long people were followed."""
    values = values_of_need(name, measured, cohort)
    if not measured:
        return values if values.dtype.kind == "f" else pd.to_numeric(values.astype(str))
    return values[cohort.measurements["subject"][values.index].diff() != 0]


def _on_another_scale(values: pd.Series, need: Need) -> bool:
    """A few people may all be extreme, so theirs are held against the range and not against the median."""
    if not (need.range and need.median and need.range[0] > 0 and values.min() > 0):
        return False
    low, high = (need.median, need.median) if len(values) >= _FEWEST_FOR_A_MEDIAN else need.range
    return not low / _OTHER_SCALE < values.median() < high * _OTHER_SCALE


def _need(name: str, measured: bool, cohort: Cohort) -> Need:
    variable = cohort.about.variable(name)
    # Looking for blanks in a whole column of text would take longer than the rest.
    values = values_of_need(name, measured, cohort) if measured else cohort.covariates[name]
    if variable.levels:
        seen = {code(value) for value in values.unique() if pd.notna(value)}
        variable = variable.model_copy(update={"levels": tuple(one for one in variable.levels if code(one) in seen)})
    numbers = values.to_numpy() if values.dtype.kind == "f" else np.empty(0)
    if not len(numbers := numbers[~np.isnan(numbers)]):
        return Need(variable=variable, measured=measured)
    median = np.median(_first_values(name, measured, cohort) if measured else numbers)
    return Need(variable=variable, measured=measured, range=(numbers.min(), numbers.max()), median=median)
