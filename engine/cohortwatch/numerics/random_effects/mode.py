"""A subject's posterior mode (the empirical Bayes estimate) and its curvature, by Newton's method with step halving."""

import math

import numpy as np
from numba import njit

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.kernels import compiled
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
    TABLE_LIMIT,
    TABLE_STEP,
    Onsets,
    Terms,
)

kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})

LARGEST_EXPONENT = 50.0
# The mode only places the integration points, so a hundredth of a standard deviation is near enough.
_TOLERANCE = 1e-4
_MOST_STEPS = 100


@kernel
def exp(x: float) -> float:
    """exp of x clipped to ±50, to nine digits. Unlike a call to the C library, it compiles to vector instructions."""
    x = x if x < LARGEST_EXPONENT else LARGEST_EXPONENT
    x = (x if x > -LARGEST_EXPONENT else -LARGEST_EXPONENT) * (1 / 256)
    y = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320)))
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * y))))
    for _ in range(8):
        y *= y
    return y


@kernel
def look_up(tables: Floats, block: int, x: float) -> tuple[float, float, float]:
    """log F(x) and its two derivatives, expanded about the nearest row of the table."""
    place = (x + TABLE_LIMIT) / TABLE_STEP + 0.5
    row = int(min(place, tables.shape[1] - 1.0)) if place > 0 else 0
    gap = x + TABLE_LIMIT - row * TABLE_STEP
    value, slope, second = tables[block, row, 0], tables[block, row, 1], tables[block, row, 2]
    return value + gap * (slope + gap * second / 2), slope + gap * second, second


@njit(inline="always")
def _term(kind: int, x: float, df: float) -> tuple[float, float, float]:
    """f, f' and a non-negative stand-in for -f''."""
    if kind == NORMAL:
        return -x * x / 2, -x, 1.0
    if kind == STUDENT:
        share = df / (df + x * x)
        weight = (df + 1) / df * share
        return (df + 1) / 2 * math.log(share), -weight * x, weight * share * (df + 1) / (df + 2)
    if kind == ROBUST:
        odds = exp(-abs(x))
        pull = (1 - odds) / (1 + odds)
        return -abs(x) - 2 * math.log(1 + odds), -math.copysign(pull, x), (1 - pull * pull) * 0.4 + 0.2 / (2 + x * x)
    if kind == LOGISTIC:
        chance = 1 / (1 + exp(-x))
        return math.log(chance), 1 - chance, chance * (1 - chance)
    if kind == HAPPENED:
        return x, 1.0, 0.0
    hazard = exp(x)
    return -hazard, -hazard, hazard


@kernel
def _onset_terms(onsets: Onsets, first: int, work: Floats) -> float:
    """The log likelihood of a subject's runs of intervals, from each one's cumulative hazard in work[0].

    Fills work[1] with the derivative by each of those, and work[2] with a stand-in for -f'' over each node's hazard:
    the curvature of scaling the whole hazard, if positive, shared among the nodes by the size of their slopes.
    """
    value, start = 0.0, 0
    for end in range(work.shape[1]):
        if not onsets.open[first + end]:
            continue
        cumulative, survival, slope, second = 0.0, 1.0, 0.0, 0.0
        for s in range(start, end + 1):
            weight = onsets.weight[first + s]
            slope -= weight * cumulative * survival
            second += weight * cumulative * (cumulative - 1) * survival
            lost = survival if s == end else -survival * math.expm1(-work[0, s])
            cumulative += work[0, s]
            survival = 0.0 if s == end else math.exp(-cumulative)
            slope += weight * cumulative * survival
            second -= weight * cumulative * (cumulative - 1) * survival
            work[1, s], work[2, s] = weight * survival, weight * lost
        likelihood, size = 0.0, 1e-300
        for s in range(end, start - 1, -1):
            work[1, s] -= likelihood
            likelihood += work[2, s]
            size += abs(work[1, s]) * work[0, s]
        curvature = max(slope * slope / likelihood - second, 0.0) / size
        for s in range(start, end + 1):
            work[1, s] /= likelihood
            work[2, s] = abs(work[1, s]) * curvature
        value += math.log(likelihood)
        start = end + 1
    return value


