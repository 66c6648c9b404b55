"""A Section: what a page or a report shows. All its text is plain, and each renderer escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Figure:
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
    figures: Sequence[Figure] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
