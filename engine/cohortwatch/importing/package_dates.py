"""Stata, SAS and SPSS keep a date as a plain number. Only its display format says what the number counts."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

_SAS_AND_STATA, _SPSS = datetime(1960, 1, 1), datetime(1582, 10, 14)
_DAY = 86_400
_SAS_DATETIME = r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|[A-Z]+8601(D[NTXZ]|LX)|NLDATM\w*|\w{3}DFDT"
_SAS_DATE = (
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|[A-Z]+8601DA|NLDATE\w*|\w{3}DF(D[DEN]|DWN|M[NY]|W[DK]X)"
    r"|(WEEK|WORD)DAT[EX]|WEEK(DAY|[UVW])|YYWEEK[UVW]|MON(TH|YY|NAME)|YYMON|DAY|DOWNAME|QTRR?|YEAR"
    r"|JUL(IAN|DAY)|PDJUL[GI]|NENGO|MINGUO|H(EB)?DATE"
)
_CLOCK = r"M?TIME|TIMEAMPM|TOD|HHMM|MMSS|[A-Z]+8601(T[MXZ]|LZ)"
_SPSS_DATE = r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR"
_STATA_PERIODS = {"w": 52, "m": 12, "q": 4, "h": 2}


def date_writer(kind: str, display: str) -> Callable[[float], str] | None:
    """How to write the numbers of a column with this display format, in a file of this extension, if they are times."""
    if kind == "dta":
        return _stata(display)
    name = re.sub(r"\d*\.?\d*$", "", display.upper())
    if re.fullmatch(_CLOCK, name):
        return _clock
    if kind in ("sav", "zsav"):
        if name == "DTIME":
            return lambda seconds: f"{seconds / _DAY} days"
        return partial(_moment, _SPSS, 1) if re.fullmatch(_SPSS_DATE, name) else None
    if re.fullmatch(_SAS_DATETIME, name):
        return partial(_moment, _SAS_AND_STATA, 1)
    return partial(_moment, _SAS_AND_STATA, _DAY) if re.fullmatch(_SAS_DATE, name) else None


def _stata(display: str) -> Callable[[float], str] | None:
    """%td and the older %d count days, and %tc milliseconds. What follows only arranges the display."""
    if not (parts := re.fullmatch(r"%-?(?:t([cCdwmqhb])|d)(.*)", display)):
        return None
    unit, details = parts[1] or "d", parts[2]
    if unit == "d":
        return partial(_moment, _SAS_AND_STATA, _DAY)
    if unit in "cC":
        clock_only = details and not re.search("(?i)[cyjnd]", details)
        moment = partial(_moment, _SAS_AND_STATA, 0.001)
        return lambda count: _clock(count / 1000) if clock_only and 0 <= count < 1000 * _DAY else moment(count)
    # A month, a quarter or a business day is no calendar date, and must not pass for a time since entry either.
    if per_year := _STATA_PERIODS.get(unit):
        return lambda count: f"{1960 + int(count // per_year)}{unit}{int(count % per_year) + 1}"
    return lambda count: f"business day {count:g}"


def _moment(epoch: datetime, seconds_each: float, count: float) -> str:
    try:
        return str(epoch + timedelta(seconds=round(count * seconds_each))).removesuffix(" 00:00:00")
    except OverflowError:
        return f"{count:g} (beyond the calendar)"


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
