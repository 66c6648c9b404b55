"""One sheet read by a mapping: its cells as text, numbers and times, with a ledger of what is set aside."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortwatch.base import DAYS
from cohortwatch.cohort.mapping import ColumnMapping, DateOrder, several
from cohortwatch.errors import DataError, listing
from cohortwatch.formula.expressions import code
from cohortwatch.importing import dates
from cohortwatch.importing.account import Fate, Ledger
from cohortwatch.importing.numbers import IN_DOUBT, Numbers, decimal_marks, read_numbers
from cohortwatch.importing.sheets import Mask, Sheet, distinct, filled, key_of, matching

Setting = TypeVar("Setting")
Floats = NDArray[np.float64]

_BLANK_WORDS = r"(?i:na|n/a|nan|null|#null!|#n/a)"
# ND is not among these, since it stands for "not detected" as often as for "not done".
_NO_FIGURE = (".", "-", "–", "?", "not done", "unknown", "missing")
_NO_PERSON = r"(?i:(grand )?totals?:?|sum|average|mean)|(#[^\d]|```).*"
# Numbers in this range, in a cohort with calendar dates, are days since some epoch and not time since entry.
_DAY_NUMBERS = (10_000, 80_000)

Withheld = Callable[[Sequence[str]], Collection[str]]


def setting(table: dict[str, Setting], *names: str) -> Setting | None:
    """What a mapping's table says about the first of `names` that it mentions."""
    keyed = {key_of(name): value for name, value in table.items()}
    return next((keyed[key] for key in map(key_of, names) if key in keyed), None)


def among(name: str, names: Collection[str]) -> bool:
    return key_of(name) in map(key_of, names)


@dataclass(frozen=True, eq=False)
class Times:
    """value: days since 1970 if `dated`, else time since entry in the cohort's unit. bad: why a cell is neither."""

    value: Floats
    dated: bool
    bad: dict[str, Mask]


