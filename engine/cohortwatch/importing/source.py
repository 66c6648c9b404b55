"""One sheet read by a mapping: its cells as text, numbers and times, with a ledger of what is set aside."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TypeVar

import numpy as np
import pandas as pd

from cohortwatch.base import DAYS
from cohortwatch.cohort.mapping import ColumnMapping, DateOrder, several
from cohortwatch.cohort.records import Records
from cohortwatch.errors import DataError, listing
from cohortwatch.formula.expressions import code
from cohortwatch.importing import dates, redcap
from cohortwatch.importing.account import Fate, Ledger
from cohortwatch.importing.clinical import YES_NO
from cohortwatch.importing.numbers import Numbers, UnclearMark, decimal_marks, read_numbers
from cohortwatch.importing.sheets import Sheet, distinct, filled, key_of, matching
from cohortwatch.numerics.arrays import Floats, Mask

Setting = TypeVar("Setting")

_BLANK_WORDS = r"(?i:na|n/a|nan|null|#null!|#n/a)"
# ND is not among these, since it stands for "not detected" as often as for "not done".
_NO_FIGURE = (".", "-", "–", "?", "not done", "unknown", "missing", "not known", "not recorded", "n.a.")
# Stata's and SAS's own missing values, as they reach a text file.
_SPECIAL_MISSING = r"\.[A-Za-z]"
# A spreadsheet's errors in any language, and what it shows of a column that is too narrow.
NOT_A_FIGURE = "|".join(
    [_BLANK_WORDS, _SPECIAL_MISSING, redcap.PLAINLY_MISSING, *(f"(?i:{re.escape(word)})" for word in _NO_FIGURE)]
)
ERROR_CELL = r"#[¡¿]?[A-ZÀ-Ý/0_.]{3,12}[!?]|#{3,}|#GETTING_DATA|Err:\d{3}"
_TOTAL = r"(?i:(grand )?totals?:?|sum|average|mean)"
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

    role: as `ColumnMapping.role_of` gives it. scores: the markers that are a scan's score.
    latest: the last day met. has_other_rows: whether a sheet of biopsies holds visits or subjects too.
    known: the cohort's data so far, if the sheet holds only what is new.
    """

    def __init__(self, sheet: Sheet, mapping: ColumnMapping, withheld: Withheld | None = None, role: str = "") -> None:
        self.sheet, self.mapping, self.name, self.role = sheet, mapping, sheet.name, role
        self.taken = set(sheet.columns(several(mapping.id)))
        self.date_orders: dict[str, DateOrder] = {}
        self.markers: list[str] = []
        self.tests: list[str] = []
        self.scores: set[str] = set()
        self.latest = -np.inf
        self.has_other_rows = False
        self.known: Records | None = None
        self._times: dict[str, Times] = {}
        self._figures: dict[str, pd.Series] = {}
        self._column_marks: dict[str, Counter[str]] = {}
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
        drop(self._not_people(ids), "excluded", "a total or a comment, not a person")
        drop(ids.isin(self.taken).to_numpy(dtype=bool), "excluded", "the header again, not a person")
        drop(self.sheet.surplus > 0, "unreadable", "more cells than the header; a cell with a separator needs quotes")
        drop(~filled(ids) | matching(ids, f"{_BLANK_WORDS}|{ERROR_CELL}"), "unreadable", "no id")
        self.ledger.note(
            self.live & (self.sheet.surplus < 0), "used", "fewer cells than the header; the rest are blank"
        )
        for name, wanted in self.mapping.only.items():
            if column := self.sheet.find(name):
                self.taken.add(column)
                drop(~_is_one_of(self.sheet[column], wanted), "excluded", f"'{column}' is not {listing(wanted)}")

    def _not_people(self, ids: pd.Series) -> Mask:
        """An id may be #A12, or the initials SUM. A comment does not fill a row, and a total has no date."""
        label = ids.where(filled(ids), self.sheet.cells[0])
        comment = matching(label, r"(#[^\d]|```).*") & ~matching(label, ERROR_CELL)
        total = matching(label, _TOTAL)
        rows = np.flatnonzero(comment | total)
        if not len(rows):
            return comment
        cells = [column.iloc[rows] for column in self.sheet.cells]
        alone = (np.sum([filled(one) for one in cells], axis=0) < min(2, len(cells))) | (self.sheet.surplus[rows] != 0)
        nameless = ~filled(ids.iloc[rows])
        comment[rows] &= alone | nameless | matching(label.iloc[rows], r"#+\s.*|```.*")
        total[rows] &= nameless | ~np.any([dates.look_like_dates(one) for one in cells], axis=0)
        return comment | total

    def text(self, name: str) -> pd.Series:
        """A column with its missing values, and the rows that are not live, as ""."""
        declared = self.mapping.missing
        own = setting(declared, name) if isinstance(declared, dict) else None
        return self._without(name, _BLANK_WORDS if own is None else "")

    def words(self, name: str) -> pd.Series:
        """A column of text to load, such as a status. A spreadsheet's error is no word, and is set aside."""
        cells = self.text(name)
        errors = matching(cells, ERROR_CELL)
        self.unreadable(errors, filled(cells), name, "a spreadsheet's error")
        return cells.mask(errors, "") if errors.any() else cells

    def categories(self, name: str) -> pd.Series:
        """A covariate's words, without REDCap's missing-data codes unless the mapping says what is missing."""
        cells, declared = self.words(name), self.mapping.missing
        if not redcap.is_export(self.sheet) or (isinstance(declared, dict) and setting(declared, name) is not None):
            return cells
        absent, perhaps = matching(cells, redcap.PLAINLY_MISSING), matching(cells, redcap.PERHAPS_MISSING)
        others = cells[filled(cells) & ~absent & ~perhaps].unique()
        if len(others) and all(text.isdigit() or code(text) in YES_NO for text in others):
            absent |= perhaps
        return cells.mask(absent & ~_is_one_of(cells, self._about(self.mapping.levels, name) or ()), "")

    def _about(self, table: dict[str, Setting], column: str) -> Setting | None:
        return setting(table, setting(self.mapping.rename, column) or column, column)

    def figures(self, name: str) -> pd.Series:
        """A column that should hold numbers or dates, in which a dash or "not done" is blank unless it is a code."""
        if name not in self._figures:
            cells, codes = self.sheet[name], [*(self._about(self.mapping.codes, name) or ())]
            codes += ["-"] if (cells == "+").any() else []
            blanks = [NOT_A_FIGURE]
            # NP is "not palpable" to a urologist.
            if redcap.is_export(self.sheet) and not among(name, ("dre", *self.mapping.dre)):
                blanks.append(redcap.PERHAPS_MISSING)
            self._figures[name] = self._without(name, "|".join(blanks), codes)
        return self._figures[name]

    def _without(self, name: str, blank: str, unless: Collection[str] = ()) -> pd.Series:
        cells, declared = self.sheet[name], self.mapping.missing
        absent = matching(cells, blank)
        absent = ~self.live | (absent & ~_is_one_of(cells, unless) if unless else absent)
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
        mark_for = cache(partial(self._decimal_mark, self.sheet.column(name)))
        units = [*self.mapping.units.values(), *(one for table in self.mapping.conversions.values() for one in table)]
        return read_numbers(cells, mark_for, units)

    def _decimal_mark(self, column: str, written: str) -> str | None:
        """The decimal mark of a number such as 1.234, in which `written` stands; None if nothing shows it."""
        if written == "." and column in self.sheet.typed:
            return "."
        if self.mapping.decimal:
            return self.mapping.decimal
        if written == "." and self.sheet.separator in ("", ","):
            # Such a file has decimal points unless it shows commas. One comma among many points is a slip.
            if not self.sheet[column].str.contains(",", regex=False).any():
                return None if set(self._marks) == {","} and set(self._marks_in(column)) != {"."} else "."
            own = self._marks_in(column)
            return "." if own["."] >= 50 * own[","] else None if own["."] else ","
        marks = set(self._marks + self._marks_in(column))
        if len(marks) == 1:
            return min(marks)
        return "." if written == "." and not marks and self.sheet.separator != ";" else None

    def _marks_in(self, column: str) -> Counter[str]:
        if column not in self._column_marks:
            self._column_marks[column] = decimal_marks(self.sheet[column])
        return self._column_marks[column]

    @cached_property
    def _marks(self) -> Counter[str]:
        return sum((decimal_marks(cells.iloc[:2000]) for cells in self.sheet.cells), Counter())

    def ask_decimal_mark(self, doubtful: Mask, name: str) -> None:
        if doubtful.any():
            raise UnclearMark(self.first_cell(doubtful, name))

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
        key, order = self._date_order(column)
        where = f"{self.name}, column '{column}'"
        by_day_number = order in dates.DAY_ZERO and (
            isinstance(mapping.date_order, dict) or among(column, [mapping.entry or "", mapping.birth or ""])
        )
        if not (by_day_number or dates.are_dates(cells)):
            numbers = self.numbers(column, _as_days(cells))
            self.ask_decimal_mark(numbers.doubtful, column)
            given = numbers.value[~np.isnan(numbers.value) & (numbers.unit == "")]
            if not (mapping.is_dated and len(given) and _DAY_NUMBERS[0] < np.median(given) < _DAY_NUMBERS[1]):
                return self._elapsed(numbers)
            if order not in dates.DAY_ZERO:
                raise dates.day_numbers_unclear(given, where, key)
        days, needed = dates.read_dates(cells, order, where, key, self.sheet.rows)
        if needed and not order:
            self.date_orders[key] = needed
        self.ledger.note(days > dates.tomorrow(), "used", "a date in the future", column)
        return Times(days, True, {"not a date": filled(cells) & np.isnan(days)})

    def _date_order(self, column: str) -> tuple[str, DateOrder | None]:
        """The column's key in `date_order`, and the order given. One file's `date` says nothing of another's."""
        given, mapping = self.mapping.date_order, self.mapping
        own = f"{self.role}: {column}"
        key = own if self.role and len(mapping.files) > 1 and among(column, several(mapping.time)) else column
        return key, given if isinstance(given, str) else setting(given, own, column)

    def _elapsed(self, numbers: Numbers) -> Times:
        """Times since entry, in the unit that a cell names or else in the files' own."""
        mapping = self.mapping
        scales = {"": mapping.time_scale} | {unit: days / DAYS[mapping.time_unit] for unit, days in DAYS.items()}
        named = [code(one) and f"{code(one).removesuffix('s')}s" for one in numbers.unit.categories]
        scale = np.array([scales.get(one, np.nan) for one in named])[numbers.unit.codes]
        bad = numbers.bad | (numbers.limit != 0) | np.isnan(scale)
        reason = f"not a time in {mapping.elapsed_unit or mapping.time_unit}"
        return Times(np.where(bad, np.nan, numbers.value * scale), False, {reason: bad})

    def met(self, days: Floats) -> None:
        """Move `latest` on. A date in the future is no evidence of when the extract was made."""
        self.latest = days[days <= dates.tomorrow()].max(initial=self.latest)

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


def _as_days(cells: pd.Series) -> pd.Series:
    """pandas and Python write a duration as 91 days 00:00:00. The time of day is dropped, as that of a date is."""
    return cells.str.replace(r"days?,? \+?\d\d?:\d\d:[\d.]+$", "days", regex=True)


def _is_one_of(cells: pd.Series, values: Collection[object]) -> Mask:
    wanted = set(map(code, values))
    short = (cells.str.len() <= max(map(len, wanted), default=0) + 8).to_numpy(dtype=bool)
    index, texts = distinct(cells[short])
    found = np.zeros(len(cells), dtype=bool)
    # 999,0 is the code 999 saved with a decimal comma.
    found[short] = np.array([bool({code(one), code(one.replace(",", "."))} & wanted) for one in texts], bool)[index]
    return found
