"""What happened to people after their risks were given."""

from dataclasses import dataclass, fields

import numpy as np

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A value a person. Times run from the moment of that person's prediction.

    event: of interest. found: any event that a biopsy found. lost: no event of any kind.
    left, right, end: as in a Cohort's outcomes.
    start: the last negative biopsy before the prediction. cleared: the first at or after the horizon, or infinity.
    """

    event: Mask
    found: Mask
    lost: Mask
    left: Floats
    right: Floats
    end: Floats
    start: Floats
    cleared: Floats

    def take(self, which: Ints | Mask) -> "FollowUp":
        return FollowUp(*(getattr(self, field.name)[which] for field in fields(self)))


def follow_up_of(cohort: Cohort, subject: Ints, as_of: Floats, horizon: float) -> FollowUp:
    """Of the distinct people at positions `subject`, each predicted at his own `as_of`."""

    def since(time: Floats, origin: Floats = as_of) -> Floats:
        # Rounded so that an event at exactly as_of + horizon stays inside the window.
        return np.round(time - origin, 9)

    cause = cohort.outcomes["cause"].to_numpy()[subject]
    left, right, end = (since(cohort.outcomes[name].to_numpy()[subject]) for name in ("left", "right", "end"))
    start, cleared = since(np.zeros(len(subject))), np.full(len(subject), np.inf)
    if cohort.observation.interval_censored:
        position = np.full(len(cohort), -1)
        position[subject] = np.arange(len(subject))
        row = position[cohort.biopsies["subject"].to_numpy()]
        negative = (row >= 0) & ~cohort.biopsies["positive"].to_numpy()
        row = row[negative]
        time = since(cohort.biopsies["time"].to_numpy()[negative], as_of[row])
        np.maximum.at(start, row[time <= 0], time[time <= 0])
        np.minimum.at(cleared, row[time >= horizon], time[time >= horizon])
    found = np.isin(cause, cohort.observation.found_by_test)
    return FollowUp(cause == cohort.event, found, cause == NO_EVENT, left, right, end, start, cleared)
