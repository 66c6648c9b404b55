"""Follow-up cut into stretches over which covariates stay the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.formula.design import Columns
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.survival import TIED


@dataclass(frozen=True, eq=False)
class Episodes:
    """The counting-process form of a cohort: a row for each (start, stop], since entry, with one set of covariates.

    person: positions in the cohort. last: whether the row ends that person's follow-up.
    """

    person: Ints
    start: Floats
    stop: Floats
    last: Mask
    columns: Columns

    @classmethod
    def of(cls, cohort: Cohort, end: Floats, carried: Sequence[str] = ()) -> "Episodes":
        """A value counts from just after its visit. A person is at risk once each of the `carried` is known."""
        everyone = np.arange(len(cohort))
        if not carried:
            return cls(everyone, np.zeros(len(end)), end, np.ones(len(end), dtype=bool), cohort.covariates)
        history = cohort.history()
        known = np.max([history.first_seen([name]) for name in carried], axis=0)
        row, time = history.changes(carried)
        inside = (known[row] < time) & (time < end[row] * (1 - TIED))
        place = np.searchsorted(row[inside], everyone)
        person, start = np.insert(row[inside], place, everyone), np.insert(time[inside], place, np.minimum(known, end))
        last = np.diff(person, append=-1) != 0
        stop = np.where(last, end[person], np.roll(start, -1))
        names = [*cohort.covariates, *(f"last({name})" for name in carried)]
        return cls(person, start, stop, last, history.columns_at(names, person, start))
