"""The clock on which a hazard runs: time since entry, or a scale such as age on which people enter late.

Markers, protocols and pages keep time since entry. Only hazard code reads the clock, at origin + time since entry.
"""

import re

import numpy as np
import pandas as pd

from cohortwatch.base import DAYS, Frozen, TimeUnit
from cohortwatch.cohort.records import AT_ENTRY, Metadata
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.numerics.arrays import Floats

OLDEST_YEARS = 130
_UNITS: dict[str, TimeUnit] = {
    **dict.fromkeys(("y", "yr", "year"), "years"),
    **dict.fromkeys(("mo", "month"), "months"),
    **dict.fromkeys(("wk", "week"), "weeks"),
    **dict.fromkeys(("d", "day"), "days"),
}


class Clock(Frozen):
    """origin: the value at entry, such as age, that says where each person then stands. Without one, all are at zero.

    factor: from that column's unit to the cohort's unit of time, in which the clock runs.

    A Cohort and a History hold the origins among their covariates. A fit keeps the Clock that it was fitted on, so new
    people are placed on that one, whatever their own cohort's is.
    """

    origin: str = ""
    factor: float = 1.0

    @classmethod
    def of(cls, origin: str, about: Metadata) -> "Clock":
        unit = time_unit_of(about.variable(origin).unit) if origin else None
        return cls(origin=origin, factor=DAYS[unit or about.time_unit] / DAYS[about.time_unit])

    def origins(self, covariates: pd.DataFrame) -> Floats:
        if not self.origin:
            return np.zeros(len(covariates))
        if self.origin not in covariates:
            raise DataError(f"The model's time scale starts from '{self.origin}', which these people lack. Add it.")
        return covariates[self.origin].to_numpy(float) * self.factor

    def entry_times(self, covariates: pd.DataFrame) -> Floats | None:
        """For risk sets: None without delayed entry, since an event at time zero is then counted."""
        return self.origins(covariates) if self.origin else None


def time_unit_of(unit: str) -> TimeUnit | None:
    """The unit of time that a variable's declared unit is, if it is one."""
    return _UNITS.get(unit.strip().lower().removesuffix("s"))


def sounds_like_age(column: str) -> bool:
    """Only ever a reason to ask the user, never to change a number."""
    return bool(re.search(r"(?<![a-z])(?i:age)|(?<=[a-z])Age|(entry|start|dx|diag|base)age", column))


def possible_origins(covariates: pd.DataFrame, about: Metadata) -> list[str]:
    """The values at entry that could be a time: quantities, never negative, and in no unit other than of time."""
    numeric = covariates.select_dtypes("number")
    return [
        name
        for name in numeric
        if (variable := about.variable(name)).is_quantity
        and (not variable.unit or time_unit_of(variable.unit))
        and not name.endswith(AT_ENTRY)
        and not (numeric[name] < 0).any()
    ]


def check_origin(origin: str, covariates: pd.DataFrame, about: Metadata) -> None:
    numeric = covariates.select_dtypes("number")
    if origin not in numeric:
        raise SpecError(
            f"`origin` is '{origin}', which is no column of numbers among the values at entry. Choose among "
            f"{listing(numeric, 20) or 'none: load such a column first'}."
        )
    values, unit = numeric[origin], about.variable(origin).unit
    if (values < 0).any():
        raise DataError(f"The `origin` '{origin}' is negative for {(values < 0).sum()} people. Correct it.")
    if unit and not time_unit_of(unit):
        raise SpecError(f"The `origin` '{origin}' is in '{unit}', which is no unit of time. Correct its `units`.")
    if not unit and about.time_unit != "years" and sounds_like_age(origin) and values.max() <= OLDEST_YEARS:
        raise SpecError(
            f"Times are in {about.time_unit}, but the `origin` '{origin}' looks like years. Say which it is in: "
            f'units = {{ "{origin}" = "years" }}, or "{about.time_unit}".'
        )
