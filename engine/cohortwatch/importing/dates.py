"""Calendar dates, as days since 1970. The order of day and month is proved by the column or given, never guessed."""

import re
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from cohortwatch.cohort.mapping import DateOrder
from cohortwatch.errors import DataError
from cohortwatch.importing.sheets import distinct, filled, matching

EPOCH = date(1970, 1, 1)
ORDERS: dict[DateOrder, str] = {
    "dmy": "day, month, year",
    "mdy": "month, day, year",
    "ymd": "year, month, day",
    "spreadsheet": "a spreadsheet's day numbers",
    "sas": "SAS's or Stata's day numbers",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE = r" *(?:Z|UTC|GMT|[A-Z]{1,3}T|[-+]\d\d:?(?:\d\d)?)?"
# ISO 8601 may stop at the hour, or leave out the colons; CDISC writes an unknown hour as a dash.
_CLOCK = (
    r"(\d\.?)(?:T(?:\d\d|-)(?::?\d\d|:-){0,2}(?:[.,]\d+)?"
    r"|(?:T|,? +(?:at )?|:)\d{1,2}(?:[:h]\d\d(?::\d\d(?:[.,:]\d+)?)? *(?:[AaPp]\.?[Mm]\.?)?| *[AaPp][Mm]))"
    rf"{_ZONE}$"
)
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_DATE = (
    r"\d{1,4}[-/]\d{1,2}[-/]\d{1,4}|\d{1,4}\. ?\d{1,2}\. ?(?:\d\d|\d{4})\.?|(?:18|19|20)\d\d[01]\d[0-3]\d"
    r"|\d{1,4}(?:st|nd|rd|th)?[-/. ]*[A-Za-z]{3,9}[-/., ]*\d{2,4}"
    r"|[A-Za-z]{3,9}[-/. ]+\d{1,2}(?:st|nd|rd|th)?[-/, ]+\d{2,4}"
)
# Day 0 of each way of counting days.
DAY_ZERO: dict[DateOrder, int] = {
    "spreadsheet": (date(1899, 12, 30) - EPOCH).days,
    "sas": (date(1960, 1, 1) - EPOCH).days,
}
_UP_TO_THE_12TH = 12 * 12 / 365.25
# Outside these lie slips of the hand, and stand-ins such as 9999-12-31.
_EARLIEST, _LATEST = date(1850, 1, 1), date(2100, 1, 1)


class UnclearDates(DataError):
    """A column of dates that only the user can settle. The Import page turns it into a question.

    column: its key in the mapping's `date_order`.
    """

    def __init__(self, message: str, column: str, orders: list[DateOrder]) -> None:
        super().__init__(
            f"{message} Say which on the Import page, or with "
            f'date_order = {{ "{column}" = "{orders[0]}" }} (one of {", ".join(orders)}).'
        )
        self.question, self.column, self.orders = message, column, orders


def day_number(when: date) -> int:
    return (when - EPOCH).days


def tomorrow() -> int:
    """The last day number that is not in the future: a site further east is a day ahead."""
    return day_number(date.today()) + 1


def as_date(days: float) -> date:
    return date.fromordinal(EPOCH.toordinal() + int(days))


def are_dates(cells: pd.Series) -> bool:
    given = cells[filled(cells)]
    sample = given.iloc[:: max(1, len(given) // 2000)]
    return bool(2 * look_like_dates(sample).sum() > len(sample))


def look_like_dates(cells: pd.Series) -> NDArray[np.bool_]:
    return matching(_day_alone(cells), _DATE)


def day_numbers_unclear(numbers: NDArray[np.float64], where: str, key: str) -> UnclearDates:
    """The question about numbers where dates belong. It shows the date that each answer would give."""
    usual = np.median(numbers)
    orders = [order for order, zero in DAY_ZERO.items() if usual + zero <= day_number(date.today())] or ["spreadsheet"]
    orders.sort(key=lambda order: -DAY_ZERO[order])
    ways = " or as ".join(f"{ORDERS[order]} (the year {as_date(usual + DAY_ZERO[order]).year})" for order in orders)
    return UnclearDates(
        f"{where} holds numbers such as {usual:.0f} where dates belong. They read as {ways}.", key, orders
    )


def _day_alone(cells: pd.Series) -> pd.Series:
    return cells.str.replace(_CLOCK, r"\1", regex=True).str.replace(_WEEKDAY, "", regex=True)


def read_dates(
    cells: pd.Series, order: DateOrder | None, where: str, key: str, rows: NDArray[np.int64]
) -> tuple[NDArray[np.float64], DateOrder | None]:
    """The days (NaN for a blank or a cell that is no date), and the order that they needed, if any.

    `where` names the column in a message, and `key` in the mapping's `date_order`.
    """
    index, written = distinct(cells)
    days_index, texts = distinct(_day_alone(pd.Series(written, dtype=cells.dtype)))
    index = days_index[index]

    def example(mask: NDArray[np.bool_]) -> str:
        first = np.flatnonzero(mask[index])[0]
        return f"'{texts[index[first]]}' in row {rows[first]}"

    orders: list[DateOrder] = ["dmy", "mdy", "ymd"]
    readings = dict(
        zip(orders, np.array([_readings(text, orders) for text in texts], float).reshape(-1, 3).T, strict=True)
    )
    valid = {one: ~np.isnan(days) for one, days in readings.items()}
    readable = np.logical_or.reduce(list(valid.values()))
    converted = np.where([bool(re.match(r"\d{4}-", text)) for text in texts], readings["dmy"], np.nan)
    if order in DAY_ZERO:
        counted = _counted_days(texts, order)
        converted = np.fmax(converted, counted)
    as_text = np.array([bool(re.match(r"\d\d?\W+\d", text)) for text in texts], bool) & (valid["dmy"] | valid["mdy"])
    left = as_text & (valid["dmy"] != valid["mdy"])
    if _half_converted(converted[~np.isnan(converted)], np.fmax(readings["dmy"], readings["mdy"])[left], as_text.sum()):
        raise DataError(
            f"{where}: dates such as {example(left)} are text, and the others mostly fall on days 1 to 12. "
            "A spreadsheet set to another country has probably swapped their day and month. "
            "Export them again or, if they are right, write them all in one way."
        )
    if order in DAY_ZERO:
        return np.where(readings["dmy"] == readings["mdy"], readings["dmy"], counted)[index], order
    if all(np.array_equal(readings["dmy"], days, equal_nan=True) for days in readings.values()):
        return readings["dmy"][index], order

    possible = [one for one in ([order] if order else orders) if (valid[one] == readable).all()]
    if not possible:
        likeliest = max(orders, key=lambda one: int(valid[one].sum()))
        best = order or likeliest
        raise DataError(
            f"{where}: the dates are read as {ORDERS[best]}, but {example(readable & ~valid[best])} is written in "
            f"another order, so others may be too. Correct the dates, or change `date_order` for '{key}'."
        )
    differing = readable & np.logical_or.reduce([readings[one] != readings[possible[0]] for one in possible])
    if differing.any():
        ways = " or as ".join(ORDERS[one] for one in possible)
        raise UnclearDates(f"{where}: every date, such as {example(differing)}, reads as {ways}.", key, possible)
    return readings[possible[0]][index], order or (possible[0] if len(possible) == 1 else None)


def _counted_days(texts: list[str], order: DateOrder) -> NDArray[np.float64]:
    count = pd.to_numeric(pd.Series(texts, dtype=object).str.replace(",", "."), errors="coerce").to_numpy(dtype=float)
    days = np.floor(count) + DAY_ZERO[order]
    # Spreadsheets disagree on the days before March 1900.
    earliest = DAY_ZERO[order] + 61 if order == "spreadsheet" else day_number(_EARLIEST)
    return np.where((days >= earliest) & (days < day_number(_LATEST)), days, np.nan)


def _half_converted(converted: NDArray[np.float64], left: NDArray[np.float64], texts: int) -> bool:
    """A spreadsheet that expects the other order converts 03/04/2020, wrongly, and leaves 13/04/2020 as text.

    `converted` are the distinct true dates, and `left` those of the `texts` that fall after the 12th. Sound dates of
    either kind fall up to the 12th two times in five. Dates typed in later, or sound older rows, may blur the split.
    """
    true, text = (pd.to_datetime(days, unit="D") for days in (converted, left))
    early = true.day <= 12
    if not len(left) or len(left) < 0.75 * texts or not (early & (true.day != true.month)).any():
        return False
    # De-identified dates are often moved to the first of their month.
    if (true.day == 1).all() and (text.month != 1).any():
        return False
    text_chance = bdtrc(len(left) - 1, int(texts), 1 - _UP_TO_THE_12TH)
    true_chance = bdtrc(int(early.sum()) - 1, len(true), _UP_TO_THE_12TH)
    return bool(text_chance < 0.005 or (early.mean() >= 2 / 3 and text_chance * true_chance < 0.1))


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
