"""Whether the times of people's visits can tell the variances of a mixed model apart."""

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.linear_algebra import independent, whitening


def variances_identified(z: Floats, person: Ints) -> bool:
    """Whether different (D, σ²) give someone a different V = Z D Z′ + σ² I. `z` is (values, q).

    V is linear in them, so they are identified just when the matrices that they multiply are linearly independent.
    Summed over people, the inner product of Z Eₖ Z′ and Z Eₗ Z′ is tr(Eₖ S Eₗ S), with S = Z′Z (Demidenko, Mixed
    Models, 2013, section 3.2).
    """
    axes, kept = whitening(z)
    if not kept.all():
        return False
    z, size = z @ axes, z.shape[1]
    squares = np.stack([np.bincount(person, a * b) for a in z.T for b in z.T], axis=1).reshape(-1, size, size)
    row, column = np.triu_indices(size)
    products = np.tensordot(squares, squares, (0, 0))
    gram = np.empty((len(row) + 1, len(row) + 1))
    first, second = np.ix_(range(len(row)), range(len(row)))
    a, b, c, d = row[first], column[first], row[second], column[second]
    gram[:-1, :-1] = 2 * (products[a, c, b, d] + products[a, d, b, c])
    gram[-1, :-1] = gram[:-1, -1] = 2 * squares.sum(axis=0)[row, column]
    gram[-1, -1] = len(z)
    return bool(independent(gram).all())
