"""What was known about people at given times. Prediction takes nothing else, so it cannot see the future."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class History:
    """One row is one person at one time; a person may have many rows.

    rows: `id`, `as_of`, and `free_until`, where the risk starts: `as_of` for an exactly dated event, the last
        negative biopsy (or entry) for one that only a biopsy finds.
    covariates: values at entry, a row for each of `rows`.
    measurements: `row` (a position in `rows`), `time`, `marker`, `value`, `limit`; sorted by row and time, and none
        later than its row's `as_of`.
    """

    rows: pd.DataFrame
    covariates: pd.DataFrame
    measurements: pd.DataFrame

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: ArrayLike) -> "History":
        """The rows at these positions, or under this mask."""
        positions = np.arange(len(self))[np.asarray(which)]
        row, source = gather(self.measurements["row"].to_numpy(), positions)
        return History(
            self.rows.iloc[positions].reset_index(drop=True),
            self.covariates.iloc[positions].reset_index(drop=True),
            self.measurements.iloc[source].assign(row=row).reset_index(drop=True),
        )

    def has_values(self, markers: list[str]) -> NDArray[np.bool_]:
        """Which rows have a value of at least one of these markers."""
        rows = self.measurements.loc[self.measurements["marker"].isin(markers), "row"]
        return np.bincount(rows, minlength=len(self)) > 0


def gather(owners: NDArray[np.intp], wanted: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every entry of the sorted `owners` that belongs to each of `wanted`: positions in `wanted` and in `owners`."""
    first = np.searchsorted(owners, wanted, "left")
    counts = np.searchsorted(owners, wanted, "right") - first
    row = np.repeat(np.arange(len(wanted)), counts)
    return row, np.arange(len(row)) + (first - (np.cumsum(counts) - counts))[row]
