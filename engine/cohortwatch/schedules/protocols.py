"""Surveillance protocols as data, and when each says that a marker, a scan or a biopsy is next due."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from cohortwatch.base import DAYS, Frozen, TimeUnit, checked
from cohortwatch.cohort.history import History
from cohortwatch.models.spec import Duration
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.presets import prias

SETTING = "protocol"
MOST_TIMES = 500
# Times that differ by less are the same time: they come from sums and changes of unit.
TINY = 1e-6
# A doubling time needs a logarithm, which an undetectable value of zero does not have.
SMALLEST_VALUE = 0.1
FIXED, DOUBLING_TIME, SUSPICIOUS_SCAN = "fixed", "doubling time", "suspicious MRI"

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


class ImagingRule(Frozen):
    """When a scan is due, and the score from which it is suspicious: 1 for a yes/no result."""

    marker: str = Field(min_length=1)
    scans: Timetable = Timetable()
    suspicious: float = Field(allow_inf_nan=False)
    triggers_biopsy: bool = True


class SurveillanceProtocol(Frozen):
    """A biopsy up to half of `minimum_gap` before a fixed one stands for it; an earlier one may postpone it."""

    name: str = Field(default="Protocol", min_length=1, max_length=60)
    time_unit: TimeUnit = "years"
    visits: dict[str, Timetable] = {}
    biopsies: Timetable = Timetable()
    doubling: DoublingRule | None = None
    minimum_gap: Time = 0
    # Not written where there is none: stored results are found by the hash of their protocol's JSON.
    imaging: ImagingRule | None = Field(default=None, exclude_if=lambda rule: rule is None)

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        for timetable in self._timetables:
            if timetable.then_every and timetable.then_every * DAYS[self.time_unit] < 1 - TINY:
                raise ValueError("`then_every` is under a day; check the time unit")
        if self.has_biopsies and self.minimum_gap * DAYS[self.time_unit] < 1 - TINY:
            raise ValueError("a protocol with biopsies needs a `minimum_gap` between them of a day or more")
        if self.imaging and self.imaging.marker in self.visits:
            raise ValueError(f"'{self.imaging.marker}' is both a test and the scan; keep it as the scan only")
        return self

    @property
    def has_biopsies(self) -> bool:
        return bool(self.biopsies.times or self.biopsies.then_every or self.doubling or self.trigger)

    @property
    def trigger(self) -> ImagingRule | None:
        """The rule for scans, if a suspicious one calls for a biopsy."""
        return self.imaging if self.imaging and self.imaging.triggers_biopsy else None

    @property
    def markers(self) -> set[str]:
        return {*self.visits, *(rule.marker for rule in (self.doubling, self.imaging) if rule)}

    @property
    def _timetables(self) -> list[Timetable]:
        return [*self.visits.values(), self.biopsies, *([self.imaging.scans] if self.imaging else [])]

    def in_unit(self, unit: TimeUnit) -> "SurveillanceProtocol":
        factor = DAYS[self.time_unit] / DAYS[unit]
        return SurveillanceProtocol(
            name=self.name,
            time_unit=unit,
            visits={marker: timetable.scaled(factor) for marker, timetable in self.visits.items()},
            biopsies=self.biopsies.scaled(factor),
            doubling=self.doubling and self.doubling.model_copy(update={"within": self.doubling.within * factor}),
            minimum_gap=self.minimum_gap * factor,
            imaging=self.imaging and self.imaging.model_copy(update={"scans": self.imaging.scans.scaled(factor)}),
        )

    def visit_times(self, end: float) -> Floats:
        """Entry, and every time up to `end` at which a marker, a scan or a fixed biopsy is due."""
        times = [timetable.until(end) for timetable in self._timetables]
        return distinct(np.concatenate([[0.0], *times]))

    def biopsy_after(self, last: Floats, called_for: Floats) -> Floats:
        """When a biopsy is due after one at `last`. `called_for`: since when a rule has asked for one, or infinite."""
        fixed = self.biopsies.after(np.where(last > 0, last + self.minimum_gap / 2, 0))
        return np.maximum(np.minimum(fixed, called_for), last + self.minimum_gap)


PRIAS = SurveillanceProtocol(**prias.PROTOCOL)
ANNUAL = SurveillanceProtocol(**prias.ANNUAL_PROTOCOL)
PRIAS_WITH_MRI = SurveillanceProtocol(**prias.MRI_PROTOCOL)
MRI_LED = SurveillanceProtocol(**prias.MRI_LED_PROTOCOL)
# What schedules are compared with in a prostate cohort whose protocol has no biopsies, or that has no protocol.
STAND_IN = ANNUAL.model_copy(update={"visits": {}})
WEEKLY_HCG = SurveillanceProtocol(name="Weekly hCG", time_unit="weeks", visits={"hcg": Timetable(then_every=1)})
PRESETS = {"prias": PRIAS, "prias-mri": PRIAS_WITH_MRI, "mri-led": MRI_LED, "annual": ANNUAL, "weekly-hcg": WEEKLY_HCG}


def read_protocol(setting: Mapping[str, Any] | None, unit: TimeUnit) -> SurveillanceProtocol | None:
    """A cohort's stored protocol, in the cohort's time unit. Everything that takes a History expects that unit."""
    return checked(SurveillanceProtocol, setting, "The protocol").in_unit(unit) if setting else None


def distinct(times: Floats) -> Floats:
    times = np.sort(times)
    return times[np.diff(times, prepend=-np.inf) > TINY]


def markers_due(protocol: SurveillanceProtocol, history: History) -> pd.DataFrame:
    """`row`, `id`, `marker`, `last` (NaN if never measured) and `due` (infinite if never again), for each marker."""
    tables = [value_due(marker, timetable, history) for marker, timetable in protocol.visits.items()]
    return (
        pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["row", "id", "marker", "last", "due"])
    )


def value_due(marker: str, timetable: Timetable, history: History) -> pd.DataFrame:
    """The lines of `markers_due` for one marker or scan.

    A value stands for the nearer of the visits on either side of it, so one taken a few days early is not asked again.
    """
    last = last_measured(marker, history)
    since = np.nan_to_num(last)
    coming = timetable.after(since)
    passed = np.append(0.0, timetable.until(since.max(initial=0)))
    previous = passed[np.searchsorted(passed, np.maximum(since, 0) + TINY) - 1]
    early = np.isfinite(coming) & (coming - since < since - previous)
    due = np.where(early, timetable.after(np.where(early, coming, since)), coming)
    return history.rows[["id"]].assign(marker=marker, last=last, due=due).reset_index(names="row")


def last_measured(marker: str, history: History) -> Floats:
    """NaN for those who have no value."""
    row, time, _ = _values_of(marker, history)
    last = np.full(len(history), np.nan)
    np.fmax.at(last, row, time)
    return last


def biopsies_due(protocol: SurveillanceProtocol, history: History) -> pd.DataFrame:
    """For each row: `id`, `last` (the last biopsy, or 0), `due` (may be past; infinite if never),
    `doubling_time` (NaN if falling or unknown) and `reason`: FIXED, DOUBLING_TIME or SUSPICIOUS_SCAN."""
    last = history.last_biopsy
    doubling_time, rising_since = doubling(protocol.doubling, history)
    calls = np.full(len(history), np.inf), suspicious_since(protocol.trigger, history, last), rising_since
    due = np.array([protocol.biopsy_after(last, called_for) for called_for in calls])
    reason = np.array([FIXED, SUSPICIOUS_SCAN, DOUBLING_TIME])[due.argmin(axis=0)]
    return history.rows[["id"]].assign(last=last, due=due.min(axis=0), doubling_time=doubling_time, reason=reason)


def suspicious_since(rule: ImagingRule | None, history: History, last: Floats) -> Floats:
    """Each row's first suspicious scan after the biopsy at `last`; infinite without one.

    A later scan does not clear it: a score such as PRECISE compares a scan with the one before, so "stable" is no
    reassurance. A scan on the day of a biopsy counts as having come first.
    """
    since = np.full(len(history), np.inf)
    if rule:
        row, time, score = _values_of(rule.marker, history)
        unanswered = (score >= rule.suspicious) & (time > last[row] + TINY)
        np.minimum.at(since, row[unanswered], time[unanswered])
    return since


def doubling(rule: DoublingRule | None, history: History) -> tuple[Floats, Floats]:
    """Each row's doubling time (NaN if falling or unknown), and since when it has met the rule (else infinite)."""
    doubling_time, rising_since = np.full(len(history), np.nan), np.full(len(history), np.inf)
    if rule is None:
        return doubling_time, rising_since
    row, time, value = _values_of(rule.marker, history)
    level = np.log2(np.maximum(value, SMALLEST_VALUE))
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


def _values_of(marker: str, history: History) -> tuple[Ints, Floats, Floats]:
    """The row, time and value of each."""
    values = history.measurements
    own = values["marker"].to_numpy() == marker
    return (
        values["row"].to_numpy(np.intp)[own],
        values["time"].to_numpy(float)[own],
        values["value"].to_numpy(float)[own],
    )
