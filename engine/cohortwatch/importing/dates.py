"""Calendar dates, as days since 1970. The order of day and month is proved by the column or given, never guessed."""

import re
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortwatch.cohort.mapping import DateOrder
from cohortwatch.errors import DataError
from cohortwatch.importing.sheets import distinct, filled, matching

EPOCH = date(1970, 1, 1)
ORDERS: dict[DateOrder, str] = {
    "dmy": "day, month, year",
    "mdy": "month, day, year",
    "ymd": "year, month, day",
    "spreadsheet": "a spreadsheet's day numbers",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = r"(?:T|,? +|:)\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? *(?:[AaPp][Mm])? *(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?$"
_DATE = (
    r"\d{1,4}[-/]\d{1,2}[-/]\d{1,4}|\d{1,4}\. ?\d{1,2}\. ?(?:\d\d|\d{4})\.?|(?:18|19|20)\d\d[01]\d[0-3]\d"
    r"|\d{1,4}(?:st|nd|rd|th)?[-/. ]*[A-Za-z]{3,9}[-/., ]*\d{2,4}"
    r"|[A-Za-z]{3,9}[-/. ]+\d{1,2}(?:st|nd|rd|th)?[-/, ]+\d{2,4}"
)
_SPREADSHEET_EPOCH = (date(1899, 12, 30) - EPOCH).days
# Outside these lie slips of the hand, and stand-ins such as 9999-12-31.
_EARLIEST, _LATEST = date(1850, 1, 1), date(2100, 1, 1)


class UnclearDates(DataError):
    """A column of dates that only the user can settle. The Import page turns it into a question."""

    def __init__(self, message: str, column: str, orders: list[DateOrder]) -> None:
        super().__init__(
            f"{message} Say which on the Import page, or with "
            f'date_order = {{ "{column}" = "{orders[0]}" }} (one of {", ".join(orders)}).'
        )
        self.question, self.column, self.orders = message, column, orders


def day_number(when: date) -> int:
    return (when - EPOCH).days


def as_date(days: float) -> date:
    return date.fromordinal(EPOCH.toordinal() + int(days))


def are_dates(cells: pd.Series) -> bool:
    given = cells[filled(cells)]
    sample = given.iloc[:: max(1, len(given) // 2000)]
    return bool(2 * matching(sample.str.replace(_CLOCK, "", regex=True), _DATE).sum() > len(sample))


def read_dates(
    cells: pd.Series, order: DateOrder | None, file: str, column: str, rows: NDArray[np.int64]
) -> tuple[NDArray[np.float64], DateOrder | None]:
    """The days (NaN for a blank or a cell that is no date), and the order that they needed, if any."""
    index, texts = distinct(cells.str.replace(_CLOCK, "", regex=True))

    def example(mask: NDArray[np.bool_]) -> str:
        first = np.flatnonzero(mask[index])[0]
        return f"'{texts[index[first]]}' in row {rows[first]}"

    orders: list[DateOrder] = ["dmy", "mdy", "ymd"]
    readings = dict(
        zip(orders, np.array([_readings(text, orders) for text in texts], float).reshape(-1, 3).T, strict=True)
    )
    valid = {one: ~np.isnan(days) for one, days in readings.items()}
    if order == "spreadsheet":
        serial = pd.to_numeric(pd.Series(texts).str.replace(",", "."), errors="coerce").to_numpy(dtype=float)
        days = np.where(
            (serial > 60) & (serial + _SPREADSHEET_EPOCH < day_number(_LATEST)),
            np.floor(serial) + _SPREADSHEET_EPOCH,
            np.nan,
        )
        return np.where(readings["dmy"] == readings["mdy"], readings["dmy"], days)[index], order
    if all(np.array_equal(readings["dmy"], days, equal_nan=True) for days in readings.values()):
        return readings["dmy"][index], order

    readable = np.logical_or.reduce(list(valid.values()))
    possible = [one for one in ([order] if order else orders) if (valid[one] == readable).all()]
    where = f"{file}, column '{column}'"
    if _half_converted(texts, valid["dmy"] & valid["mdy"], readable):
        raise DataError(
            f"{where}: dates such as {example(valid['dmy'] != valid['mdy'])} are text, and all the others fall on days "
            "1 to 12. A spreadsheet set to another country has probably swapped their day and month. Export them again."
        )
    if not possible:
        likeliest = max(orders, key=lambda one: int(valid[one].sum()))
        best = order or likeliest
        raise DataError(
            f"{where}: the dates are read as {ORDERS[best]}, but {example(readable & ~valid[best])} is written in "
            "another order, so others may be too. Correct the dates, or change `date_order`."
        )
    differing = readable & np.logical_or.reduce([readings[one] != readings[possible[0]] for one in possible])
    if differing.any():
        ways = " or as ".join(ORDERS[one] for one in possible)
        raise UnclearDates(f"{where}: every date, such as {example(differing)}, reads as {ways}.", column, possible)
    return readings[possible[0]][index], order or (possible[0] if len(possible) == 1 else None)


def _half_converted(texts: list[str], both_ways: NDArray[np.bool_], readable: NDArray[np.bool_]) -> bool:
    """A spreadsheet that expects the other order converts 03/04/2020, wrongly, and leaves 13/04/2020 as text."""
    converted = [re.fullmatch(r"\d{4}-\d\d-(\d\d)", text) for text, both in zip(texts, both_ways, strict=True) if both]
    days = {int(found[1]) for found in converted if found}
    return all(converted) and len(converted) >= 6 and 1 < max(days) <= 12 and bool((readable & ~both_ways).any())


def _readings(text: str, orders: list[DateOrder]) -> list[float]:
    """The day in each of the orders. A full year in front, or a month's name, leaves only one way to read it."""
    parts = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\d+|[a-z]{3,}", text.lower())
    if len(parts) != 3 or not re.fullmatch(_DATE, text):
        return [np.nan] * len(orders)
    if parts[0].isalpha():
        return [_day(parts, "mdy")] * len(orders)
    if len(parts[0]) == 4 or parts[1].isalpha():
        return [_day(parts, "ymd" if len(parts[0]) == 4 else "dmy")] * len(orders)
    return [_day(parts, order) for order in orders]


def _day(parts: list[str], order: DateOrder) -> float:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        found = date(_year(year), int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, int(day))
    except ValueError:
        return np.nan
    return day_number(found) if _EARLIEST <= found < _LATEST and len(day) <= 2 else np.nan


def _year(digits: str) -> int:
    """Two digits stand for the latest such year that has begun."""
    if len(digits) != 2:
        return int(digits)
    now = date.today().year
    return now - (now - int(digits)) % 100
