"""A subject's log posterior at the points b = centre + d, with d of shape (q, points).

The innermost loops run over the points, so that they compile to vector instructions.
"""

import math

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.random_effects.mode import LARGEST_EXPONENT, exp, kernel, look_up
from cohortwatch.numerics.random_effects.terms import (
    CENSORED,
    COUNT,
    COUNT_SCORE,
    HAPPENED,
    INTERVAL,
    LOGISTIC,
    NORMAL,
    ROBUST,
    STUDENT,
    SURVIVED,
    Terms,
)

# Factors are multiplied so that one logarithm serves many terms; this many cannot overflow.
_MOST_FACTORS = 12


@kernel
def argument(terms: Terms, j: int, centre: Floats) -> float:
    x = terms.offset[j]
    for a in range(len(centre)):
        x += terms.z[j, a] * centre[a]
    return x * terms.factor[j]


@kernel
def add_normal_terms(
    terms: Terms, own: Ints, precision: Floats, centre: Floats, d: Floats, linear: Floats, square: Floats, total: Floats
) -> float:
    """The prior and the normal terms are c + linear'd - d' square d / 2. Add that less c to `total`, and return c."""
    q, z, constant = len(centre), terms.z, 0.0
    for a in range(q):
        linear[a] = 0.0
        for c in range(q):
            linear[a] -= precision[a, c] * centre[c]
            square[a, c] = precision[a, c]
        constant += linear[a] * centre[a] / 2
    for j in own:
        if terms.kind[j] == NORMAL:
            x, factor = argument(terms, j, centre), terms.factor[j]
            low, high = terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]
            constant -= x * x / 2
            for a in range(low, high):
                linear[a] -= x * factor * z[j, a]
                for c in range(low, high):
                    square[a, c] += factor * factor * z[j, a] * z[j, c]
    for a in range(q):
        for c in range(a + 1):
            tilt, cross = (linear[a], square[a, a] / 2) if c == a else (0.0, square[a, c])
            for m in range(len(total)):
                total[m] += d[a, m] * (tilt - cross * d[c, m])
    return constant


@kernel
def _flush(product: Floats, power: float, total: Floats) -> None:
    for m in range(len(total)):
        total[m] -= power * math.log(product[m])
        product[m] = 1.0


