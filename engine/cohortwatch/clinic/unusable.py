"""Values that a fitted model cannot take, such as 0 under a logarithm or a category that it has never met."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from cohortwatch.cohort.history import History
from cohortwatch.formula import formulas
from cohortwatch.formula.design import not_finite
from cohortwatch.formula.expressions import code, column_values
from cohortwatch.models.contract import Fit, ReadsScans
from cohortwatch.models.distributions import distribution_of
from cohortwatch.models.markers import transformed
from cohortwatch.models.needs import Need
from cohortwatch.numerics.arrays import Mask


def unusable_values(fit: Fit, needs: Mapping[str, Need], history: History) -> pd.DataFrame:
    """The `row` of `history`, the variable's `name` and the `value` as text. `needs` are of the fit's covariates."""
    found = []
    for marker in fit.spec.markers:
        own = history.measurements[history.measurements["marker"] == marker.name]
        bad = own[~distribution_of(marker).is_valid(transformed(marker, own["value"].to_numpy(float)))]
        found += [(row, marker.name, code(value)) for row, value in zip(bad["row"], bad["value"], strict=True)]
    known = {name: fit.imaging_of(name).scores for name in fit.spec.imaging} if isinstance(fit, ReadsScans) else {}
    for name, scores in known.items():
        own = history.measurements[history.measurements["marker"] == name]
        bad = own[~own["value"].isin(np.concatenate(scores))]
        found += [(row, name, code(value)) for row, value in zip(bad["row"], bad["value"], strict=True)]
    for name, rows in _covariates(fit, needs, history.covariates):
        found += [(row, name, code(history.covariates[name].iloc[row])) for row in np.flatnonzero(rows)]
    return pd.DataFrame(found, columns=["row", "name", "value"]).astype({"row": int})


def _covariates(fit: Fit, needs: Mapping[str, Need], covariates: pd.DataFrame) -> Iterator[tuple[str, Mask]]:
    """A missing value is none of these: it is counted as missing."""
    for name, need in needs.items():
        if name in covariates and covariates[name].dtype.kind != "f" and need.variable.levels:
            known = set(map(code, need.variable.levels))
            new = [value for value in covariates[name].dropna().unique() if code(value) not in known]
            yield name, covariates[name].isin(new).to_numpy()
    numbers = {name for name in needs if name in covariates and covariates[name].dtype.kind == "f"}
    for label in {label for formula in fit.spec.formulas for term in formulas.terms(formula) for label in term}:
        if (names := formulas.variables(label)) and names <= numbers:
            given = covariates[sorted(names)].notna().all(axis=1).to_numpy()
            columns = {name: column_values(covariates.loc[given, name]) for name in names}
            rows = np.zeros(len(given), dtype=bool)
            rows[given] = not_finite(label, columns, given.sum())
            yield min(names), rows
