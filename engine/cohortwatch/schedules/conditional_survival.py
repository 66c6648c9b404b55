"""Conditional survival from dynamic predictions, and a schedule's expected biopsies and detection delay.

The expectations are those of Tomer and colleagues (Statistics in Medicine, 2022), extended to a biopsy that finds an
event which has happened only with the chance `sensitivity`, whatever earlier biopsies missed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from cohortwatch.cohort.history import History
from cohortwatch.models.contract import GivesCurves
from cohortwatch.numerics.arrays import Floats, Ints, Mask

FEWEST_STEPS = 36
# Below this, a risk or its complement is rounding error.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Curves:
    """risk: (rows, k) chances F of onset by `times`, which start at entry; linear in between. area: the integral of F.

    found: (rows,) the part of F that further biopsies would have found; they were negative, so it is ruled out.
    found_onsets: the mean time of onset within that part, times its size.
    """

    times: Floats
    risk: Floats
    area: Floats
    found: Floats
    found_onsets: Floats

    @classmethod
    def of(cls, fit: GivesCurves, history: History, visits: Floats) -> "Curves":
        """From entry to the last of `visits`. A curve bends at each biopsy and scan, so its times hold the visits, the
        last negative biopsy and today."""
        intervals, horizon = len(visits) - 1, visits[-1]
        places = np.linspace(0, intervals, intervals * ceil(FEWEST_STEPS / intervals) + 1)
        grid = np.tile(np.interp(places, np.arange(len(visits)), visits), (len(history), 1))
        times = np.sort(np.column_stack([grid, history.free_until, history.as_of]).clip(0, horizon), axis=1)
        return cls.through(times, fit.curves(history, times))

    @classmethod
    def through(cls, times: Floats, risk: Floats) -> "Curves":
        strips = np.diff(times) * (risk[:, 1:] + risk[:, :-1]) / 2
        nothing = np.zeros(len(risk))
        return cls(times, risk, np.column_stack([nothing, strips.cumsum(axis=1)]), nothing, nothing)

    def take(self, rows: Ints | Mask) -> "Curves":
        return Curves(*(values[rows] for values in vars(self).values()))

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        """F at (rows, n) times, and its integral from entry to them."""
        row, count = np.arange(len(self.times))[:, None], self.times.shape[1]
        # Laid end to end, all rows are searched at once.
        shift = row * (2 * self.times[:, -1].max(initial=0))
        place = np.searchsorted((self.times + shift).ravel(), times + shift, "right") - 1
        step = np.clip(place - row * count, 0, count - 2)
        before, after = self.times[row, step], self.times[row, step + 1]
        share = np.divide(times - before, after - before, out=np.zeros(before.shape), where=after > before)
        first = self.risk[row, step]
        risk = first + share * (self.risk[row, step + 1] - first)
        return risk, self.area[row, step] + (times - before) * (first + risk) / 2

    def after_negative(self, times: Floats, taken: Mask, sensitivity: float) -> "Curves":
        """Had each row also had negative biopsies at those of its (rows, n) ordered `times` that are `taken`.

        The last biopsy would have found the share `sensitivity` of all onsets before it; each earlier one, that share
        of the onsets before it which all later ones would have missed.
        """
        later = taken[:, ::-1].cumsum(axis=1)[:, ::-1] - taken
        shares = taken * sensitivity * (1 - sensitivity) ** later
        risk, area = self.at(times)
        onsets = times * risk - area
        return replace(self, found=(shares * risk).sum(axis=1), found_onsets=(shares * onsets).sum(axis=1))

    def waiting(self, time: Floats) -> Floats:
        """(rows,) the expected time for which an onset has gone unfound by `time`, no earlier than the last biopsy."""
        _, area = self.at(time[:, None])
        return area[:, 0] - (self.found * time - self.found_onsets)

    def conditional(self, last: Floats, times: Floats, sensitivity: float) -> "ConditionalSurvival":
        """At (rows, n) times from `last` on, of which the last is the horizon."""
        risk, _ = self.at(times)
        unfound = 1 - self.found
        scale = np.divide(1, unfound, out=np.zeros(len(last)), where=unfound > NEGLIGIBLE)
        survival = np.minimum((1 - risk.T) * scale, 1, order="C")
        waiting = np.where(scale > 0, self.waiting(times[:, -1]) * scale, times[:, -1] - last)
        return ConditionalSurvival(last, times.T.copy(), survival, waiting, sensitivity)


@dataclass(frozen=True)
class ConditionalSurvival:
    """The times at which each person could have a biopsy, after a negative one at `last` (rows,).

    times: (n, rows), in order and ending at the horizon; a time may repeat.
    survival: the chance S of no onset by then, given all results. 1 - S includes what earlier biopsies missed.
    waiting: (rows,) the integral of 1 - S from entry to the horizon: the expected delay if he had no more biopsies.
    """

    last: Floats
    times: Floats
    survival: Floats
    waiting: Floats
    sensitivity: float

    def take(self, rows: slice) -> "ConditionalSurvival":
        times, survival = self.times[:, rows], self.survival[:, rows]
        return ConditionalSurvival(self.last[rows], times, survival, self.waiting[rows], self.sensitivity)


@dataclass(frozen=True)
class Burden:
    """Expectations up to the horizon, by person. Biopsies stop once one is positive.

    biopsies: whether or not he progresses. The other two are given that he progresses by the horizon, where the delay
    ends if every biopsy has missed.
    """

    biopsies: Floats
    biopsies_if_progresses: Floats
    delay: Floats


def burden(conditional: ConditionalSurvival, if_free: Mask | Floats, if_progressed: Mask | Floats) -> Burden:
    """Of schedules that end at the horizon h. Each has, at each time, a biopsy with the chance `if_free` or
    `if_progressed`, (n, ..., rows); the two differ only where a scan decides.

    With U the chance of having progressed unfound, a certain biopsy at s takes place with chance S(s) + U(s), and
    finds sensitivity x U(s), whose wait it shortens by h - s. A man who never progresses has every biopsy.
    """
    biopsies, saved = np.zeros(if_free.shape[1:]), np.zeros(if_free.shape[1:])
    time_left = conditional.times[-1] - conditional.times
    steps = zip(if_free, conditional.survival, time_left, biopsied_after_onset(conditional, if_progressed), strict=True)
    for chance, survival, left, biopsied in steps:
        biopsies += chance * survival + biopsied
        saved += biopsied * left
    never = conditional.survival[-1]
    risk = np.where(1 - never > NEGLIGIBLE, 1 - never, np.nan)
    delay = (conditional.waiting - conditional.sensitivity * saved) / risk
    return Burden(biopsies, (biopsies - if_free.sum(axis=0) * never) / risk, delay)


def biopsied_after_onset(conditional: ConditionalSurvival, if_progressed: Mask | Floats) -> Iterator[Floats]:
    """At each time, the chance of having progressed unfound and being biopsied then."""
    found = np.zeros(if_progressed.shape[1:])
    for chance, risk in zip(if_progressed, 1 - conditional.survival, strict=True):
        biopsied = chance * (risk - found)
        found += conditional.sensitivity * biopsied
        yield biopsied
