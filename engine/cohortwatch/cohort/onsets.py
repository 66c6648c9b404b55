"""When an event began that only biopsies find and that they may miss, for methods that need one time a person.

It is a single imputation from each person's posterior under the cohort's own distribution of onset (Turnbull's estimate
with misses). The draws are a low-discrepancy sequence over people in the order of their data, so they balance out
within any group of similar people, and depend on no seed, id or row order.
"""

from typing import NamedTuple, Protocol

import numpy as np

from cohortwatch.cohort.history import History
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.binned_onset import WeightedIntervals, binned_onset
from cohortwatch.numerics.imperfect_tests import last_true_tests
from cohortwatch.numerics.turnbull import TOLERANCE, Turnbull, turnbull

# A Kronecker sequence from the real root of x⁴ = x + 1, which fills the unit cube evenly.
_STRIDES = 1.2207440846057596 ** -np.arange(1.0, 4)
_ROUGHLY = 1e-3
# This share of the distribution is spread evenly, so that no interval is impossible.
_EVEN_SHARE = 0.02


class ScanReader(Protocol):
    @property
    def names(self) -> list[str]: ...

    def weigh(self, history: History, found: Floats, sensitivity: float) -> WeightedIntervals:
        """The chance of each row's biopsies and scans, were the event to begin in each interval between them."""


class BiopsyFindings(NamedTuple):
    """`person` and `time` of each negative biopsy; and by person, when one was positive (else infinite)."""

    person: Ints
    time: Floats
    found: Floats

    def estimate(self, sensitivity: float, tolerance: float = TOLERANCE) -> Turnbull:
        person, left, prior = last_true_tests(self.person, self.time, len(self.found), sensitivity)
        return turnbull(left, self.found[person], person, prior, tolerance)


class ImputedOnsets(NamedTuple):
    """cleared: the last biopsy that would have found the event, or entry; a time to censor at.

    onset: a time within the interval between biopsies in which it began; infinite if after them all.
    """

    cleared: Floats
    onset: Floats


def impute_onsets(findings: BiopsyFindings, sensitivity: float, ties: Floats) -> ImputedOnsets:
    """`ties` (k, people) orders those whose biopsies are alike."""
    found, people = findings.found, len(findings.found)
    person, time, prior = last_true_tests(findings.person, findings.time, people, sensitivity)
    first = np.searchsorted(person, np.arange(people))
    last = np.r_[first[1:], len(person)] - 1
    stop = np.roll(time, -1)
    stop[last] = found

    estimate, end = findings.estimate(sensitivity, _ROUGHLY), np.r_[time, found[np.isfinite(found)]].max() or 1.0
    before, by_stop = (
        np.where(
            np.isinf(at), 1, (1 - _EVEN_SHARE) * estimate.distribution(at.clip(max=end)) + _EVEN_SHARE * at / end / 2
        )
        for at in (time, stop)
    )
    rank = np.lexsort([*ties, found, time[last], last - first, np.isinf(found)]).argsort()
    which_test, which_interval, when = _uniforms(rank)

    cleared = drawn_among(prior * (by_stop[last][person] - before), first, last, which_test)
    interval = drawn_among(
        (by_stop - before) * (np.arange(len(person)) >= cleared[person]), first, last, which_interval
    )
    return ImputedOnsets(time[cleared], time[interval] + when * (stop[interval] - time[interval]))


def impute_with_scans(intervals: WeightedIntervals, ties: Floats) -> ImputedOnsets:
    """No time to censor at is then free of selection, so `cleared` is the onset, or else the last test of any kind."""
    estimate, first = binned_onset(intervals), intervals.first
    last = np.r_[first[1:], len(intervals.person)] - 1
    before, after = estimate.distribution(intervals.start), estimate.distribution(intervals.stop)
    posterior = intervals.weight * (after - before)
    never = posterior[last] / np.add.reduceat(posterior, first)
    which_interval, when, _ = _uniforms(np.lexsort([*ties, intervals.start[last], never.round(3)]).argsort())
    drawn = drawn_among(posterior / np.add.reduceat(posterior, first)[intervals.person], first, last, which_interval)
    share = before[drawn] + when * (after - before)[drawn]
    onset = np.interp(share, np.r_[0, estimate.mass.cumsum()[:-1]], estimate.edges[:-1])
    return ImputedOnsets(np.where(drawn == last, intervals.start[last], onset), np.where(drawn == last, np.inf, onset))


def kinds_of_missed(found: list[str], onsets: Floats) -> list[str]:
    """Where biopsies find several events, the missed ones are dealt out in the shares of those `found`."""
    kinds = np.sort(found)
    return kinds[(_uniforms(onsets.argsort().argsort())[0] * len(kinds)).astype(int)].tolist()


def _uniforms(rank: Ints) -> Floats:
    return (np.outer(_STRIDES, rank + 1).astype(float) + 0.5) % 1


def drawn_among(weight: Floats, first: Ints, last: Ints, uniform: Floats) -> Ints:
    """For each person, one of the positions from `first` to `last`, by inverting their cumulative weight."""
    cumulative = np.r_[0, np.cumsum(weight)]
    wanted = cumulative[first] + uniform * (cumulative[last + 1] - cumulative[first])
    return (np.searchsorted(cumulative, wanted, "right") - 1).clip(first, last)
