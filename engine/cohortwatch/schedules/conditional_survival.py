"""Conditional survival from dynamic predictions, and a schedule's expected biopsies and detection delay.

The expectations are those of Tomer and colleagues (Statistics in Medicine, 2022).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cohortwatch.cohort.history import History
from cohortwatch.models.contract import GivesCurves
from cohortwatch.numerics.arrays import Floats, Ints, Mask

STEPS = 40
# Below this, 1 - risk is rounding error.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Curves:
    """survival: (rows, k) chances of no progression by the shared `times`, given none by `start`; linear in between."""

    times: Floats
    start: Floats
    survival: Floats

    @classmethod
    def of(cls, fit: GivesCurves, history: History, horizon: float) -> "Curves":
        times = np.linspace(0, horizon, STEPS + 1)
        return cls(times, history.free_until, 1 - fit.curves(history, times))

    def take(self, rows: Ints | Mask) -> "Curves":
        return Curves(self.times, self.start[rows], self.survival[rows])

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        """The chance S of no progression by (rows, n) times, and the integral of S from `start` to them."""
        step = np.clip(np.searchsorted(self.times, times, "right") - 1, 0, len(self.times) - 2)
        row = np.arange(len(self.survival))[:, None]
        before, after = self._knots[row, step], self._knots[row, step + 1]
        share = np.divide(times - before, after - before, out=np.zeros(before.shape), where=after > before)
        first = self.survival[row, step]
        survival = first + share * (self.survival[row, step + 1] - first)
        return survival, self._areas[row, step] + (times - before) * (first + survival) / 2

    def conditional(self, last: Floats, times: Floats) -> "ConditionalSurvival":
        survival, area = self.at(np.column_stack([last, times]))
        scale = np.divide(1, survival[:, :1], out=np.zeros((len(last), 1)), where=survival[:, :1] > NEGLIGIBLE)
        return ConditionalSurvival(
            last, times.T.copy(), (survival[:, 1:] * scale).T.copy(), ((area[:, 1:] - area[:, :1]) * scale).T.copy()
        )

    @cached_property
    def _knots(self) -> Floats:
        return np.maximum(self.times, self.start[:, None])

    @cached_property
    def _areas(self) -> Floats:
        strips = np.diff(self._knots) * (self.survival[:, 1:] + self.survival[:, :-1]) / 2
        return np.column_stack([np.zeros(len(strips)), strips.cumsum(axis=1)])


@dataclass(frozen=True)
class ConditionalSurvival:
    """The times at which each person could have a biopsy, after a negative one at `last` (rows,).

    times: (n, rows), in order and ending at the horizon; a time may repeat.
    survival: the chance S of no progression by then. area: the integral of S from `last` to then.
    """

    last: Floats
    times: Floats
    survival: Floats
    area: Floats

    def take(self, rows: slice) -> "ConditionalSurvival":
        return ConditionalSurvival(self.last[rows], self.times[:, rows], self.survival[:, rows], self.area[:, rows])


@dataclass(frozen=True)
class Burden:
    """Expectations up to the horizon, by person. Biopsies stop once one is positive.

    biopsies: whether or not he progresses. The other two are given that he progresses by the horizon.
    """

    biopsies: Floats
    biopsies_if_progresses: Floats
    delay: Floats


def burden(conditional: ConditionalSurvival, taken: Mask) -> Burden:
    """Of the schedules `taken`, (n, ..., rows), each of which ends at the horizon h.

    The biopsy at b, after one at a, takes place with chance S(a), and adds the integral of S(a) - S(u) over (a, b) to
    the expected delay. A man who never progresses, with chance S(h), has every biopsy and no delay.
    """
    biopsies, waiting = np.zeros(taken.shape[1:]), np.zeros(taken.shape[1:])
    last, survival_then = conditional.last, np.ones_like(conditional.last)
    for now, time, survival in zip(taken, conditional.times, conditional.survival, strict=True):
        chance = now * survival_then
        biopsies += chance
        waiting += chance * (time - last)
        last, survival_then = np.where(now, time, last), np.where(now, survival, survival_then)
    never = conditional.survival[-1]
    risk = np.where(1 - never > NEGLIGIBLE, 1 - never, np.nan)
    return Burden(biopsies, (biopsies - taken.sum(axis=0) * never) / risk, (waiting - conditional.area[-1]) / risk)