@kernel
def add_other_terms(
    terms: Terms, i: int, own: Ints, centre: Floats, d: Floats, slopes: Floats, onset: Floats, total: Floats
) -> None:
    """Add the terms that are not normal to `total`, and put the f' of term n at each point in slopes[n].

    onset: (2, intervals, points). onset[1] gets the chance that the event lies in each of subject i's intervals.
    """
    size = len(total)
    product, first_onset = np.ones(size), terms.onsets.first[i]
    intervals = terms.onsets.first[i + 1] - first_onset
    for s in range(intervals):
        for m in range(size):
            onset[0, s, m] = 0.0
    factors, power = 0, 1.0
    for n in range(len(own)):
        j = own[n]
        kind, block = terms.kind[j], terms.block[j]
        if kind == NORMAL:
            continue
        middle, df = argument(terms, j, centre), terms.df[block]
        for m in range(size):
            slopes[n, m] = middle
        for a in range(terms.columns[block, 0], terms.columns[block, 1]):
            loading = terms.z[j, a] * terms.factor[j]
            for m in range(size):
                slopes[n, m] += loading * d[a, m]
        if kind in (STUDENT, ROBUST, LOGISTIC):
            wanted = (df + 1) / 2 if kind == STUDENT else 2.0 if kind == ROBUST else 1.0
            if factors == _MOST_FACTORS or (factors and wanted != power):
                _flush(product, power, total)
                factors = 0
            factors, power = factors + 1, wanted
        if kind == STUDENT:
            for m in range(size):
                spread = 1 + slopes[n, m] * slopes[n, m] / df
                product[m] *= spread
                slopes[n, m] *= -(df + 1) / df / spread
        elif kind == ROBUST:
            for m in range(size):
                odds = exp(-abs(slopes[n, m]))
                product[m] *= 1 + odds
                total[m] -= abs(slopes[n, m])
                slopes[n, m] = -math.copysign((1 - odds) / (1 + odds), slopes[n, m])
        elif kind == LOGISTIC:
            for m in range(size):
                odds = exp(-slopes[n, m])
                product[m] *= 1 + odds
                slopes[n, m] = odds / (1 + odds)
        elif kind in (COUNT, COUNT_SCORE):
            y = terms.y[j]
            for m in range(size):
                odds = exp(slopes[n, m])
                softplus, slope = math.log1p(odds), y - (y + df) * odds / (1 + odds)
                if kind == COUNT:
                    total[m] += y * slopes[n, m] - (y + df) * softplus
                slopes[n, m] = slope if kind == COUNT else -df * softplus - slope
        elif kind == SURVIVED:
            for m in range(size):
                slopes[n, m] = -exp(slopes[n, m])
                total[m] += slopes[n, m]
        elif kind == INTERVAL:
            mass = onset[0, terms.onsets.of_term[j] - first_onset]
            for m in range(size):
                slopes[n, m] = exp(slopes[n, m])
                mass[m] += slopes[n, m]
        elif kind == HAPPENED:
            for m in range(size):
                total[m] += slopes[n, m]
                slopes[n, m] = 1.0
        elif kind == CENSORED:
            for m in range(size):
                value, slopes[n, m], _ = look_up(terms.tables, block, slopes[n, m])
                total[m] += value
    if factors:
        _flush(product, power, total)
    start = 0
    for end in range(intervals):
        if terms.onsets.open[first_onset + end]:
            _add_onset_run(terms.onsets.weight[first_onset:], start, end, onset, product, total)
            start = end + 1
    for n in range(len(own)):
        if terms.kind[own[n]] == INTERVAL:
            by_mass = onset[0, terms.onsets.of_term[own[n]] - first_onset]
            for m in range(size):
                slopes[n, m] *= by_mass[m]


@kernel
def _add_onset_run(weights: Floats, start: int, end: int, onset: Floats, running: Floats, total: Floats) -> None:
    """onset[0] holds each interval's cumulative hazard, and becomes the log likelihood's derivative by it."""
    size = len(total)
    for m in range(size):
        running[m] = 1.0
    for s in range(start, end):
        by_mass, chance, weight = onset[0, s], onset[1, s], weights[s]
        for m in range(size):
            mass = by_mass[m]
            kept = exp(-mass)
            chance[m] = weight * running[m] * (1 - kept if mass > 1e-4 else mass * (1 - mass / 2))
            running[m] *= kept
            by_mass[m] = weight * running[m]
    chance, weight = onset[1, end], weights[end] if end > start else 1.0
    for m in range(size):
        running[m] *= weight
        chance[m] = running[m]
    if end == start:
        return
    for s in range(end - 1, start - 1, -1):
        by_mass, chance = onset[0, s], onset[1, s]
        for m in range(size):
            by_mass[m] -= running[m]
            running[m] += chance[m]
    for m in range(size):
        total[m] += math.log(running[m])
    for m in range(size):
        running[m] = 1 / running[m]
    for s in range(start, end + 1):
        by_mass, chance = onset[0, s], onset[1, s]
        for m in range(size):
            by_mass[m] *= running[m]
            chance[m] *= running[m]


@kernel
def normalise(total: Floats) -> float:
    """Turn logs into weights that sum to one, and return the log of what they summed to."""
    largest, mass = total[0], 0.0
    for m in range(len(total)):
        largest = total[m] if total[m] > largest else largest
    for m in range(len(total)):
        # A point far in the tail may have enormous slopes, so its weight must be nothing rather than little.
        total[m] = 0.0 if total[m] - largest < -LARGEST_EXPONENT else exp(total[m] - largest)
        mass += total[m]
    for m in range(len(total)):
        total[m] /= mass
    return largest + math.log(mass)
