"""Interval censoring by tests of imperfect sensitivity and perfect specificity, as a mixture of perfect ones.

Each test is "true" with chance ρ, and then finds any event that has happened; otherwise it is negative regardless. So
the likelihood of someone found at r (infinite if never) is Σ_j prior_j [S(t_j) - S(r)], over which of his negative
tests t_j was the last true one.
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints

NEGLIGIBLE_PRIOR = 1e-6


class LastTrueTests(NamedTuple):
    """Sorted by person and time. Everyone has at least one; a time of zero stands for none since entry."""

    person: Ints
    time: Floats
    prior: Floats


def last_true_tests(person: Ints, time: Floats, people: int, sensitivity: float) -> LastTrueTests:
    """From negative tests. The prior of one with k after it is ρ (1 - ρ)^k, and that of none of K is (1 - ρ)^K."""
    person, time = distinct_times(np.r_[np.arange(people), person], np.r_[np.zeros(people), time.clip(0)])
    later = np.searchsorted(person, person, "right") - 1 - np.arange(len(person))
    prior = (1 - sensitivity) ** later * np.where(time > 0, sensitivity, 1)
    kept = prior > NEGLIGIBLE_PRIOR
    return LastTrueTests(person[kept], time[kept], prior[kept])


def distinct_times(person: Ints, time: Floats) -> tuple[Ints, Floats]:
    """Sorted by person and time, without repeats: two results of one day are one test."""
    order = np.lexsort((time, person))
    person, time = person[order], time[order]
    new = np.ones(len(person), dtype=bool)
    new[1:] = (person[1:] != person[:-1]) | (time[1:] != time[:-1])
    return person[new], time[new]
