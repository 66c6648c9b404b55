"""Disclosure control. Every number that a viewer receives is made here, from counts that are suppressed or rounded.

No total is released beside its parts, and zero is suppressed like any small count: either would let a reader pin a
suppressed cell between the rounded ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cohortwatch.errors import SpecError
from cohortwatch.numerics.arrays import Floats, Ints

STEP = 5
USUAL_THRESHOLD = 10
THRESHOLDS = range(STEP, 101, STEP)


class RiskGroup(NamedTuple):
    predicted: float
    cases: int
    controls: int


class CurvePoint(NamedTuple):
    time: float
    share: float


@dataclass(frozen=True)
class Disclosure:
    """Counts up to `threshold` are suppressed; the rest are rounded to the nearest 5."""

    threshold: int = USUAL_THRESHOLD

    def __post_init__(self) -> None:
        # At 11, say, a published 10 could only be 12.
        if self.threshold not in THRESHOLDS:
            raise SpecError(f"The suppression threshold must be a multiple of {STEP} up to {THRESHOLDS[-1]}.")

    def count(self, exact: float) -> int | None:
        """None if suppressed."""
        return None if round(exact) <= self.threshold else STEP * round(exact / STEP)

    def ratio(self, top: float, bottom: float) -> float | None:
        above, below = self.count(top), self.count(bottom)
        return above / below if above and below else None

    def merged(self, cells: ArrayLike) -> Ints:
        """Join neighbouring rows of counts (rows, kinds) until no kind needs suppressing in any group.

        Returns the first row of each group; none if even all the rows together are too few.
        """
        cells = np.asarray(cells, dtype=float)
        ends, so_far = [0], np.zeros(cells.shape[1])
        for row, counts in enumerate(cells):
            so_far += counts
            if all(map(self.count, so_far)):
                ends.append(row + 1)
                so_far[:] = 0
        return np.array(ends[:-1], dtype=np.intp)

    def risk_groups(self, group: Ints, risk: Floats, case: Floats, control: Floats, seen: Floats) -> list[RiskGroup]:
        """Ordered groups of risk, joined until each has enough people with the event and without.

        `case` and `control` are weights that allow for censoring, so the events really `seen` must be enough too.
        """
        sums = np.column_stack([np.bincount(group, one) for one in (case, control, seen, control > 0.5)])
        if not len(starts := self.merged(sums)):
            return []
        mean = np.add.reduceat(np.bincount(group, risk), starts) / np.add.reduceat(np.bincount(group), starts)
        return [
            RiskGroup(round(float(predicted), 2), self.count(cases) or 0, self.count(controls) or 0)
            for predicted, (cases, controls, *_) in zip(mean, np.add.reduceat(sums, starts), strict=True)
        ]

    def curve(self, times: Floats, incidence: Floats, events: Ints, followed: Ints, people: int) -> list[CurvePoint]:
        """A cumulative incidence at fewer times, so that each step is many people's and many are still followed.

        `events` counts those seen by each time, and `followed` those still followed then. `people`, the denominator,
        can be read off the curve, so it must be a sum of counts that are released anyway.
        """
        points, last_events, last_share, total = [], 0, 0.0, 0
        for time, share, seen, left in zip(times, incidence, events, followed, strict=True):
            if (
                self.count(left)
                and self.count(seen - last_events)
                and (step := self.count((share - last_share) * people))
            ):
                last_events, last_share, total = seen, share, total + step
                points.append(CurvePoint(float(time), min(total / people, 1.0)))
        return points

    def statistic(self, values: ArrayLike) -> tuple[float, ...]:
        """A measure such as an AUC, to two decimals. It goes out only with groups that passed `risk_groups`."""
        return tuple(np.round(np.asarray(values, dtype=float), 2).tolist())

    @property
    def rule(self) -> str:
        return (
            f"To protect patients, counts of {self.threshold} or fewer are not given, other counts are rounded to the "
            f"nearest {STEP}, and percentages and curves are worked out from the rounded counts."
        )
