"""What happened to people after their risks were given."""

from dataclasses import dataclass, fields

import numpy as np

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.models.scans import ScanModel
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.binned_onset import WeightedIntervals

_TINY, _LARGEST_LOG = 1e-8, 50


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A value a person. Times run from the moment of that person's prediction.

    event: of interest. found: any event that a biopsy found. lost: no event of any kind.
    left, right, end: as in a Cohort's outcomes.
    start: the last negative biopsy before the prediction, less the time before it that tests left unchecked.
    cleared: the first biopsy at or after the horizon, or infinity. free: `left`, or as imputed if biopsies miss.
    lefts, rights, weights: (people, k). Going by the tests up to `cleared`, the intervals in which the event may have
        begun, and the chance of those tests' results for each. With perfect biopsies and no scans there is one.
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
    lefts: Floats
    rights: Floats
    weights: Floats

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
    positive = np.where(found & (left < horizon), right, np.inf)
    intervals = np.minimum(left, cleared)[:, None], positive[:, None], np.ones((len(subject), 1))
    if (cohort.observation.misses or cohort.scans) and len(subject) and np.isfinite(horizon):
        start, intervals = _weighted_intervals(cohort, subject, as_of, np.minimum(cleared, positive), positive)
    free = since(cohort.onsets.cleared[subject])
    return FollowUp(cause == cohort.event, found, cause == NO_EVENT, left, right, end, start, cleared, free, *intervals)


def _weighted_intervals(
    cohort: Cohort, subject: Ints, as_of: Floats, until: Floats, positive: Floats
) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
    """A weight is the chance of the later results given the earlier ones, which the risk under test already holds.

    All onsets before `as_of` make one interval. It is as long as a level hazard needs to give the chance of onset that
    the earlier tests leave.
    """
    scans, sensitivity, ids = (
        cohort.scans or ScanModel(cohort),
        cohort.observation.detection_chance,
        cohort.ids[subject],
    )
    never = np.full(len(subject), np.inf)
    earlier = scans.weigh(cohort.history(as_of, ids), never, sensitivity)
    found = np.where(np.isfinite(positive), cohort.findings.found[subject], np.inf)
    every = scans.weigh(cohort.history(as_of + until + _TINY, ids), found, sensitivity)
    no_onset = earlier.log_weight[np.isinf(earlier.stop)]

    def before(tests: WeightedIntervals) -> tuple[Floats, Floats]:
        weight = np.exp(np.clip(tests.log_weight - no_onset[tests.person], -np.inf, _LARGEST_LOG))
        length = (np.minimum(tests.stop, as_of[tests.person]) - tests.start).clip(0)
        return weight, np.bincount(tests.person, weight * length).astype(float)

    (_, unchecked), (weight, of_the_past) = before(earlier), before(every)
    rate = max(np.isfinite(cohort.findings.found).sum(), 1) / max(cohort.outcomes["end"].sum(), _TINY)
    start = -np.log1p(rate * unchecked) / rate
    later = every.stop > as_of[every.person] + _TINY
    person = every.person[later]
    column = 1 + np.arange(len(person)) - np.searchsorted(person, person)
    lefts, rights, weights = np.zeros((3, len(subject), column.max() + 1))
    lefts[:, 0], weights[:, 0] = start, of_the_past / np.maximum(unchecked, _TINY)
    lefts[person, column] = np.round(every.start[later] - as_of[person], 9).clip(0)
    rights[person, column] = np.round(every.stop[later] - as_of[person], 9)
    weights[person, column] = weight[later]
    return start, (lefts, rights, weights)
