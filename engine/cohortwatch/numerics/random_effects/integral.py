"""Adaptive quasi-Monte Carlo: each subject's integral over b ~ N(0, D).

A fixed lattice rule is moved to the subject's posterior mode and scaled by the curvature there, as in adaptive
Gauss-Hermite quadrature (Pinheiro and Bates, 1995), but with a number of points that does not grow with the dimension.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.random_effects.density import add_normal_terms, add_other_terms, normalise
from cohortwatch.numerics.random_effects.mode import find_mode, invert, kernel
from cohortwatch.numerics.random_effects.moments import apply_control_variates, average_slopes, weighted_moments
from cohortwatch.numerics.random_effects.rules import Rule
from cohortwatch.numerics.random_effects.terms import Onsets, Terms

# A large rule for a few subjects marks hard posteriors. It learns their shapes, and so takes in a second mode.
_ADAPTING_POINTS, _FEW_SUBJECTS, _PASSES = 2048, 200, 3


class Integrals(NamedTuple):
    """What was not asked for is empty. Expectations are over each subject's posterior.

    log_likelihood: (subjects,), without the constants of the densities. modes: (subjects, q).
    points: (subjects, q, size), with weights (subjects, size) that sum to one.
    squares: E[b b'], (subjects, q, q).
    term_score: E[r], (terms,), where r is the derivative of a term by its offset.
    score_moment: E[r b], (terms, q).
    onset_chance: (intervals,), the posterior chance that the event lies in each of `Terms.onsets`.
    """

    log_likelihood: Floats
    modes: Floats
    points: Floats
    weights: Floats
    squares: Floats
    term_score: Floats
    score_moment: Floats
    onset_chance: Floats


def posterior_points(
    terms: Terms, covariance: Floats, rule: Rule, subjects: Ints, passes: int = 1
) -> tuple[Floats, Floats]:
    """Points (subjects, q, size) and weights (subjects, size) that stand for the posteriors of those subjects.

    Each of the `passes` after the first moves the rule to the mean and covariance that the one before integrals.
    """
    everyone, q, size = len(terms.first) - 1, len(covariance), rule[1].shape[1]
    shapes = (everyone,), (everyone, q), (len(subjects), q, size), (len(subjects), size), (0, q, q), (0,), (0, q)
    integrals = Integrals(*map(np.zeros, [*shapes, (0,)]))
    _integrate(
        terms,
        np.linalg.inv(covariance).astype(float),
        *rule,
        subjects,
        np.zeros(everyone, np.intp),
        True,
        passes,
        integrals,
    )
    return integrals.points, integrals.weights


def expectations(
    terms: Terms, covariance: Floats, groups: Iterable[tuple[Ints, Rule]], variant: Ints, modes: Floats | None
) -> Integrals:
    """What the likelihood and its scores need. Subject i has variant[i] of its group's rule and starts at modes[i]."""
    everyone, q, count = len(variant), len(covariance), len(terms.kind)
    shapes = (0, q, 0), (0, 0), (everyone, q, q), (count,), (count, q), terms.onsets.weight.shape
    start = np.zeros((everyone, q)) if modes is None else modes.copy()
    integrals = Integrals(np.empty(everyone), start, *map(np.empty, shapes))
    inverse_root = np.linalg.inv(np.linalg.cholesky(covariance))
    for subjects, rule in groups:
        passes = _PASSES if rule[1].shape[1] >= _ADAPTING_POINTS and len(subjects) <= _FEW_SUBJECTS else 1
        _integrate(terms, inverse_root.T @ inverse_root, *rule, subjects, variant, modes is None, passes, integrals)
    integrals.log_likelihood[:] += np.log(inverse_root.diagonal()).sum()
    return integrals


@kernel
def _place_rule(spread: Floats, z: Floats, logs: Floats, d: Floats, total: Floats) -> None:
    """Put the rule's points at d = spread z, and start `total` from the logs of the volumes that they stand for."""
    q, size = z.shape
    volume = 0.0
    for a in range(q):
        volume += math.log(spread[a, a])
        for m in range(size):
            d[a, m] = 0.0
        for c in range(a, q):
            stretch = spread[a, c]
            for m in range(size):
                d[a, m] += stretch * z[c, m]
    for m in range(size):
        total[m] = logs[m] + volume


@kernel
def _adapt(moments: Floats, root: Floats, centre: Floats, spread: Floats) -> None:
    """Move to the points' own mean and covariance, with some of the mode's in case one point has all the weight."""
    q = len(centre)
    work = np.empty((q, q))
    for a in range(q):
        centre[a] += moments[q, a]
        for c in range(q):
            work[a, c] = moments[a, c] - moments[q, a] * moments[q, c]
            for k in range(q):
                work[a, c] += root[a, k] * root[c, k] / 5
    invert(work, spread)
    for a in range(q):
        for c in range(q):
            work[a, c] = 0.0
            for k in range(q):
                work[a, c] += spread[a, k] * spread[c, k]
    invert(work, spread)


@kernel
def _integrate(
    terms: Terms,
    precision: Floats,
    z: Floats,
    logs: Floats,
    subjects: Ints,
    variant: Ints,
    cold: bool,
    passes: int,
    out: Integrals,
) -> None:
    variants, q, size = z.shape
    longest, intervals, first_onset = 0, 0, terms.onsets.first
    for i in subjects:
        longest = max(longest, terms.first[i + 1] - terms.first[i])
        intervals = max(intervals, first_onset[i + 1] - first_onset[i])
    onset = np.empty((2, intervals, size))
    root, spread, square, moments = np.zeros((q, q)), np.empty((q, q)), np.empty((q, q)), np.empty((q + 1, q))
    centre, linear, term_curvature = np.empty(q), np.empty(q), np.empty(longest)
    d, total, slopes = np.empty((q, size)), np.empty(size), np.empty((longest, size))
    for n, i in enumerate(subjects):
        own = terms.order[terms.first[i] : terms.first[i + 1]]
        find_mode(terms, i, own, precision, cold, out.modes[i], root, term_curvature)
        for a in range(q):
            centre[a] = out.modes[i, a]
            for c in range(q):
                spread[a, c] = root[a, c]
        for attempt in range(passes):
            if attempt:
                _adapt(moments, root, centre, spread)
            rule = (variant[i] + attempt) % variants
            _place_rule(spread, z[rule], logs[rule], d, total)
            constant = add_normal_terms(terms, own, precision, centre, d, linear, square, total)
            add_other_terms(terms, i, own, centre, d, slopes, onset, total)
            out.log_likelihood[i] = constant + normalise(total)
            if attempt < passes - 1 or not len(out.weights):
                weighted_moments(d, total, moments)
        if len(out.weights):
            for a in range(q):
                for m in range(size):
                    out.points[n, a, m] = centre[a] + d[a, m]
                    out.weights[n, m] = total[m]
        else:
            for s in range(first_onset[i], first_onset[i + 1]):
                chance, given_point = 0.0, onset[1, s - first_onset[i]]
                for m in range(size):
                    chance += total[m] * given_point[m]
                out.onset_chance[s] = chance
            average_slopes(terms, own, centre, d, slopes, total, moments, out.term_score, out.score_moment)
            apply_control_variates(
                terms,
                own,
                centre,
                precision,
                root,
                term_curvature,
                moments,
                out.term_score,
                out.score_moment,
                out.squares[i],
            )


def load_kernels() -> None:
    """Compile the kernels, or read them from the cache, so that no fit's time includes it."""
    none, empty = np.zeros(0, np.intp), np.zeros(0)
    blocks = np.zeros((0, 2), np.intp), empty, np.zeros((0, 0, 3))
    onsets = Onsets(np.zeros(1, np.intp), none, empty, np.zeros(0, bool))
    nobody = Terms(np.zeros(1, np.intp), none, none, none, empty, empty, np.zeros((0, 1)), *blocks, onsets, empty)
    posterior_points(nobody, np.eye(1), (np.zeros((1, 1, 1)), np.zeros((1, 1))), none)
