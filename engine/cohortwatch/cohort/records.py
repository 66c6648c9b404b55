"""A cohort's data as loaded, before any question is put to it. A snapshot in the store is one of these."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from cohortwatch.base import DAYS, Frozen, TimeUnit
from cohortwatch.cohort.variables import Variable

AT_ENTRY = "_at_entry"
PEOPLE = ["label", "site", "entry_date", "end", "status"]
MEASUREMENTS = ["id", "time", "marker", "value", "limit"]
BIOPSIES = ["id", "time", "result"]
_UNDESCRIBED = Variable()


class Metadata(Frozen):
    """What describes a cohort as a whole."""

    title: str = "Cohort"
    time_unit: TimeUnit = "years"
    cutoff: date | None = None
    simulated: bool = False
    source: str = ""
    # The stored keys are part of every snapshot's id, so they keep their first names.
    variables: dict[str, Variable] = Field(default={}, validation_alias="labels", serialization_alias="labels")

    def variable(self, column: str) -> Variable:
        """A marker or a covariate. A marker's value at entry is of that marker's kind."""
        return self.variables.get(column) or self.variables.get(column.removesuffix(AT_ENTRY), _UNDESCRIBED)

    def name(self, column: str) -> str:
        if column in self.variables and self.variables[column].label:
            return self.variables[column].label
        return f"{self.name(column.removesuffix(AT_ENTRY))} at entry" if column.endswith(AT_ENTRY) else column

    def axis(self, column: str) -> str:
        """A marker's or covariate's name with its unit."""
        unit = self.variable(column).unit
        return f"{self.name(column)} ({unit})" if unit else self.name(column)

    def as_stated(self) -> str:
        """As JSON, without what merely follows from the values: a snapshot's id must not depend on that."""
        stated = {name: one for name, one in self.variables.items() if one.label or one.unit or one.stated}
        decided = {name: {"kind", "levels", "stated"} for name, one in stated.items() if not one.stated}
        return self.model_copy(update={"variables": stated}).model_dump_json(exclude={"variables": decided})

    def to_store(self) -> str:
        """As JSON, without the levels that were read off the values: an erased person's might be among them."""
        found = {name: {"levels"} for name, one in self.variables.items() if not one.stated}
        return self.model_dump_json(exclude={"variables": found})

    def date_at(self, entry_date: pd.Timestamp | pd.Series, time: float | pd.Series) -> pd.Timestamp | pd.Series:
        """The calendar date of a time since entry; NaT where the cohort has no dates."""
        return entry_date + pd.to_timedelta(np.round(time * DAYS[self.time_unit]), unit="D")

    def time_at(self, entry_date: Any, day: Any) -> Any:
        """The inverse of `date_at`, for dates or Series of them: the time since entry; NaN without both dates."""
        return (
            (pd.to_datetime(pd.NaT if day is None else day) - entry_date) // pd.Timedelta(days=1) / DAYS[self.time_unit]
        )


@dataclass(frozen=True, eq=False)
class Records:
    """Ids are text: the hospital's in a file, a random key once stored. Times run from entry, in `about.time_unit`.

    people: by id. `label` (the hospital's id), `site` and `status` ("" if unknown), `entry_date` (NaT), `end` (NaN).
    covariates: by id, like `people`. Values at entry: float with NaN, or text with None.
    measurements: `id`, `time`, `marker`, `value`, `limit` (-1 below `value`, 0 at it, 1 above it).
    biopsies: `id`, `time`, `result` (text; "" if unknown).
    """

    about: Metadata
    people: pd.DataFrame
    covariates: pd.DataFrame
    measurements: pd.DataFrame
    biopsies: pd.DataFrame

    def by_label(self) -> "Records":
        """With the hospital's ids in place of the store's random keys."""
        labels = self.people["label"]
        by_person = (table.set_axis(pd.Index(labels, name="id")) for table in (self.people, self.covariates))
        long = (table.assign(id=table["id"].map(labels)) for table in (self.measurements, self.biopsies))
        return Records(self.about, *by_person, *long)


def described(records: Records) -> Records:
    """With a kind, and levels where it has them, for every covariate and marker."""
    variables = dict(records.about.variables)
    columns = dict(iter(records.measurements.groupby("marker", sort=False, observed=True)["value"]))
    for name, values in records.covariates.items():
        measured_too = name in columns and values.dtype.kind == "f"
        columns[name] = pd.concat([columns[name], values]) if measured_too else values
    for name, values in columns.items():
        variables[name] = variables.get(name, _UNDESCRIBED).decided(name, values)
    return replace(records, about=records.about.model_copy(update={"variables": variables}))


def make_records(
    about: Metadata, subjects: pd.DataFrame, visits: pd.DataFrame | None = None, biopsies: pd.DataFrame | None = None
) -> Records:
    """Records from trusted, typed frames, such as a simulator's.

    subjects: `id`, any of `site`, `entry_date`, `end` and `status`, and covariates.
    visits: `id`, `time` and a column per marker, or the long layout of `Records.measurements`.
    biopsies: `id`, `time`, `result`.
    """
    subjects = subjects.astype({"id": str}).set_index("id")
    people = subjects.reindex(columns=PEOPLE).assign(label=subjects.index)
    people = people.astype({"entry_date": "datetime64[ns]", "end": float})
    people = people.assign(site=_text(people["site"]), status=_text(people["status"]))
    covariates = subjects.drop(columns=PEOPLE, errors="ignore")
    covariates = covariates.astype(dict.fromkeys(covariates.select_dtypes(["number", "bool"]), float))

    visits = pd.DataFrame(columns=MEASUREMENTS) if visits is None else visits.astype({"id": str})
    if not {"marker", "value"} <= set(visits):
        visits = visits.melt(["id", "time"], var_name="marker")
    visits = visits.reindex(columns=MEASUREMENTS, fill_value=0).dropna(subset="value")
    visits = visits.astype({"time": float, "value": float, "limit": "int8"}).reset_index(drop=True)

    biopsies = pd.DataFrame(columns=BIOPSIES) if biopsies is None else biopsies[BIOPSIES]
    biopsies = biopsies.astype({"id": str, "time": float}).assign(result=_text(biopsies["result"]))
    return described(Records(about, people, covariates, visits, biopsies.reset_index(drop=True)))


def _text(column: pd.Series) -> pd.Series:
    return column.astype(str).where(column.notna(), "")
