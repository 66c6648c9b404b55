"""What a fit needs of new data: each variable's kind, unit, levels and range, as they were among the people fitted."""

from collections.abc import Iterable

import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.variables import Variable
from cohortwatch.formula.expressions import code


class Need(Frozen):
    """`range` is the lowest and the highest value of a variable that is held as numbers."""

    variable: Variable
    range: tuple[float, float] | None = None


def needs_of(cohort: Cohort, covariates: Iterable[str], markers: Iterable[str]) -> dict[str, Need]:
    """By name. Among `covariates`, what the cohort lacks is a column that the family makes, such as time."""
    measured = cohort.measurements
    columns = {name: cohort.covariates[name] for name in sorted(covariates) if name in cohort.covariates}
    columns |= {name: measured["value"][measured["marker"] == name] for name in markers}
    return {name: _need(cohort.about.variable(name), values.dropna()) for name, values in columns.items()}


def _need(variable: Variable, values: pd.Series) -> Need:
    if variable.levels:
        seen = set(map(code, values.unique()))
        variable = variable.model_copy(update={"levels": tuple(one for one in variable.levels if code(one) in seen)})
    numeric = values.dtype.kind == "f" and len(values)
    return Need(variable=variable, range=(values.min(), values.max()) if numeric else None)
