"""A Section: what a page or a report shows. All its text is plain, and each renderer escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import pandas as pd

from cohortwatch.words import MISSING, Worded, day, percent


@dataclass(frozen=True)
class Headline:
    """A headline number."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True, eq=False)
class Chart:
    """An Altair chart, with one plain sentence saying what it shows. The renderer sets its width."""

    title: str
    text: str
    chart: Any


@dataclass(frozen=True, eq=False)
class Table:
    """frame: with the headings to show; its index is dropped.

    formats: by heading, "percent" for a share, or the number of decimals. Other numbers get four significant digits.
    patients: the key of each row's person, for a link to the Patient page.
    """

    title: str
    frame: pd.DataFrame
    formats: Mapping[str, str | int] = field(default_factory=dict)
    patients: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Section:
    """Shown in the order of its fields, the charts two abreast; but `alerts`, reasons not to act on it, come first."""

    title: str
    text: str = ""
    warnings: Sequence[str] = ()
    figures: Sequence[Headline] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    alerts: Sequence[str] = ()


def cells(table: Table) -> pd.DataFrame:
    """A table's values as the text that is shown."""

    def text(value: object, style: str | int | None) -> str:
        if pd.isna(value):
            return MISSING
        if isinstance(value, date):
            return day(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            return str(value)
        if style == "percent":
            return percent(value)
        if style is not None:
            return f"{value:,.{style}f}"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    frame = table.frame.reset_index(drop=True)
    return pd.DataFrame({name: [text(value, table.formats.get(name)) for value in frame[name]] for name in frame})


def values_of(column: pd.Series) -> pd.DataFrame | None:
    """The numbers behind a column of words such as "0.71 (0.66 to 0.76)", side by side; None for any other column."""
    if column.dtype != object or not any(isinstance(cell, Worded) for cell in column):
        return None
    values = [cell.values if isinstance(cell, Worded) else () for cell in column]
    return pd.DataFrame(values, column.index, dtype=float)


def with_numbers(table: Table) -> Table:
    """For a spreadsheet: an estimate and its limits are a column each, and words in their place are a remark."""
    columns = {}
    for name, column in table.frame.items():
        if (values := values_of(column)) is None:
            columns[name] = column.mask(column == MISSING) if column.dtype == object else column
            continue
        headings = (name, f"{name}, error") if values.shape[1] == 2 else (name, f"{name}, lower", f"{name}, upper")
        columns |= {headings[at]: values[at] for at in values if at == 0 or values[at].notna().any()}
        remarks = column.where(values[0].isna() & ~column.isin([MISSING, ""]))
        columns |= {f"{name}, remark": remarks} if remarks.notna().any() else {}
    return replace(table, frame=pd.DataFrame(columns))
