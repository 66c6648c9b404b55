"""A marker's values and design matrices, for the families that model markers over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortwatch.base import Frozen
from cohortwatch.cohort.history import History
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.formula import formulas
from cohortwatch.formula.design import Columns, Design, learn_design
from cohortwatch.formula.expressions import FUNCTIONS, column_values
from cohortwatch.models.distributions import Distribution, distribution_of
from cohortwatch.models.spec import Marker, Transform
from cohortwatch.numerics.arrays import Floats, Ints

_INVERSES: dict[Transform, Callable[[Floats], Floats]] = {
    "none": np.asarray,
    "log": np.exp,
    "log1p": np.expm1,
    "log2p1": lambda y: np.exp2(y) - 1,
    "sqrt": lambda y: np.maximum(y, 0) ** 2,
    "log10": lambda y: np.power(10.0, y),
}


@dataclass(frozen=True)
class Values:
    """One marker's measurements in a History, sorted by `row` and `time`; `y` is transformed."""

    row: Ints
    time: Floats
    y: Floats
    limit: Ints


def values_of(marker: Marker, history: History) -> Values:
    table = history.measurements
    own = (table["marker"] == marker.name).to_numpy()
    row, time, value, limit = (table[name].to_numpy()[own] for name in ("row", "time", "value", "limit"))
    y = transformed(marker, value)
    distribution = distribution_of(marker)
    if (bad := ~distribution.is_valid(y)).any():
        remedy = (
            f"a {marker.distribution} marker is {distribution.allowed}. Recode it, or choose another distribution"
            if distribution.allowed
            else f"it has no {marker.transform}. Choose another transform, such as log1p, or correct the value"
        )
        raise DataError(
            f"The marker '{marker.name}' is {value[bad][0]:g} at time {time[bad][0]:g} for id "
            f"'{history.rows['id'].iloc[row[bad][0]]}' ({bad.sum()} such values), but {remedy}."
        )
    return Values(row, time, y, limit)


def transformed(marker: Marker, value: Floats) -> Floats:
    """Not finite where the transform does not apply."""
    value = value if marker.floor is None else np.maximum(value, marker.floor)
    with np.errstate(all="ignore"):
        return value if marker.transform == "none" else FUNCTIONS[marker.transform](value)


def untransformed(marker: Marker, y: Floats) -> Floats:
    return _INVERSES[marker.transform](y)


def laboratory_units(marker: Marker, y: Floats) -> Floats:
    """From the linear predictor: the link and the transform are undone, so log-odds become a probability."""
    return untransformed(marker, distribution_of(marker).mean(y))


class MarkerDesign(Frozen):
    marker: Marker
    fixed: Design
    random: Design

    @property
    def distribution(self) -> Distribution:
        return distribution_of(self.marker)

    def matrices(
        self, history: History, row: Ints, time: Floats, extra: Columns | None = None
    ) -> tuple[Floats, Floats]:
        """X (n, p) and Z (n, q) for those rows of `history` at those times. `extra` has a value a history row."""
        columns = _columns(self.marker, history, row, time, extra or {})
        return self.fixed.matrix(columns, len(row)), self.random.matrix(columns, len(row))


def learn_marker(
    marker: Marker, history: History, extra: Columns | None = None, levels: Mapping[str, Sequence[str]] | None = None
) -> MarkerDesign:
    values = values_of(marker, history)
    if not len(values.y):
        present = listing(sorted(history.measurements["marker"].unique()), 20) or "none"
        raise SpecError(f"The cohort has no values of the marker '{marker.name}'. Its markers are: {present}.")
    columns = _columns(marker, history, values.row, values.time, extra or {})
    fixed, random = (learn_design(text, columns, len(values.y), levels) for text in (marker.fixed, marker.random))
    return MarkerDesign(marker=marker, fixed=fixed, random=random)


def _columns(marker: Marker, history: History, row: Ints, time: Floats, extra: Columns) -> dict[str, Any]:
    columns = {"time": time}
    for name in (formulas.variables(marker.fixed) | formulas.variables(marker.random)) - {"time"}:
        if name not in extra and name not in history.covariates:
            known = listing(["time", *extra, *history.covariates], 20)
            raise SpecError(f"The formulas of '{marker.name}' use '{name}', which is no column. Choose among {known}.")
        columns[name] = column_values(extra[name] if name in extra else history.covariates[name])[row]
    return columns