class Source:
    """live: the rows that have an id and pass the mapping's filter. taken: the columns put to use.

    latest: the last day met. has_other_rows: whether a sheet of biopsies holds visits or subjects too.
    """

    def __init__(self, sheet: Sheet, mapping: ColumnMapping, withheld: Withheld | None = None) -> None:
        self.sheet, self.mapping, self.name = sheet, mapping, sheet.name
        self.taken = set(sheet.columns(several(mapping.id)))
        self.date_orders: dict[str, DateOrder] = {}
        self.markers: list[str] = []
        self.tests: list[str] = []
        self.latest = -np.inf
        self.has_other_rows = False
        self._times: dict[str, Times] = {}
        self._figures: dict[str, pd.Series] = {}
        ids, *others = (sheet[column] for column in sheet.columns(several(mapping.id)))
        for other in others:
            ids = ids.where(filled(ids), other)
        self.id_index, self.ids = distinct(ids)
        self.ledger = Ledger(sheet, ids)
        self.erased = ids.isin(list(withheld(self.ids) if withheld else ())).to_numpy(dtype=bool)
        self.live = np.ones(len(sheet), dtype=bool)
        self._screen(ids)

    def _screen(self, ids: pd.Series) -> None:
        def drop(rows: Mask, fate: Fate, reason: str) -> None:
            rows = rows & self.live
            if fate == "unreadable" and 2 * rows.sum() > max(len(rows), 2):
                first = self.sheet.rows[np.argmax(rows)]
                raise DataError(f"{self.name}, row {first} and most others: {reason}. Correct the export.")
            self.ledger.note(rows, fate, reason)
            self.live &= ~rows

        drop(self.erased, "excluded", "the person has been erased")
        footer = matching(ids, _NO_PERSON) | (matching(self.sheet.cells[0], _NO_PERSON) & ~filled(ids))
        drop(footer, "excluded", "a total or a comment, not a person")
        drop(ids.isin(self.taken).to_numpy(dtype=bool), "excluded", "the header again, not a person")
        drop(self.sheet.surplus > 0, "unreadable", "more cells than the header; a cell with a separator needs quotes")
        drop(~filled(ids) | matching(ids, _BLANK_WORDS), "unreadable", "no id")
        self.ledger.note(
            self.live & (self.sheet.surplus < 0), "used", "fewer cells than the header; the rest are blank"
        )
        for name, wanted in self.mapping.only.items():
            if column := self.sheet.find(name):
                self.taken.add(column)
                drop(~_is_one_of(self.sheet[column], wanted), "excluded", f"'{column}' is not {listing(wanted)}")

    def text(self, name: str) -> pd.Series:
        """A column with its missing values, and the rows that are not live, as ""."""
        declared = self.mapping.missing
        own = setting(declared, name) if isinstance(declared, dict) else None
        return self._without(name, _BLANK_WORDS if own is None else "")

    def figures(self, name: str) -> pd.Series:
        """A column that should hold numbers or dates, in which a dash or "not done" is blank unless it is a code."""
        if name not in self._figures:
            mapping = self.mapping
            codes = set(map(code, setting(mapping.codes, setting(mapping.rename, name) or name, name) or ()))
            codes |= {"-"} if (self.sheet[name] == "+").any() else set()
            words = [f"(?i:{re.escape(word)})" for word in _NO_FIGURE if code(word) not in codes]
            self._figures[name] = self._without(name, "|".join([_BLANK_WORDS, *words]))
        return self._figures[name]

    def _without(self, name: str, blank: str) -> pd.Series:
        cells, declared = self.sheet[name], self.mapping.missing
        absent = ~self.live | matching(cells, blank)
        if isinstance(declared, dict):
            declared = setting(declared, name) or ()
        elif among(name, several(self.mapping.time)):
            # A visit on day 999 is a visit, whatever 999 means elsewhere.
            declared = ()
        if declared:
            absent |= _is_one_of(cells, declared)
        return cells.mask(absent, "") if absent.any() else cells

    def numbers(self, name: str, cells: pd.Series | None = None) -> Numbers:
        cells = self.figures(name) if cells is None else cells
        marks = cache(lambda: self._marks | decimal_marks(cells))

        def mark_for(written: str) -> str | None:
            if self.mapping.decimal:
                return self.mapping.decimal
            if written == "." and self.sheet.separator in ("", ","):
                return "."
            if len(marks()) == 1:
                return min(marks())
            return "." if written == "." and not marks() and self.sheet.separator != ";" else None

        units = [*self.mapping.units.values(), *(one for table in self.mapping.conversions.values() for one in table)]
        return read_numbers(cells, mark_for, units)

    @cached_property
    def _marks(self) -> set[str]:
        return set().union(*(decimal_marks(cells.iloc[:2000]) for cells in self.sheet.cells))

    def refuse(self, rows: Mask, name: str, problem: str) -> None:
        """Stop the load if any row is marked, naming the first."""
        if rows.any():
            raise DataError(f"{self.first_cell(rows, name)} {problem}.")

    def first_cell(self, rows: Mask, name: str) -> str:
        first = int(np.argmax(rows))
        place = f"{self.name}, row {self.sheet.rows[first]}, column '{self.sheet.column(name)}'"
        return f"{place}: '{self.sheet[name].iloc[first][:80]}'"

    def unreadable(self, rows: Mask, of: Mask, name: str, reason: str) -> None:
        """Set cells aside. When most of a column is unreadable the mapping is wrong, and the load stops."""
        if 2 * rows.sum() > max(of.sum(), 2):
            self.refuse(rows, name, f"is {reason}, like most of that column. Correct the file or the mapping")
        self.ledger.note(rows, "unreadable", reason, self.sheet.column(name))

    def times(self, name: str, calendar: bool = False) -> Times:
        """A column of dates or of times since entry; with `calendar`, only dates will do."""
        column = self.sheet.column(name)
        self.taken.add(column)
        if column not in self._times:
            self._times[column] = self._read_times(column)
        times = self._times[column]
        if calendar and not times.dated:
            self.refuse(filled(self.figures(column)), column, "is not a date, though that column must hold dates")
        return times

    def _read_times(self, column: str) -> Times:
        mapping, cells = self.mapping, self.figures(column)
        scale = mapping.time_scale
        if mapping.visit_times and among(column, several(mapping.time)) and not dates.are_dates(cells):
            known = {code(visit): time for visit, time in mapping.visit_times.items()}
            index, texts = distinct(cells)
            value = np.array([known.get(code(text), np.nan) for text in texts])[index]
            self.refuse(filled(cells) & np.isnan(value), column, "is a visit with no time. Add it to `visit_times`")
            return Times(value * scale, False, {})
        order = mapping.date_order if isinstance(mapping.date_order, str) else setting(mapping.date_order, column)
        if not dates.are_dates(cells):
            numbers = self.numbers(column, cells)
            self.refuse(numbers.doubtful, column, IN_DOUBT)
            given = numbers.value[~np.isnan(numbers.value)]
            if not (mapping.is_dated and len(given) and _DAY_NUMBERS[0] < np.median(given) < _DAY_NUMBERS[1]):
                unit = (mapping.elapsed_unit or mapping.time_unit).removesuffix("s")
                other = ~numbers.unit.isin(
                    [one for one in numbers.unit.categories if code(one) in ("", unit, f"{unit}s")]
                )
                bad = numbers.bad | (numbers.limit != 0) | other
                return Times(np.where(bad, np.nan, numbers.value * scale), False, {f"not a time in {unit}s": bad})
            if order != "spreadsheet":
                message = f"{self.name}, column '{column}' holds numbers such as {given[0]:g} where dates belong."
                raise dates.UnclearDates(f"{message} Are they a spreadsheet's day numbers?", column, ["spreadsheet"])
        return self._read_dates(column, cells, order)

    def _read_dates(self, column: str, cells: pd.Series, order: DateOrder | None) -> Times:
        days, order = dates.read_dates(cells, order, self.name, column, self.sheet.rows)
        if order:
            self.date_orders[column] = order
        self.ledger.note(days > _tomorrow(), "used", "a date in the future", column)
        return Times(days, True, {"not a date": filled(cells) & np.isnan(days)})

    def met(self, days: Floats) -> None:
        """Move `latest` on. A date in the future is no evidence of when the extract was made."""
        self.latest = days[days <= _tomorrow()].max(initial=self.latest)

    def since_entry(self, names: Sequence[str], entry: Floats | None, rows: Mask) -> tuple[Floats, Mask]:
        """For `rows`, the time in the first filled of the columns, and whether that cell is unreadable.

        `entry` is each row's day of entry, or None in a cohort without calendar dates.
        """
        time, spoiled, waiting = np.full(len(rows), np.nan), np.zeros(len(rows), dtype=bool), rows.copy()
        for column in self.sheet.columns(names):
            times = self.times(column)
            given = waiting & filled(self.figures(column))
            for reason, bad in times.bad.items():
                self.unreadable(given & bad, given, column, reason)
            value = times.value
            if times.dated:
                if entry is None:
                    raise DataError(
                        f"{self.name}, column '{column}' holds calendar dates, so each person needs a date of entry. "
                        'Name its column as `entry`, or set `entry_at` to "first visit" or "first biopsy".'
                    )
                self.met(value[given])
                value = (value - entry) / DAYS[self.mapping.time_unit]
            time[given] = value[given]
            spoiled |= given & np.isnan(times.value)
            waiting &= ~given
        return time, spoiled


def _tomorrow() -> int:
    """A site further east is a day ahead."""
    return dates.day_number(date.today()) + 1


def _is_one_of(cells: pd.Series, values: Collection[object]) -> Mask:
    wanted = set(map(code, values))
    short = (cells.str.len() <= max(map(len, wanted), default=0) + 8).to_numpy(dtype=bool)
    index, texts = distinct(cells[short])
    found = np.zeros(len(cells), dtype=bool)
    # 999,0 is the code 999 saved with a decimal comma.
    found[short] = np.array([bool({code(one), code(one.replace(",", "."))} & wanted) for one in texts], bool)[index]
    return found
