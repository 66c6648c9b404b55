"""Multiple imputation by chained equations, with predictive mean matching (van Buuren, 2018)."""

import numpy as np
from scipy.spatial import KDTree

from cohortwatch.numerics.arrays import Floats, Ints, Mask

DONORS = 5
SWEEPS = 5
_RIDGE = 1e-3
_JITTER = 1e-6


def choose_donors(blocks: list[Floats], missing: Mask, complete: Floats, rng: np.random.Generator) -> Ints:
    """(n, variables) the row whose value each takes in one imputation: his own where he has one.

    blocks: each variable's columns (n, k), of order one. missing: (n, variables). complete: (n, p) further predictors.
    A variable is regressed on all else in a bootstrap sample of those who have it, which makes the imputation proper,
    and a blank takes the value of one of the DONORS whose prediction is nearest. It assumes missing at random.
    """
    donor = np.tile(np.arange(len(missing))[:, None], len(blocks))
    incomplete = np.flatnonzero(missing.any(axis=0))
    for v in incomplete:
        donor[missing[:, v], v] = rng.choice(np.flatnonzero(~missing[:, v]), missing[:, v].sum())
    x = np.hstack([*(block[donor[:, v]] for v, block in enumerate(blocks)), np.ones((len(missing), 1)), complete])
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    for _ in range(SWEEPS if len(incomplete) > 1 else 1):
        for v in incomplete:
            own = np.isin(np.arange(x.shape[1]), np.arange(edges[v], edges[v + 1]))
            seen, blank = np.flatnonzero(~missing[:, v]), np.flatnonzero(missing[:, v])
            sample = rng.choice(seen, len(seen))
            sampled = x[sample]
            products = sampled.T @ sampled
            gram = products[np.ix_(~own, ~own)] + _RIDGE * np.eye((~own).sum())
            coefficients = np.zeros((len(own), own.sum()))
            coefficients[~own] = np.linalg.solve(gram, products[np.ix_(~own, own)])
            donor[blank, v] = sample[_matches(sampled @ coefficients, x[blank] @ coefficients, rng)]
            x[blank, edges[v] : edges[v + 1]] = blocks[v][donor[blank, v]]
    return donor


def _matches(offered: Floats, wanted: Floats, rng: np.random.Generator) -> Ints:
    """For each row of `wanted`, one of the nearest rows of `offered`. Jitter shares out equal predictions."""
    offered, wanted = (points + _JITTER * rng.random(points.shape) for points in (offered, wanted))
    count = min(DONORS, len(offered))
    pick = rng.integers(count, size=len(wanted))
    if offered.shape[1] == 1:
        # On a line, the nearest are the neighbours in order.
        order = offered[:, 0].argsort()
        first = np.searchsorted(offered[order, 0], wanted[:, 0]) - (count + rng.integers(2, size=len(wanted))) // 2
        return order[first.clip(0, len(order) - count) + pick]
    return KDTree(offered).query(wanted, list(range(1, count + 1)))[1][np.arange(len(wanted)), pick]
