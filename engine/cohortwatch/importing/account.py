"""The account of a load: received = used + duplicate + excluded + unreadable, for every file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cohortwatch.importing.sheets import Sheet

Fate = Literal["used", "duplicate", "excluded", "unreadable"]
FATES: tuple[Fate, ...] = ("used", "duplicate", "excluded", "unreadable")
QUERIED, PARTLY_USED = "used, with a query", "partly used"
QUERIES = ["file", "row", "id", "column", "value", "fate", "reason"]
# What a query has cost: a biopsy, a marker's value, or a person or one of their details.
BIOPSY, VALUE, DETAIL = "biopsy", "value", "detail"
_THE_REST = "; only the rest of the row is used"


@dataclass(frozen=True, eq=False)
class Account:
    """totals: `file`, `received` and a count for each fate.

    queries: a line for each reason why a row, or a cell of a row that is otherwise used, is set aside or in doubt.
        `id` is the hospital's; `fate` is that of the whole row. Beyond QUERIES, `lost` says what the files
        meant to give and the cohort lacks, or is "" for a row that was set aside by rule.
    notes: about whole files and columns. They hold no patient's values.
    """

    totals: pd.DataFrame
    queries: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def lost(self) -> pd.DataFrame:
        return self.queries[self.queries["lost"] != ""]

    def lost_counts(self) -> dict[str, int]:
        """The rows that lost something, by what."""
        return self.lost.drop_duplicates(["file", "row", "lost"])["lost"].value_counts().to_dict()

    def loses_the_same(self, other: "Account") -> bool:
        """Whether each lists what the other lost, wherever in the files it now is."""

        def cells(queries: pd.DataFrame) -> set[tuple[str, ...]]:
            return set(queries[["id", "column", "value"]].itertuples(index=False, name=None))

        return cells(self.lost) <= cells(other.queries) and cells(other.lost) <= cells(self.queries)

    def worded(self) -> pd.DataFrame:
        """QUERIES for a reader, to whom a bare "used" would say that the queried cell is among the data."""
        queries = self.queries[QUERIES]
        lost_a_cell = queries["reason"].astype(object).str.endswith(_THE_REST).astype(bool)
        in_part = lost_a_cell.groupby([queries["file"], queries["row"]], observed=True).transform("any")
        fate = queries["fate"].astype(object)
        return queries.assign(fate=fate.mask(fate == "used", np.where(in_part, PARTLY_USED, QUERIED)))

    def reasons(self) -> pd.DataFrame:
        """`file`, `fate` as worded, `reason`, `column`, the number of `rows` and the `first`; the gravest first."""
        groups = self.worded().groupby(["file", "fate", "reason", "column"], observed=True)["row"]
        table = groups.agg(rows="nunique", first="min").reset_index()
        gravity = table["fate"].astype(object).map((QUERIED, PARTLY_USED, *FATES[1:]).index)
        return table.iloc[np.argsort(-gravity.to_numpy(dtype=int), kind="stable")].reset_index(drop=True)

    def sentences(self) -> list[str]:
        """The account for a terminal or a log: files, rows and columns, but no ids or values."""
        lines = []
        reasons = self.reasons()
        for file in self.totals.itertuples():
            parts = " + ".join(f"{getattr(file, fate):,} {fate}" for fate in FATES)
            lines.append(f"{file.file}: {file.received:,} rows received = {parts}.")
            for one in reasons[reasons["file"] == file.file].itertuples():
                place = f"{'first in ' if one.rows > 1 else ''}row {one.first}"
                place += f", column '{one.column}'" if one.column else ""
                lines.append(f"  {one.rows:,} {one.fate}: {one.reason} ({place}).")
        return [*lines, *self.notes]


class Ledger:
    """What becomes of one sheet's rows, gathered while it is read. Rows are positions in the sheet."""

    def __init__(self, sheet: Sheet, ids: pd.Series) -> None:
        self.sheet, self.ids = sheet, ids
        self.used = np.zeros(len(sheet), dtype=bool)
        self._worst = np.zeros(len(sheet), dtype=np.int8)
        self._entries: list[tuple[np.ndarray, Fate, str, str, bool]] = []

    def note(self, rows: np.ndarray, fate: Fate, reason: str, column: str = "", lost: bool = False) -> None:
        """`rows` are positions or a mask. A row of which anything else is used stays used, with this as a query.

        `lost` marks an exclusion that is a fault of the data, as anything unreadable is.
        """
        rows = np.flatnonzero(rows) if rows.dtype == bool else np.unique(rows)
        if len(rows):
            self._worst[rows] = np.maximum(self._worst[rows], FATES.index(fate))
            self._entries.append((rows, fate, reason, column, lost or fate == "unreadable"))

    def close(self, anonymous: np.ndarray) -> tuple[dict[str, object], pd.DataFrame]:
        """The sheet's totals and queries. The `anonymous` rows are listed without their id."""
        self.note(~self.used & (self._worst == 0), "excluded", "the row holds no value to load")
        fate = np.where(self.used, 0, self._worst)
        counts = np.bincount(fate, minlength=len(FATES))
        totals = {"file": self.sheet.name, "received": len(fate)} | dict(zip(FATES, counts, strict=True))
        ids = self.ids.mask(anonymous, "")
        frames = [
            pd.DataFrame(
                {
                    "row": self.sheet.rows[rows],
                    "id": ids.array[rows].to_numpy(dtype=object),
                    "column": column,
                    "value": self.sheet[column].array[rows].to_numpy(dtype=object) if column else "",
                    "fate": np.array(FATES, dtype=object)[fate[rows]],
                    "reason": _wordings(reason, own_fate)[self.used[rows].astype(int)],
                    "lost": DETAIL if lost else "",
                }
            )
            for rows, own_fate, reason, column, lost in self._entries
        ]
        queries = stack(frames, [*QUERIES[1:], "lost"]).drop_duplicates(["row", "column", "reason"])
        return totals, queries.sort_values("row", kind="stable").assign(file=self.sheet.name)[[*QUERIES, "lost"]]


def _wordings(reason: str, fate: Fate) -> np.ndarray:
    """The reason as it reads on a row that is not used, and on one that is: a row's fate may not be the cell's."""
    if fate == "used":
        return np.array([f"also queried: {reason}", reason], dtype=object)
    return np.array([reason, reason + _THE_REST], dtype=object)


def stack(frames: Sequence[pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    """The frames one above another; there may be none."""
    filled = [frame for frame in frames if len(frame)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)
