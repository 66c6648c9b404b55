"""What happened to people after their risks were given."""

from dataclasses import dataclass, fields

import numpy as np

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.imperfect_tests import last_true_tests


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A value a person. Times run from the moment of that person's prediction.

    event: of interest. found: any event that a biopsy found. lost: no event of any kind.
    left, right, end: as in a Cohort's outcomes.
    start: the last negative biopsy before the prediction, less the time before it that biopsies left unchecked.
    cleared: the first biopsy at or after the horizon, or infinity. free: `left`, or as imputed if biopsies miss.
    last_true, priors: (people, k). When he may last have been shown free, going by the biopsies up to `cleared`, and
        the prior of each; see `numerics.imperfect_tests`. With a perfect biopsy there is one such time.
    """

    event: Mask
    found: Mask
    lost: Mask
    left: Floats
    right: Floats
    end: Floats
    start: Floats
    cleared: Floats
    free: Floats
    last_true: Floats
    priors: Floats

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
    last_true, priors = np.minimum(left, cleared)[:, None], np.ones((len(subject), 1))
    if cohort.observation.misses and len(subject):
        sensitivity, earlier = cohort.observation.detection_chance, time <= 0
        person, checked, prior = last_true_tests(row[earlier], (time + as_of[row])[earlier], len(subject), sensitivity)
        start = np.bincount(person, prior * checked) - as_of
        person, checked, prior = last_true_tests(
            *(one[time <= cleared[row]] for one in (row, time)), len(subject), sensitivity
        )
        column = np.arange(len(person)) - np.searchsorted(person, person)
        last_true, priors = np.zeros((2, len(subject), column.max() + 1))
        last_true[person, column], priors[person, column] = np.where(checked > 0, checked, start[person]), prior
    free = since(cohort.onsets.cleared[subject])
    found = np.isin(cause, cohort.observation.found_by_test)
    return FollowUp(
        cause == cohort.event, found, cause == NO_EVENT, left, right, end, start, cleared, free, last_true, priors
    )
