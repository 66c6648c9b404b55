"""Integration rules: over a standard normal vector, and over intervals of time."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from engine.numerics.arrays import Floats, Ints

_BITS = 30
# Posteriors under binary markers and t errors have heavier tails than their curvature implies.
_WIDENING = 0.6


@lru_cache(maxsize=16)
def normal_rules(dimensions: int, size: int, variants: int = 1) -> tuple[Floats, Floats]:
    """Points z (variants, dimensions, size) and logs w (variants, size): Σ exp(w) f(z) ≈ (2π)^(-d/2) ∫ f.

    Each variant is a shifted Sobol set, spread wider than the standard normal, with its mirror image. It is whitened
    under its weights, so it is exact for a normal density times any cubic. `size` is a power of two.
    """
    rng = np.random.default_rng([dimensions, size])
    digits = (qmc.Sobol(dimensions, bits=_BITS, rng=rng).random(size // 2).T * 2**_BITS).astype(np.int64)
    shifted = digits ^ rng.integers(2**_BITS, size=(variants, dimensions, 1))
    width = 1 + _WIDENING / np.sqrt(dimensions)
    half = ndtri((shifted + 0.5) / 2**_BITS) * width
    z = np.concatenate([half, -half], axis=2)
    weights = np.exp(-0.5 * (1 - width**-2) * (z**2).sum(axis=1))
    weights /= weights.sum(axis=1, keepdims=True)
    z = np.linalg.solve(np.linalg.cholesky((z * weights[:, None]) @ z.transpose(0, 2, 1)), z)
    return np.ascontiguousarray(z), np.log(weights) + 0.5 * (z**2).sum(axis=1)


@lru_cache
def legendre(order: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def panel_nodes(start: Floats, stop: Floats, breaks: Floats, order: int) -> tuple[Ints, Floats, Floats]:
    """The interval, time and weight of each node on the intervals (start, stop], cut into panels at `breaks`."""
    edges = np.clip(np.r_[-np.inf, breaks, np.inf], start[:, None], stop[:, None])
    widths = np.diff(edges)
    interval, panel = np.nonzero(widths > 0)
    nodes, weights = legendre(order)
    left, width = edges[interval, panel, None], widths[interval, panel, None]
    return interval.repeat(order), (left + width * nodes).ravel(), (width * weights).ravel()
