"""Many one-marker mixed models at once: y = a + b t + u + v t + e, with u, v and e independent and normal.

Each is fitted by maximum likelihood from six sums a person, so hundreds take as long as one general mixed model.
"""

from dataclasses import dataclass

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints

_START = (-1.0, -1.0)
_STEPS = (3, 3, 2, 1, 1, 0.5, 0.25, 0.125)
_MOVES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


@dataclass(frozen=True)
class RandomLines:
    """A row for each model. line: a and b. ratios: var(e) / var(u) and var(e) / var(v). noise: var(e)."""

    line: Floats
    ratios: Floats
    noise: Floats
    log_likelihood: Floats


def fit_random_lines(model: Ints, person: Ints, time: Floats, y: Floats, models: int) -> RandomLines:
    """Value i belongs to `model[i]` and `person[i]`. Times and values should be of order one.

    The line and var(e) are profiled out, and the two ratios found by a compass search on the log scale.
    """
    pair, index = np.unique(model * (person.max(initial=0) + 1) + person, return_inverse=True)
    owner = pair // (person.max(initial=0) + 1)
    sums: Floats = np.array(
        [np.bincount(index, term, len(pair)) for term in (None, time, time**2, y, time * y, y**2)], float
    )
    log_ratios = np.tile(_START, (models, 1))
    for step in _STEPS:
        trials = log_ratios + step * _MOVES[:, None]
        best = np.argmax([_profile(sums, owner, np.exp(trial)).log_likelihood for trial in trials], axis=0)
        log_ratios = trials[best, np.arange(models)]
    return _profile(sums, owner, np.exp(log_ratios))


def _profile(sums: Floats, owner: Ints, ratios: Floats) -> RandomLines:
    """With M = Z'Z + Λ and Λ = diag(ratios): Z'V⁻¹Z = Λ - Λ M⁻¹ Λ, Z'V⁻¹y = Λ M⁻¹ Z'y and |V| = |M| / |Λ|."""
    count, t, tt, y, ty, yy = sums
    first, second = ratios[owner].T
    determinant = (count + first) * (tt + second) - t**2
    level = ((tt + second) * y - t * ty) / determinant
    slope = ((count + first) * ty - t * y) / determinant
    terms = (
        first - first**2 * (tt + second) / determinant,
        first * second * t / determinant,
        second - second**2 * (count + first) / determinant,
        first * level,
        second * slope,
        yy - level * y - slope * ty,
        np.log(determinant / (first * second)),
        count,
    )
    aa, ab, bb, ay, by, squares, log_determinant, values = np.array(
        [np.bincount(owner, one, len(ratios)) for one in terms], float
    )
    # The small ridge leaves a level line for a marker that was only ever measured at one time.
    aa, bb = aa + 1e-9, bb + 1e-6
    line = np.array([bb * ay - ab * by, aa * by - ab * ay]) / (aa * bb - ab**2)
    noise = np.maximum((squares - line[0] * ay - line[1] * by) / np.maximum(values, 1), 1e-12)
    return RandomLines(line.T, ratios, noise, -(values * (np.log(2 * np.pi * noise) + 1) + log_determinant) / 2)
