"""A marker's values and design matrices, for the families that model markers over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohortwatch.base import Frozen
from cohortwatch.cohort.history import History
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.formula import formulas
from cohortwatch.formula.design import Columns, Design, learn_design
from cohortwatch.formula.expressions import FUNCTIONS, carried_column, column_values
from cohortwatch.models.distributions import Distribution, Shaped, distribution_of
from cohortwatch.models.spec import Marker, Transform
from cohortwatch.numerics.arrays import Floats, Ints

MOST_LEVELS = 20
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
        raise DataError.about(
            f"The marker '{marker.name}' is {value[bad][0]:g} at time {time[bad][0]:g} for",
            history.rows["id"].iloc[row[bad][0]],
            f" ({bad.sum()} such values), but {remedy}.",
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
    """by: what its associations differ by, with an intercept. levels, shape: those of a `Shaped` distribution."""

    marker: Marker
    fixed: Design
    random: Design
    by: Design | None = None
    levels: tuple[float, ...] = ()
    shape: tuple[float, ...] = ()

    @property
    def distribution(self) -> Distribution:
        learned: dict[str, Any] = {name: getattr(self, name) for name in ("levels", "shape") if getattr(self, name)}
        plain: Any = distribution_of(self.marker)
        return replace(plain, **learned) if learned else plain

    def matrices(
        self, history: History, row: Ints, time: Floats, extra: Columns | None = None, before: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """X (n, p) and Z (n, q) for those rows of `history` at those times. `extra` has a value a history row.

        last(x) takes in a value of the same visit; or, for a hazard, only those `before` these times.
        """
        columns = _columns(self.marker, history, row, time, extra or {}, before)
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
    grouping = marker.association_by
    by = learn_design(grouping, history.covariates, len(history), levels) if grouping else None
    return MarkerDesign(marker=marker, fixed=fixed, random=random, by=by, **_shape(marker, values.y))


def _shape(marker: Marker, y: Floats) -> dict[str, Any]:
    distribution = distribution_of(marker)
    learned = vars(distribution.learned(y)) if isinstance(distribution, Shaped) else {}
    if len(learned.get("levels", ())) > MOST_LEVELS:
        raise SpecError(
            f"The ordinal marker '{marker.name}' has {len(learned['levels'])} levels, over {MOST_LEVELS}. Group them, "
            "or model it as a number."
        )
    return learned


def _columns(
    marker: Marker, history: History, row: Ints, time: Floats, extra: Columns, before: Floats | None = None
) -> dict[str, Any]:
    columns = {"time": time}
    for name in (formulas.variables(marker.fixed) | formulas.variables(marker.random)) - {"time"}:
        if carried := carried_column(name):
            columns[name] = history.carried(carried, row, time if before is None else before, before is not None)
        elif name in extra or name in history.covariates:
            columns[name] = column_values(extra[name] if name in extra else history.covariates[name])[row]
        else:
            known = listing(["time", *extra, *history.covariates], 20)
            raise SpecError(f"The formulas of '{marker.name}' use '{name}', which is no column. Choose among {known}.")
    return columns
