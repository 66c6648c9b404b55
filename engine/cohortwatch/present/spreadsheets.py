"""Tables as files that spreadsheets open. Text stays text: nothing becomes a formula."""

import re

import pandas as pd

_SIGNED_NUMBER = re.compile(r"[-+][0-9.,]*%?")


def csv_bytes(frame: pd.DataFrame, for_excel: bool = True) -> bytes:
    """UTF-8, which Excel recognises only by a byte-order mark."""
    return frame.map(_inert).rename(columns=_inert).to_csv(index=False).encode("utf-8-sig" if for_excel else "utf-8")


def _inert(value: object) -> object:
    """A sign before a plain number, or on its own, starts no formula."""
    if not isinstance(value, str) or _SIGNED_NUMBER.fullmatch(value):
        return value
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
