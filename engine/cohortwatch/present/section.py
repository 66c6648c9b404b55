"""A Section: what a page or a report shows. All its text is plain, and each renderer escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pandas as pd

from cohortwatch.words import MISSING, day, percent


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
    """Shown in the order of its fields, the charts two abreast."""

    title: str
    text: str = ""
    warnings: Sequence[str] = ()
    figures: Sequence[Headline] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()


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
