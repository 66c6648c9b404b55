"""Posterior expectations from weighted points b = centre + d; r is the derivative of a term by its offset."""

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.random_effects.density import argument
from cohortwatch.numerics.random_effects.mode import kernel, solve
from cohortwatch.numerics.random_effects.terms import COUNT_SCORE, NORMAL, Terms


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
    scores_of_terms: Floats,
    score_moments: Floats,
) -> None:
    """Each term's E[r] and E[r d]."""
    q, size = d.shape
    for n in range(len(own)):
        j = own[n]
        factor, term_score = terms.factor[j], 0.0
        if terms.kind[j] == NORMAL:
            at_centre = -factor * argument(terms, j, centre)
            for a in range(q + 1):
                term_score = at_centre * moments[q, a] if a < q else at_centre
                for c in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
                    term_score -= factor * factor * terms.z[j, c] * moments[a, c]
                if a < q:
                    score_moments[j, a] = term_score
            scores_of_terms[j] = term_score
            continue
        for m in range(size):
            slopes[n, m] *= weights[m]
            term_score += slopes[n, m]
        scores_of_terms[j] = term_score * factor
        for a in range(q):
            cross = 0.0
            for m in range(size):
                cross += slopes[n, m] * d[a, m]
            score_moments[j, a] = cross * factor


@kernel
def apply_control_variates(
    terms: Terms,
    own: Ints,
    centre: Floats,
    precision: Floats,
    root: Floats,
    term_curvature: Floats,
    moments: Floats,
    scores_of_terms: Floats,
    score_moments: Floats,
    squares: Floats,
) -> None:
    """Remove most of the integration error by control variates, and turn moments of d into moments of b.

    With g the gradient of the log posterior, E[g] = 0 and E[g d'] = -I. The amounts by which the points miss these,
    times the inverse curvature, are what they miss of E[d] and E[d d'], exactly so if the posterior is normal.
    """
    q, z = len(root), terms.z
    residual, change = np.zeros((q + 1, q)), np.empty((q + 1, q))
    for a in range(q):
        residual[a, a] = 1.0
        for c in range(q):
            residual[q, a] -= precision[a, c] * (centre[c] + moments[q, c])
            for k in range(q):
                residual[k, a] -= precision[a, c] * (centre[c] * moments[q, k] + moments[c, k])
    for j in own:
        if terms.kind[j] == COUNT_SCORE:
            continue
        for a in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
            residual[q, a] += z[j, a] * scores_of_terms[j]
            for k in range(q):
                residual[k, a] += z[j, a] * score_moments[j, k]
    for k in range(q + 1):
        solve(root, residual[k], change[k])
    for a in range(q):
        for c in range(a + 1):
            change[a, c] = change[c, a] = (change[a, c] + change[c, a]) / 2
    for a in range(q):
        for c in range(q):
            shifted = centre[a] * (moments[q, c] + change[q, c]) + centre[c] * (moments[q, a] + change[q, a])
            squares[a, c] = moments[a, c] + change[a, c] + shifted + centre[a] * centre[c]
    for n in range(len(own)):
        j = own[n]
        at_centre = scores_of_terms[j]
        for c in range(terms.columns[terms.block[j], 0], terms.columns[terms.block[j], 1]):
            curvature = term_curvature[n] * z[j, c]
            at_centre += curvature * moments[q, c]
            scores_of_terms[j] -= curvature * change[q, c]
            for a in range(q):
                score_moments[j, a] -= curvature * change[c, a]
        for a in range(q):
            score_moments[j, a] += at_centre * change[q, a] + scores_of_terms[j] * centre[a]
