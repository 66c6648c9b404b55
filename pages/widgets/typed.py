"""Boxes for a number or a date. Streamlit's own turn "5,6" into 56, and keep the old value if they cannot read one."""

from collections.abc import Callable
from typing import Any, TypeVar

import streamlit as st

from cohortwatch.clinic.typed_patient import typed_value
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import DataError
from cohortwatch.importing.typed import LONGEST_TEXT, typed_number
from pages.widgets.text import plain

Value = TypeVar("Value")


def box(label: str, read: Callable[[str], Value], key: str, start: str = "", **settings: Any) -> Value | None:
    """What `read` makes of the text. None if it is blank, or refused: the reason is then shown under the box."""
    text = st.text_input(plain(label), start, LONGEST_TEXT, key, autocomplete="off", **settings).strip()
    try:
        return read(text) if text else None
    except DataError as error:
        st.error(plain(error))
        return None


def value_box(label: str, like: Cohort, name: str, key: str, start: str = "", **settings: Any) -> float | None:
    """For an exact value of one of the cohort's markers or covariates."""
    return box(label, lambda text: _exact(*typed_value(like, name, text)), key, start, **settings)


def time_box(label: str, key: str, start: str = "", **settings: Any) -> float | None:
    return box(label, typed_time, key, start, **settings)


def typed_time(text: str) -> float:
    if (time := _exact(*typed_number(text))) < 0:
        raise DataError("A time cannot be negative: it counts from entry.")
    return time


def typed_duration(text: str) -> float:
    if (time := _exact(*typed_number(text))) <= 0:
        raise DataError("This must be more than zero.")
    return time


def _exact(value: float, limit: int) -> float:
    if limit:
        raise DataError("An exact number is needed here, without < or >.")
    return value