@kernel
def _expand(
    terms: Terms,
    own: Ints,
    first_onset: int,
    work: Floats,
    precision: Floats,
    b: Floats,
    rough: bool,
    gradient: Floats,
    hessian: Floats,
    term_curvature: Floats,
) -> float:
    """The log posterior at b. Fills its gradient, the lower triangle of its negative Hessian, and each term's -f''.

    `rough` keeps only the measured values and takes their errors as normal, which has one mode.
    """
    z, value = terms.z, 0.0
    for s in range(work.shape[1]):
        work[0, s] = 0.0
    for a in range(len(b)):
        gradient[a] = 0.0
        for c in range(len(b)):
            gradient[a] -= precision[a, c] * b[c]
            hessian[a, c] = precision[a, c]
        value += gradient[a] * b[a] / 2
    for n in range(len(own)):
        j = own[n]
        x = terms.offset[j]
        for a in range(len(b)):
            x += z[j, a] * b[a]
        term_curvature[n] = x * terms.factor[j]
        if terms.kind[j] == INTERVAL:
            work[0, terms.onsets.of_term[j] - first_onset] += exp(x)
    value += _onset_terms(terms.onsets, first_onset, work)
    for n in range(len(own)):
        j = own[n]
        kind, block, factor, x = terms.kind[j], terms.block[j], terms.factor[j], term_curvature[n]
        if rough:
            weight = 1.0 if kind == NORMAL else 0.5 if kind in (STUDENT, ROBUST, CENSORED) else 0.0
            f, slope, curve = 0.0, -weight * x, weight
        elif kind == CENSORED:
            f, slope, second = look_up(terms.tables, block, x)
            curve = max(-second, slope * slope / 4 if second > 0 else 0.0)
        elif kind == COUNT:
            chance, trials = 1 / (1 + exp(-x)), terms.y[j] + terms.df[block]
            f = terms.y[j] * x - trials * math.log1p(exp(x))
            slope, curve = terms.y[j] - trials * chance, trials * chance * (1 - chance)
        elif kind == COUNT_SCORE:
            f, slope, curve = 0.0, 0.0, 0.0
        elif kind == INTERVAL:
            hazard, s = exp(x), terms.onsets.of_term[j] - first_onset
            f, slope, curve = 0.0, hazard * work[1, s], hazard * work[2, s]
        else:
            f, slope, curve = _term(kind, x, terms.df[block])
        value += f
        term_curvature[n] = curve = curve * factor * factor
        low = terms.columns[block, 0]
        for a in range(low, terms.columns[block, 1]):
            gradient[a] += slope * factor * z[j, a]
            for c in range(low, a + 1):
                hessian[a, c] += curve * z[j, a] * z[j, c]
    return value


@kernel
def invert(hessian: Floats, root: Floats) -> None:
    """Fill the upper triangle of `root` so that root root' inverts `hessian`, which becomes its Cholesky factor."""
    for a in range(len(root)):
        for c in range(a + 1):
            rest = hessian[a, c]
            for k in range(c):
                rest -= hessian[a, k] * hessian[c, k]
            hessian[a, c] = rest * root[c, c] if c < a else math.sqrt(rest)
        root[a, a] = 1 / hessian[a, a]
        for c in range(a):
            rest = 0.0
            for k in range(c, a):
                rest -= hessian[a, k] * root[c, k]
            root[c, a] = rest * root[a, a]


@kernel
def solve(root: Floats, vector: Floats, result: Floats) -> float:
    """Fill `result` with root root' vector, and return its product with `vector`."""
    size = 0.0
    for a in range(len(root)):
        result[a] = 0.0
    for c in range(len(root)):
        along = 0.0
        for a in range(c + 1):
            along += root[a, c] * vector[a]
        size += along * along
        for a in range(c + 1):
            result[a] += root[a, c] * along
    return size


@kernel
def find_mode(
    terms: Terms, i: int, own: Ints, precision: Floats, cold: bool, b: Floats, root: Floats, term_curvature: Floats
) -> None:
    """Move b to subject i's mode, from least squares if `cold`. There, root root' is the inverse curvature."""
    q = len(b)
    gradient, step, hessian = np.empty(q), np.empty(q), np.empty((q, q))
    first_onset = terms.onsets.first[i]
    work = np.empty((3, terms.onsets.first[i + 1] - first_onset))
    best, length = -np.inf, 1.0
    for attempt in range(_MOST_STEPS):
        rough = cold and attempt == 0
        value = _expand(terms, own, first_onset, work, precision, b, rough, gradient, hessian, term_curvature)
        if value < best and length > 1e-6:
            length /= 2
            for a in range(q):
                b[a] -= length * step[a]
            continue
        invert(hessian, root)
        size = solve(root, gradient, step)
        best, length = -np.inf if rough else value, 1.0
        for a in range(q):
            b[a] += step[a]
        if not rough and not size > _TOLERANCE:
            return
