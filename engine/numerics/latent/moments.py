"""Posterior expectations from weighted points b = centre + d; r is the derivative of a term by its offset."""

import numpy as np

from engine.numerics.arrays import Floats, Ints
from engine.numerics.latent.density import argument
from engine.numerics.latent.mode import kernel, solve
from engine.numerics.latent.terms import NORMAL, Terms


@kernel
def weighted_moments(d: Floats, weights: Floats, moments: Floats) -> None:
    """Fill the rows of `moments` with E[d d'] and then E[d]."""
    q, size = d.shape
    for a in range(q):
        for c in range(a + 1):
            mean, cross = 0.0, 0.0
            for m in range(size):
                mean += weights[m] * d[a, m]
                cross += weights[m] * d[a, m] * d[c, m]
            moments[q, a], moments[a, c], moments[c, a] = mean, cross, cross


@kernel
def average_slopes(
    terms: Terms,
    own: Ints,
    centre: Floats,
    d: Floats,
    slopes: Floats,
    weights: Floats,
    moments: Floats,
    pulls: Floats,
    torques: Floats,
) -> None:
    """Each term's E[r] and E[r d]."""
    q, size = d.shape
    for n in range(len(own)):
        j = own[n]
        factor, pull = terms.factor[j], 0.0
        if terms.kind[j] == NORMAL:
            at_centre = -factor * argument(terms, j, centre)
            for a in range(q + 1):
                pull = at_centre * moments[q, a] if a < q else at_centre
                for c in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
                    pull -= factor * factor * terms.z[j, c] * moments[a, c]
                if a < q:
                    torques[j, a] = pull
            pulls[j] = pull
            continue
        for m in range(size):
            slopes[n, m] *= weights[m]
            pull += slopes[n, m]
        pulls[j] = pull * factor
        for a in range(q):
            cross = 0.0
            for m in range(size):
                cross += slopes[n, m] * d[a, m]
            torques[j, a] = cross * factor


@kernel
def correct(
    terms: Terms,
    own: Ints,
    centre: Floats,
    precision: Floats,
    root: Floats,
    bend: Floats,
    moments: Floats,
    pulls: Floats,
    torques: Floats,
    squares: Floats,
) -> None:
    """Remove most of the integration error by control variates, and turn moments of d into moments of b.

    With g the gradient of the log posterior, E[g] = 0 and E[g d'] = -I. The amounts by which the points miss these,
    times the inverse curvature, are what they miss of E[d] and E[d d'], exactly so if the posterior is normal.
    """
    q, z = len(root), terms.z
    missed, change = np.zeros((q + 1, q)), np.empty((q + 1, q))
    for a in range(q):
        missed[a, a] = 1.0
        for c in range(q):
            missed[q, a] -= precision[a, c] * (centre[c] + moments[q, c])
            for k in range(q):
                missed[k, a] -= precision[a, c] * (centre[c] * moments[q, k] + moments[c, k])
    for j in own:
        for a in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
            missed[q, a] += z[j, a] * pulls[j]
            for k in range(q):
                missed[k, a] += z[j, a] * torques[j, k]
    for k in range(q + 1):
        solve(root, missed[k], change[k])
    for a in range(q):
        for c in range(a + 1):
            change[a, c] = change[c, a] = (change[a, c] + change[c, a]) / 2
    for a in range(q):
        for c in range(q):
            shifted = centre[a] * (moments[q, c] + change[q, c]) + centre[c] * (moments[q, a] + change[q, a])
            squares[a, c] = moments[a, c] + change[a, c] + shifted + centre[a] * centre[c]
    for n in range(len(own)):
        j = own[n]
        at_centre = pulls[j]
        for c in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
            stiffness = bend[n] * z[j, c]
            at_centre += stiffness * moments[q, c]
            pulls[j] -= stiffness * change[q, c]
            for a in range(q):
                torques[j, a] -= stiffness * change[c, a]
        for a in range(q):
            torques[j, a] += at_centre * change[q, a] + pulls[j] * centre[a]
