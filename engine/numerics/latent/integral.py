"""Each subject's integral over b ~ N(0, D), by a fixed rule moved to the posterior mode and curvature.

The innermost loops run over the integration points, so that they compile to vector instructions.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from engine.numerics.arrays import Floats, Ints
from engine.numerics.latent.mode import LARGEST_EXPONENT, climb, exp, kernel, look_up, solve
from engine.numerics.latent.rules import Rule
from engine.numerics.latent.terms import CENSORED, HAPPENED, INTERVAL, LOGISTIC, NORMAL, STUDENT, SURVIVED, Terms

# Factors are multiplied so that one logarithm serves many terms; this many cannot overflow.
_MOST_FACTORS = 12


class Integrals(NamedTuple):
    """What was not asked for is empty. Expectations are over each subject's posterior.

    log_likelihood: (subjects,), without the constants of the densities. modes: (subjects, q).
    points: (subjects, q, size), with weights (subjects, size) that sum to one.
    squares: E[b b'], (subjects, q, q). pull: E[r], (terms,), where r is the derivative of a term by its offset.
    torque: E[r b], (terms, q).
    """

    log_likelihood: Floats
    modes: Floats
    points: Floats
    weights: Floats
    squares: Floats
    pull: Floats
    torque: Floats


def posterior_points(terms: Terms, covariance: Floats, rule: Rule, subjects: Ints) -> tuple[Floats, Floats]:
    """Points (subjects, q, size) and weights (subjects, size) that stand for the posteriors of those subjects."""
    everyone, q, size = len(terms.first) - 1, len(covariance), rule[1].shape[1]
    shapes = (everyone,), (everyone, q), (len(subjects), q, size), (len(subjects), size), (0, q, q), (0,), (0, q)
    found = Integrals(*map(np.zeros, shapes))
    _integrate(terms, np.linalg.inv(covariance), *rule, subjects, np.zeros(everyone, np.intp), True, found)
    return found.points, found.weights


def expectations(
    terms: Terms, covariance: Floats, groups: Iterable[tuple[Ints, Rule]], variant: Ints, modes: Floats | None
) -> Integrals:
    """What the likelihood and its scores need. Subject i has variant[i] of its group's rule and starts at modes[i]."""
    everyone, q, count = len(variant), len(covariance), len(terms.kind)
    shapes = (0, q, 0), (0, 0), (everyone, q, q), (count,), (count, q)
    start = np.zeros((everyone, q)) if modes is None else modes.copy()
    found = Integrals(np.empty(everyone), start, *map(np.empty, shapes))
    inverse_root = np.linalg.inv(np.linalg.cholesky(covariance))
    for subjects, rule in groups:
        _integrate(terms, inverse_root.T @ inverse_root, *rule, subjects, variant, modes is None, found)
    found.log_likelihood[:] += np.log(inverse_root.diagonal()).sum()
    return found


@kernel
def _at_mode(terms: Terms, j: int, mode: Floats) -> float:
    x = terms.offset[j]
    for a in range(len(mode)):
        x += terms.z[j, a] * mode[a]
    return x * terms.factor[j]


@kernel
def _normal_part(
    terms: Terms, own: Ints, precision: Floats, mode: Floats, d: Floats, linear: Floats, square: Floats, total: Floats
) -> float:
    """The prior and the normal terms are c + linear'd - d' square d / 2 in d = b - mode. Add that less c; return c."""
    q, z, constant = len(mode), terms.z, 0.0
    for a in range(q):
        linear[a] = 0.0
        for c in range(q):
            linear[a] -= precision[a, c] * mode[c]
            square[a, c] = precision[a, c]
        constant += linear[a] * mode[a] / 2
    for j in own:
        if terms.kind[j] == NORMAL:
            x, factor = _at_mode(terms, j, mode), terms.factor[j]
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
def _other_terms(terms: Terms, own: Ints, mode: Floats, d: Floats, slopes: Floats, total: Floats) -> None:
    """Add the terms that are not normal to `total`, and put the f' of term n at each point in slopes[n]."""
    size = len(total)
    product, mass = np.ones(size), np.zeros(size)
    factors, power = 0, 1.0
    for n in range(len(own)):
        j = own[n]
        kind, block = terms.kind[j], terms.block[j]
        if kind == NORMAL:
            continue
        centre, df = _at_mode(terms, j, mode), terms.df[block]
        for m in range(size):
            slopes[n, m] = centre
        for a in range(terms.columns[block, 0], terms.columns[block, 1]):
            loading = terms.z[j, a] * terms.factor[j]
            for m in range(size):
                slopes[n, m] += loading * d[a, m]
        if kind in (STUDENT, LOGISTIC):
            wanted = (df + 1) / 2 if kind == STUDENT else 1.0
            if factors == _MOST_FACTORS or (factors and wanted != power):
                _flush(product, power, total)
                factors = 0
            factors, power = factors + 1, wanted
        if kind == STUDENT:
            for m in range(size):
                spread = 1 + slopes[n, m] * slopes[n, m] / df
                product[m] *= spread
                slopes[n, m] *= -(df + 1) / df / spread
        elif kind == LOGISTIC:
            for m in range(size):
                odds = exp(-slopes[n, m])
                product[m] *= 1 + odds
                slopes[n, m] = odds / (1 + odds)
        elif kind == SURVIVED:
            for m in range(size):
                slopes[n, m] = -exp(slopes[n, m])
                total[m] += slopes[n, m]
        elif kind == INTERVAL:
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
    if mass[0] > 0:
        _close_interval(terms, own, mass, slopes, total)


@kernel
def _close_interval(terms: Terms, own: Ints, mass: Floats, slopes: Floats, total: Floats) -> None:
    for m in range(len(total)):
        chance = -math.expm1(-mass[m])
        total[m] += math.log(chance)
        mass[m] = (1 - chance) / chance
    for n in range(len(own)):
        if terms.kind[own[n]] == INTERVAL:
            for m in range(len(total)):
                slopes[n, m] *= mass[m]


@kernel
def _normalise(total: Floats) -> float:
    """Turn logs into weights that sum to one, and return the log of what they summed to."""
    top, mass = total[0], 0.0
    for m in range(len(total)):
        top = total[m] if total[m] > top else top
    for m in range(len(total)):
        # A point far in the tail may have enormous slopes, so its weight must be nothing rather than little.
        total[m] = 0.0 if total[m] - top < -LARGEST_EXPONENT else exp(total[m] - top)
        mass += total[m]
    for m in range(len(total)):
        total[m] /= mass
    return top + math.log(mass)


@kernel
def _average(
    terms: Terms, own: Ints, mode: Floats, d: Floats, slopes: Floats, weights: Floats, moments: Floats, out: Integrals
) -> None:
    """Weighted means over the points: E[d d'] and E[d] in the rows of `moments`, E[r] and E[r d] in `out`."""
    q, size = d.shape
    for a in range(q):
        for c in range(a + 1):
            mean, cross = 0.0, 0.0
            for m in range(size):
                mean += weights[m] * d[a, m]
                cross += weights[m] * d[a, m] * d[c, m]
            moments[q, a], moments[a, c], moments[c, a] = mean, cross, cross
    for n in range(len(own)):
        j = own[n]
        factor, pull = terms.factor[j], 0.0
        if terms.kind[j] == NORMAL:
            at_mode = -factor * _at_mode(terms, j, mode)
            for a in range(q + 1):
                pull = at_mode * moments[q, a] if a < q else at_mode
                for c in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
                    pull -= factor * factor * terms.z[j, c] * moments[a, c]
                if a < q:
                    out.torque[j, a] = pull
            out.pull[j] = pull
            continue
        for m in range(size):
            slopes[n, m] *= weights[m]
            pull += slopes[n, m]
        out.pull[j] = pull * factor
        for a in range(q):
            cross = 0.0
            for m in range(size):
                cross += slopes[n, m] * d[a, m]
            out.torque[j, a] = cross * factor


@kernel
def _correct(
    terms: Terms, own: Ints, i: int, precision: Floats, root: Floats, bend: Floats, moments: Floats, out: Integrals
) -> None:
    """Remove most of the integration error by control variates, and turn moments of d into moments of b.

    With g the gradient of the log posterior, E[g] = 0 and E[g d'] = -I. The amounts by which the points miss these,
    times the inverse curvature, are what they miss of E[d] and E[d d'], exactly so if the posterior is normal.
    """
    q, z, mode = len(root), terms.z, out.modes[i]
    missed, change = np.zeros((q + 1, q)), np.empty((q + 1, q))
    for a in range(q):
        missed[a, a] = 1.0
        for c in range(q):
            missed[q, a] -= precision[a, c] * (mode[c] + moments[q, c])
            for k in range(q):
                missed[k, a] -= precision[a, c] * (mode[c] * moments[q, k] + moments[c, k])
    for j in own:
        for a in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
            missed[q, a] += z[j, a] * out.pull[j]
            for k in range(q):
                missed[k, a] += z[j, a] * out.torque[j, k]
    for k in range(q + 1):
        solve(root, missed[k], change[k])
    for a in range(q):
        for c in range(a + 1):
            change[a, c] = change[c, a] = (change[a, c] + change[c, a]) / 2
    for a in range(q):
        for c in range(q):
            shifted = mode[a] * (moments[q, c] + change[q, c]) + mode[c] * (moments[q, a] + change[q, a])
            out.squares[i, a, c] = moments[a, c] + change[a, c] + shifted + mode[a] * mode[c]
    for n in range(len(own)):
        j = own[n]
        at_mode = out.pull[j]
        for c in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
            stiffness = bend[n] * z[j, c]
            at_mode += stiffness * moments[q, c]
            out.pull[j] -= stiffness * change[q, c]
            for a in range(q):
                out.torque[j, a] -= stiffness * change[c, a]
        for a in range(q):
            out.torque[j, a] += at_mode * change[q, a] + out.pull[j] * mode[a]


@kernel
def _integrate(
    terms: Terms, precision: Floats, z: Floats, logs: Floats, subjects: Ints, variant: Ints, cold: bool, out: Integrals
) -> None:
    variants, q, size = z.shape
    longest = 0
    for i in subjects:
        longest = max(longest, terms.first[i + 1] - terms.first[i])
    root, square, linear, moments = np.zeros((q, q)), np.empty((q, q)), np.empty(q), np.empty((q + 1, q))
    d, total, bend, slopes = np.empty((q, size)), np.empty(size), np.empty(longest), np.empty((longest, size))
    for n, i in enumerate(subjects):
        own, mode, rule = terms.order[terms.first[i] : terms.first[i + 1]], out.modes[i], variant[i] % variants
        climb(terms, own, precision, cold, mode, root, bend)
        volume = 0.0
        for a in range(q):
            volume += math.log(root[a, a])
            for m in range(size):
                d[a, m] = 0.0
            for c in range(a, q):
                stretch = root[a, c]
                for m in range(size):
                    d[a, m] += stretch * z[rule, c, m]
        for m in range(size):
            total[m] = logs[rule, m]
        constant = _normal_part(terms, own, precision, mode, d, linear, square, total)
        _other_terms(terms, own, mode, d, slopes, total)
        out.log_likelihood[i] = constant + volume + _normalise(total)
        if len(out.weights):
            for a in range(q):
                for m in range(size):
                    out.points[n, a, m] = mode[a] + d[a, m]
                    out.weights[n, m] = total[m]
        else:
            _average(terms, own, mode, d, slopes, total, moments, out)
            _correct(terms, own, i, precision, root, bend, moments, out)


def _load() -> None:
    """Compile the kernels, or read them from the cache, so that no fit's time includes it."""
    none, empty = np.zeros(0, np.intp), np.zeros(0)
    blocks = np.zeros((0, 2), np.intp), empty, np.zeros((0, 0, 3))
    nobody = Terms(np.zeros(1, np.intp), none, none, none, empty, empty, np.zeros((0, 1)), *blocks)
    posterior_points(nobody, np.eye(1), (np.zeros((1, 1, 1)), np.zeros((1, 1))), none)


_load()
