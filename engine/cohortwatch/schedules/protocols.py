"""Surveillance protocols as data, and when each says that a marker or a biopsy is next due."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from cohortwatch.base import DAYS, Frozen, TimeUnit, checked
from cohortwatch.cohort.history import History
from cohortwatch.models.spec import Duration
from cohortwatch.numerics.arrays import Floats
from cohortwatch.presets import prias

SETTING = "protocol"
MOST_TIMES = 500
# Times that differ by less are the same time: they come from sums and changes of unit.
TINY = 1e-6
# A doubling time needs a logarithm, which an undetectable value of zero does not have.
SMALLEST_VALUE = 0.1

Time = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Timetable(Frozen):
    """Times since entry; after the last of them, or after entry if there is none, one `then_every` so long."""

    times: tuple[Time, ...] = Field(default=(), max_length=MOST_TIMES)
    then_every: Duration | None = None

    @field_validator("times")
    @classmethod
    def _in_order(cls, times: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(times)))

    def after(self, time: Floats) -> Floats:
        """The first time later than each of `time`; infinite once the timetable has ended."""
        listed = np.append(self.times, np.inf)[np.searchsorted(self.times, time + TINY)]
        if self.then_every is None:
            return listed
        start = max(self.times, default=0.0)
        repeats = np.maximum(np.floor((time + TINY - start) / self.then_every), 0) + 1
        return np.minimum(listed, start + repeats * self.then_every)

    def until(self, end: float) -> Floats:
        times, start = np.array(self.times, dtype=float), max(self.times, default=0.0)
        if self.then_every:
            times = np.append(times, np.arange(start + self.then_every, end + self.then_every, self.then_every))
        return times[times <= end + TINY]

    def scaled(self, factor: float) -> "Timetable":
        every = self.then_every and self.then_every * factor
        return Timetable(times=tuple(time * factor for time in self.times), then_every=every)


class DoublingRule(Frozen):
    """An extra biopsy is due while a marker rises with a doubling time, from all values so far, of at most `within`."""

    marker: str = Field(min_length=1)
    within: Duration
    fewest_values: int = Field(default=4, ge=2)


class SurveillanceProtocol(Frozen):
    """A biopsy up to half of `minimum_gap` before a fixed one stands for it; an earlier one may postpone it."""

    name: str = Field(default="Protocol", min_length=1, max_length=60)
    time_unit: TimeUnit = "years"
    visits: dict[str, Timetable] = {}
    biopsies: Timetable = Timetable()
    doubling: DoublingRule | None = None
    minimum_gap: Time = 0

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        for timetable in (*self.visits.values(), self.biopsies):
            if timetable.then_every and timetable.then_every * DAYS[self.time_unit] < 1 - TINY:
                raise ValueError("`then_every` is under a day; check the time unit")
        if self.has_biopsies and self.minimum_gap * DAYS[self.time_unit] < 1 - TINY:
            raise ValueError("a protocol with biopsies needs a `minimum_gap` between them of a day or more")
        return self

    @property
    def has_biopsies(self) -> bool:
        return bool(self.biopsies.times or self.biopsies.then_every or self.doubling)

    @property
    def markers(self) -> set[str]:
        return {*self.visits, *([self.doubling.marker] if self.doubling else [])}

    def in_unit(self, unit: TimeUnit) -> "SurveillanceProtocol":
        factor = DAYS[self.time_unit] / DAYS[unit]
        return SurveillanceProtocol(
            name=self.name,
            time_unit=unit,
            visits={marker: timetable.scaled(factor) for marker, timetable in self.visits.items()},
            biopsies=self.biopsies.scaled(factor),
            doubling=self.doubling and self.doubling.model_copy(update={"within": self.doubling.within * factor}),
            minimum_gap=self.minimum_gap * factor,
        )

    def visit_times(self, end: float) -> Floats:
        """Entry, and every time up to `end` at which a marker or a fixed biopsy is due."""
        times = [timetable.until(end) for timetable in (*self.visits.values(), self.biopsies)]
        return distinct(np.concatenate([[0.0], *times]))

    def biopsy_after(self, last: Floats, rising_since: Floats) -> Floats:
        """When a biopsy is due after one at `last`. `rising_since` is infinite where the doubling rule is not met."""
        fixed = self.biopsies.after(np.where(last > 0, last + self.minimum_gap / 2, 0))
        return np.maximum(np.minimum(fixed, rising_since), last + self.minimum_gap)


PRIAS = SurveillanceProtocol(**prias.PROTOCOL)
ANNUAL = SurveillanceProtocol(**prias.ANNUAL_PROTOCOL)
# What schedules are compared with in a cohort whose protocol has no biopsies, or that has no protocol.
STAND_IN = ANNUAL.model_copy(update={"visits": {}})
WEEKLY_HCG = SurveillanceProtocol(name="Weekly hCG", time_unit="weeks", visits={"hcg": Timetable(then_every=1)})
PRESETS = {"prias": PRIAS, "annual": ANNUAL, "weekly-hcg": WEEKLY_HCG}


def read_protocol(setting: Mapping[str, Any] | None, unit: TimeUnit) -> SurveillanceProtocol | None:
    """A cohort's stored protocol, in the cohort's time unit. Everything that takes a History expects that unit."""
    return checked(SurveillanceProtocol, setting, "The protocol").in_unit(unit) if setting else None


def distinct(times: Floats) -> Floats:
    times = np.sort(times)
    return times[np.diff(times, prepend=-np.inf) > TINY]


def markers_due(protocol: SurveillanceProtocol, history: History) -> pd.DataFrame:
    """`row`, `id`, `marker`, `last` (NaN if never measured) and `due` (infinite if never again), for each marker.

    A value stands for the nearer of the visits on either side of it, so one taken a few days early is not asked again.
    """
    tables = []
    for marker, timetable in protocol.visits.items():
        values = history.measurements[history.measurements["marker"] == marker]
        last = values.groupby("row")["time"].max().reindex(history.rows.index).to_numpy(dtype=float)
        since = np.nan_to_num(last)
        coming = timetable.after(since)
        passed = np.append(0.0, timetable.until(since.max(initial=0)))
        previous = passed[np.searchsorted(passed, np.maximum(since, 0) + TINY) - 1]
        early = np.isfinite(coming) & (coming - since < since - previous)
        due = np.where(early, timetable.after(np.where(early, coming, since)), coming)
        tables.append(history.rows[["id"]].assign(marker=marker, last=last, due=due).reset_index(names="row"))
    return (
        pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["row", "id", "marker", "last", "due"])
    )


def biopsies_due(protocol: SurveillanceProtocol, history: History) -> pd.DataFrame:
    """For each row: `id`, `last` (the last biopsy, or 0), `due` (may be past; infinite if never),
    `doubling_time` (NaN if falling or unknown) and `reason`: "fixed" or "doubling time"."""
    last = history.last_biopsy
    doubling_time, rising_since = doubling(protocol.doubling, history)
    due = protocol.biopsy_after(last, rising_since)
    brought_forward = due < protocol.biopsy_after(last, np.full(len(history), np.inf))
    reason = np.where(brought_forward, "doubling time", "fixed")
    return history.rows[["id"]].assign(last=last, due=due, doubling_time=doubling_time, reason=reason)


def doubling(rule: DoublingRule | None, history: History) -> tuple[Floats, Floats]:
    """Each row's doubling time (NaN if falling or unknown), and since when it has met the rule (else infinite)."""
    doubling_time, rising_since = np.full(len(history), np.nan), np.full(len(history), np.inf)
    if rule is None:
        return doubling_time, rising_since
    values = history.measurements[history.measurements["marker"] == rule.marker]
    row, time = values["row"].to_numpy(dtype=int), values["time"].to_numpy(dtype=float)
    level = np.log2(np.maximum(values["value"].to_numpy(dtype=float), SMALLEST_VALUE))
    terms = pd.DataFrame(np.column_stack([np.ones(len(row)), time, level, time * time, time * level]))
    count, times, levels, squares, products = terms.groupby(row).cumsum().to_numpy().T
    spread = count * squares - times**2
    known = (count >= rule.fewest_values) & (spread > TINY * squares)
    slope = np.divide(count * products - times * levels, spread, out=np.zeros(len(row)), where=known)

    latest = np.diff(row, append=-1) != 0
    rising = latest & (slope * rule.within > TINY)
    doubling_time[row[rising]] = 1 / slope[rising]
    last_unmet = np.full(len(history), -1)
    np.maximum.at(last_unmet, row, np.where(slope * rule.within >= 1, -1, np.arange(len(row))))
    unbroken = np.arange(len(row)) > last_unmet[row]
    np.minimum.at(rising_since, row[unbroken], time[unbroken])
    return doubling_time, rising_since
