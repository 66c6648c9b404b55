"""Tables as files that spreadsheets open. Text stays text: nothing becomes a formula."""

import pandas as pd


def csv_bytes(frame: pd.DataFrame, for_excel: bool = True) -> bytes:
    """UTF-8, which Excel recognises only by a byte-order mark."""
    return frame.map(_inert).rename(columns=_inert).to_csv(index=False).encode("utf-8-sig" if for_excel else "utf-8")


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
