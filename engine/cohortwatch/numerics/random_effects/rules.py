"""Integration rules: over a standard normal vector, and over intervals of time."""

from functools import lru_cache

import numpy as np
from scipy.special import logsumexp, ndtri

from cohortwatch.numerics.arrays import Floats, Ints

Rule = tuple[Floats, Floats]

_FEWEST_SHIFTS, _MOST_VALUES = 256, 2**20
_MOST_GENERATORS = 128
# Few points cannot cover wide tails in many directions at once: this many are needed for each unit of widening.
_POINTS_TO_WIDEN = 64
# Larger rules go to the hardest posteriors, so each doubling beyond this size stretches their tails further.
_POINTS_TO_STRETCH, _STRETCH = 128, 0.16


@lru_cache(maxsize=32)
def normal_rule(widths: tuple[float, ...], size: int, variants: int = 1) -> Rule:
    """Points z (variants, d, size) and logs w (variants, size), or fewer variants of a large rule, such that
    Σ exp(w) f(z) ≈ (2π)^(-d/2) ∫ f.

    Each variant is a shifted lattice with its mirror image, spread `widths` (d,) times wider than the standard normal
    to reach heavy tails. It is whitened under its weights, so it is exact for the normal density times any cubic; of
    many shifts, those that need least whitening are kept. The last dimensions are covered best. `size` is a power of 2.
    """
    extra = np.array(widths)[:, None] - 1
    width = 1 + extra * min(1, size / max(_POINTS_TO_WIDEN * extra.sum(), 1))
    stretch = max(_STRETCH * np.log2(size / _POINTS_TO_STRETCH) / max(len(widths) / 4, 1) ** 0.5, 1e-6)
    count = min(max(4 * variants, min(_FEWEST_SHIFTS, _FEWEST_SHIFTS**2 // size)), _MOST_VALUES // size)
    shifts = np.random.default_rng(size).random((count, len(widths), 1))
    normal = ndtri((_lattice(size // 2, (0.04 + 0.2 * extra[::-1, 0]))[::-1] + shifts) % 1)
    z = width * np.sinh(stretch * normal) / stretch
    ratio = ((normal**2 - z**2) / 2 + np.log(np.cosh(stretch * normal))).sum(axis=1)
    ratio -= logsumexp(ratio, axis=1, keepdims=True)
    weights = np.exp(ratio)
    squares = (z * weights[:, None]) @ z.transpose(0, 2, 1)
    best = ((squares - np.eye(len(widths))) ** 2).sum(axis=(1, 2)).argsort()[:variants]
    z = np.linalg.inv(np.linalg.cholesky(squares[best, ::-1, ::-1]))[:, ::-1, ::-1] @ z[best]
    logs = ratio[best] - np.log(2) + 0.5 * (z**2).sum(axis=1)
    return np.concatenate([z, -z], axis=2), np.tile(logs, 2)


def _lattice(size: int, importance: Floats) -> Floats:
    """(d, size) points of a rank-1 lattice, each generator chosen in turn for the least worst-case error."""
    odd = np.arange(1, size // 2 + 2, 2)
    candidates = np.random.default_rng(size).permutation(odd)[:_MOST_GENERATORS]
    points = np.sort(candidates)[:, None] * np.arange(size) % size / size
    bernoulli = 2 * np.pi**2 * (points**2 - points + 1 / 6)
    product, chosen = np.ones(size), []
    for weight in importance:
        # Rounding makes ties fall the same way on every machine.
        chosen.append((bernoulli @ product).round(8).argmin())
        product *= 1 + weight * bernoulli[chosen[-1]]
    return points[chosen]


@lru_cache
def legendre(order: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def panel_nodes(start: Floats, stop: Floats, breaks: Floats, order: int) -> tuple[Ints, Floats, Floats]:
    """The interval, time and weight of each node on the intervals (start, stop], cut into panels at `breaks`.

    Those are in order, and either (k,) for all or (intervals, k).
    """
    infinity = np.full((*breaks.shape[:-1], 1), np.inf)
    edges = np.clip(np.concatenate([-infinity, breaks, infinity], axis=-1), start[:, None], stop[:, None])
    widths = np.diff(edges)
    interval, panel = np.nonzero(widths > 0)
    nodes, weights = legendre(order)
    left, width = edges[interval, panel, None], widths[interval, panel, None]
    return interval.repeat(order), (left + width * nodes).ravel(), (width * weights).ravel()
