"""Where a cohort's files are, and what their columns mean."""

import codecs
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from cohortwatch.base import DAYS, Frozen, TimeUnit, is_private_channel
from cohortwatch.cohort.question import Codes
from cohortwatch.formula.expressions import code

Names = str | tuple[str, ...]
DateOrder = Literal["dmy", "mdy", "ymd", "spreadsheet", "sas"]
Number = Annotated[float, Field(allow_inf_nan=False)]
Factor = Annotated[float, Field(gt=0, allow_inf_nan=False)]
ROLES = ("subjects", "visits", "biopsies")
# What stands in place of a file's name: the start of a query, and a project's records.
SQL, REDCAP = "sql:", "redcap:"


def several(names: Names | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


def is_fed(table: str) -> bool:
    return table.startswith(SQL) or table == REDCAP


class Connections(Frozen):
    """`database` and `redcap` name the environment variables that hold a SQLAlchemy URL and an API token."""

    database: str | None = None
    redcap: str | None = None
    redcap_url: str | None = None
    feed_timeout: float = Field(default=600, gt=0, le=86_400)

    @field_validator("database", "redcap")
    @classmethod
    def _is_no_secret(cls, name: str | None) -> str | None:
        # A REDCap token is 32 hexadecimal digits, which could pass for a name.
        if name is not None and (not re.fullmatch(r"[A-Za-z_]\w*", name) or re.fullmatch("[0-9A-Fa-f]{32,}", name)):
            raise ValueError("give the name of an environment variable that holds the secret, and not the secret")
        return name

    @field_validator("redcap_url")
    @classmethod
    def _is_a_plain_address(cls, url: str | None) -> str | None:
        if url is not None and (not is_private_channel(url) or re.search("[?#@]", url)):
            raise ValueError("write it like https://redcap.example.org/api/, with no token or password in it")
        return url


class ColumnMapping(Connections):
    """docs/data.md explains each key. `id`, `time` and `end` may list columns: a row takes the first that is filled."""

    subjects: str | None = None
    visits: Names | None = None
    biopsies: str | None = None
    only: dict[str, Codes] = {}

    id: Names = "id"
    time: Names = "time"
    time_unit: TimeUnit = "years"
    elapsed_unit: TimeUnit | None = None
    visit_times: dict[str, Number] = {}

    entry: str | None = None
    entry_at: Literal["first visit", "first biopsy"] | None = None
    entry_flag: str | None = None
    birth: str | None = None
    site: str | None = None
    end: Names | None = None
    outcome: str | None = None
    cutoff: date | None = None
    covariates: tuple[str, ...] | None = None
    categories: tuple[str, ...] = ()
    levels: dict[str, Codes] = {}
    ordered: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()

    markers: tuple[str, ...] | None = None
    visit_columns: dict[str, dict[str, Number | str]] = {}
    test: str | None = None
    value: str | None = None
    unit: str | None = None
    tests: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    labels: dict[str, str] = {}
    units: dict[str, str] = {}
    conversions: dict[str, dict[str, Factor]] = {}
    ranges: dict[str, tuple[float, float]] = {}
    codes: dict[str, dict[str, Number]] = {}
    dre: tuple[str, ...] = ()

    biopsy_result: str | None = None
    biopsy_scale: Literal["gleason", "grade group"] | None = None

    missing: Codes | dict[str, Codes] = ()
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | dict[str, DateOrder] = {}
    value_labels: bool = False
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _is_a_code_page(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "ascii")
        except LookupError:
            raise ValueError(f"'{name}' is no code page; write one such as cp1250 or iso-8859-2") from None
        return name and codecs.lookup(name).name

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if sum(bool(one) for one in (self.entry, self.entry_at, self.entry_flag)) > 1:
            raise ValueError("`entry`, `entry_at` and `entry_flag` each say when follow-up starts; keep one")
        if not self.database and any(table.startswith(SQL) for table in self.files):
            raise ValueError("a query needs `database`, the name of the environment variable that holds the URL")
        if REDCAP in self.files and not (self.redcap and self.redcap_url):
            raise ValueError("REDCap needs `redcap_url`, and `redcap`, the name of the variable that holds the token")
        if bool(self.test) != bool(self.value):
            raise ValueError("a laboratory feed needs both a `test` and a `value` column")
        if self.biopsies and not self.biopsy_result:
            raise ValueError("name the column of the biopsies that holds their result as `biopsy_result`")
        if not several(self.id) or not several(self.time):
            raise ValueError("`id` and `time` each need a column")
        if unstated := set(self.conversions) - set(self.units):
            raise ValueError(f"give the unit that '{min(unstated)}' is converted to in `units`")
        if any(not low <= high for low, high in self.ranges.values()):
            raise ValueError("each of `ranges` is [lowest, highest]")
        if any(not levels or len(set(map(code, levels))) < len(levels) for levels in self.levels.values()):
            raise ValueError("each of `levels` lists a column's values, each once")
        return self

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for role in ROLES for name in several(getattr(self, role))))

    def role_of(self, file: str) -> str:
        """What a file is called from month to month: `subjects`, `visits`, `biopsies`, or `visits 2` of several."""
        role = next(role for role in ROLES if file in several(getattr(self, role)))
        place = several(getattr(self, role)).index(file)
        return f"{role} {place + 1}" if place else role

    @property
    def is_dated(self) -> bool:
        return bool(self.entry or self.entry_at or self.entry_flag)

    @property
    def time_scale(self) -> float:
        """What turns the files' elapsed times into the cohort's."""
        return DAYS[self.elapsed_unit or self.time_unit] / DAYS[self.time_unit]

    def with_files(self, names: dict[str, str]) -> Self:
        """The same mapping for files of other names."""
        given = {role: getattr(self, role) for role in ROLES if getattr(self, role)}
        moved = {
            role: names[one] if isinstance(one, str) else tuple(map(names.get, one)) for role, one in given.items()
        }
        return self.model_copy(update=moved)

    def beside(self, folder: Path) -> Self:
        """The same mapping with its files looked for in `folder`."""
        return self.with_files({name: name if is_fed(name) else str(folder / name) for name in self.files})
