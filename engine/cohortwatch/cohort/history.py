"""What was known about people at given times. Prediction takes nothing else, so it cannot see the future."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cohortwatch.cohort.observation import BIOPSY
from cohortwatch.cohort.records import AT_ENTRY
from cohortwatch.errors import SpecError, listing
from cohortwatch.formula.expressions import carried_column, column_values

NEGATIVE, AWAITED = 0.0, np.nan
_NO_VALUES = pd.DataFrame(columns=["row", "time", "marker", "value", "limit"]).astype(
    {"row": np.intp, "time": float, "value": float, "limit": "int8"}
)


@dataclass(frozen=True, eq=False)
class History:
    """One row is one person at one time; a person may have many rows. Make one with `Cohort.history` or `History.of`.

    rows: `id` and `as_of`.
    covariates: values at entry, a row for each of `rows`.
    measurements: `row` (a position in `rows`), `time`, `marker`, `value`, `limit`; sorted by row and time, and none
        later than its row's `as_of`.
    tests: `row`, `time`, `kind`, `result`; sorted and cut off likewise. A biopsy is NEGATIVE or AWAITED: a positive
        one is the outcome, and never here.
    interval_censored: whether only a test finds the event, so that it may have happened unseen by `as_of`.
    """

    rows: pd.DataFrame
    covariates: pd.DataFrame
    measurements: pd.DataFrame
    tests: pd.DataFrame
    interval_censored: bool

    @classmethod
    def of(
        cls,
        covariates: pd.DataFrame,
        as_of: ArrayLike = 0.0,
        ids: ArrayLike | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> "History":
        """People from no cohort, by default on the day they enter. `with_biopsies` gives them tests."""
        count = len(covariates)
        names = np.arange(count).astype(str) if ids is None else np.asarray(ids)
        rows = pd.DataFrame({"id": names, "as_of": np.broadcast_to(np.asarray(as_of, dtype=float), count)})
        values = _NO_VALUES if measurements is None else _in_order(measurements)
        return cls(rows, covariates.reset_index(drop=True), values, biopsy_table([], []), interval_censored=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def as_of(self) -> NDArray[np.float64]:
        return self.rows["as_of"].to_numpy(float)

    @cached_property
    def negative_biopsies(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The row and the time of each."""
        negative = (self.tests["kind"].to_numpy() == BIOPSY) & (self.tests["result"].to_numpy() == NEGATIVE)
        return self.tests["row"].to_numpy(np.intp)[negative], self.tests["time"].to_numpy(float)[negative]

    @cached_property
    def free_until(self) -> NDArray[np.float64]:
        """When each was last seen free of the event: the last negative biopsy or entry, or `as_of` if it is dated."""
        return self._latest(*self.negative_biopsies) if self.interval_censored else self.as_of

    @cached_property
    def last_biopsy(self) -> NDArray[np.float64]:
        """The last one done, even if its result is awaited; zero for none since entry."""
        biopsies = self.tests[self.tests["kind"] == BIOPSY]
        return self._latest(biopsies["row"].to_numpy(np.intp), biopsies["time"].to_numpy(float))

    def has_values(self, markers: list[str]) -> NDArray[np.bool_]:
        """Which rows have a value of at least one of these markers."""
        rows = self.measurements.loc[self.measurements["marker"].isin(markers), "row"]
        return np.bincount(rows, minlength=len(self)) > 0

    def carried(self, marker: str, row: NDArray[np.intp], time: ArrayLike, before: bool = False) -> NDArray[np.float64]:
        """The last observation carried forward: each row's latest value at `time`, or strictly `before` it.

        Earlier than a row's first value it is the value at entry, or failing that the first value; NaN without any.
        """
        owner, when, value = self.series(marker)
        if not len(value):
            return np.full(len(row), np.nan)
        # Complex numbers are ordered by their real part and then by their imaginary part: here by row, then time.
        wanted = row + 1j * np.minimum(time, np.finfo(float).max)
        latest = np.searchsorted(owner + 1j * when, wanted, "left" if before else "right") - 1
        latest = np.maximum(latest, np.searchsorted(owner, row)).clip(max=len(value) - 1)
        return np.where(owner[latest] == row, value[latest], np.nan)

    def series(self, marker: str) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
        """The row, time and value of a marker's measurements. A value known from before entry stands at time zero."""
        if marker not in self._series:
            table = self.measurements[self.measurements["marker"].to_numpy() == marker]
            row = table["row"].to_numpy(np.intp)
            time, value = table["time"].to_numpy(float), table["value"].to_numpy(float)
            at_entry = np.asarray(self.covariates.get(marker + AT_ENTRY, np.full(len(self), np.nan)), dtype=float)
            earlier = np.setdiff1d(np.flatnonzero(~np.isnan(at_entry)), row[time <= 0])
            place = np.searchsorted(row, earlier)
            self._series[marker] = (
                np.insert(row, place, earlier),
                np.insert(time, place, 0.0),
                np.insert(value, place, at_entry[earlier]),
            )
        return self._series[marker]

    def first_seen(self, markers: Iterable[str]) -> NDArray[np.float64]:
        """When each row first has a value of any of these markers; infinite for never."""
        first = np.full(len(self), np.inf)
        for row, time, _ in map(self.series, markers):
            np.minimum.at(first, row, time)
        return first

    def changes(self, markers: Iterable[str]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The row and time, in order, of each change in the carried value of any of these markers."""
        found = [np.empty(0, complex)]
        for row, time, value in map(self.series, markers):
            changed = np.flatnonzero((np.diff(row) == 0) & (np.diff(value) != 0)) + 1
            found.append(row[changed] + 1j * time[changed])
        ordered = np.unique(np.concatenate(found))
        return ordered.real.astype(np.intp), ordered.imag

    def columns_at(
        self, names: Iterable[str], row: NDArray[np.intp], time: ArrayLike, before: bool = False
    ) -> dict[str, NDArray[Any]]:
        """What a formula reads, for those rows at those times: values at entry, and `last(x)` as `carried`."""
        columns = {}
        for name in names:
            if name in self.covariates:
                columns[name] = column_values(self.covariates[name])[row]
            elif marker := carried_column(name):
                columns[name] = self.carried(marker, row, time, before)
            else:
                raise SpecError(
                    f"There is no column '{name}' to use here. Choose among {listing(self.covariates, 20)}."
                )
        return columns

    @cached_property
    def _series(self) -> dict[str, Any]:
        return {}

    def take(self, which: ArrayLike) -> "History":
        """The rows at these positions, or under this mask."""
        positions = np.arange(len(self))[np.asarray(which)]

        def rows_of(long: pd.DataFrame) -> pd.DataFrame:
            if long.empty:
                return long
            row, source = gather(long["row"].to_numpy(), positions)
            return long.iloc[source].assign(row=row).reset_index(drop=True)

        return replace(
            self,
            rows=self.rows.iloc[positions].reset_index(drop=True),
            covariates=self.covariates.iloc[positions].reset_index(drop=True),
            measurements=rows_of(self.measurements),
            tests=rows_of(self.tests),
        )

    def at(self, as_of: ArrayLike) -> "History":
        """The same results at a later time, with nothing new learned."""
        return replace(self, rows=self.rows.assign(as_of=as_of))

    def with_biopsies(self, row: ArrayLike, time: ArrayLike, result: float = NEGATIVE) -> "History":
        """With these biopsies, which alone find the event, in place of those on record."""
        return replace(self, tests=_in_order(biopsy_table(row, time, result)), interval_censored=True)

    def after_negative_biopsy(self, time: ArrayLike | None = None) -> "History":
        """Had each row one more negative biopsy, by default at its `as_of`."""
        added = biopsy_table(np.arange(len(self)), self.as_of if time is None else time)
        return replace(self, tests=_joined(self.tests, added), interval_censored=True)

    def after_value(self, marker: str, value: ArrayLike, time: ArrayLike) -> "History":
        """Had each row one more value, at a `time` from its `as_of` on, which becomes its `as_of`."""
        added = pd.DataFrame({"row": np.arange(len(self)), "time": time, "marker": marker, "value": value, "limit": 0})
        return replace(self.at(time), measurements=_joined(self.measurements, added.astype({"value": float})))

    def _latest(self, row: NDArray[np.intp], time: NDArray[np.float64]) -> NDArray[np.float64]:
        latest = np.zeros(len(self))
        np.maximum.at(latest, row, time)
        return latest


def biopsy_table(row: ArrayLike, time: ArrayLike, result: float = NEGATIVE) -> pd.DataFrame:
    """Biopsies as rows of `History.tests`."""
    row = np.asarray(row, dtype=np.intp)
    time = np.broadcast_to(np.asarray(time, dtype=float), row.shape)
    return pd.DataFrame({"row": row, "time": time, "kind": BIOPSY, "result": result})


def _in_order(long: pd.DataFrame) -> pd.DataFrame:
    return long.sort_values(["row", "time"], kind="stable", ignore_index=True)


def _joined(long: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    return _in_order(pd.concat([long, added], ignore_index=True)) if len(long) else added


def gather(owners: NDArray[np.intp], wanted: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every entry of the sorted `owners` that belongs to each of `wanted`: positions in `wanted` and in `owners`."""
    first = np.searchsorted(owners, wanted, "left")
    counts = np.searchsorted(owners, wanted, "right") - first
    row = np.repeat(np.arange(len(wanted)), counts)
    return row, np.arange(len(row)) + (first - (np.cumsum(counts) - counts))[row]
