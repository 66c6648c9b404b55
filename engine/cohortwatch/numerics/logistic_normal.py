"""The mean of a logistic function of a normal variable.

A logistic variable is 2KZ, with K from Kolmogorov's distribution and Z standard normal. So

    E expit(N(mean, variance)) = E Φ(mean / √(variance + 4K²)),

a smooth integral over log K that the trapezoid rule settles with a dozen nodes. Its error does not grow with the
variance, whereas Gauss-Hermite's does.
"""

import numpy as np
from scipy.special import ndtr
from scipy.stats import kstwobign

from cohortwatch.numerics.arrays import Floats

_NODES = np.geomspace(0.29, 3.2, 12)
_DENSITY = kstwobign.pdf(_NODES) * _NODES
VARIANCES, WEIGHTS = 4 * _NODES**2, _DENSITY / _DENSITY.sum()


def mean_expit(mean: Floats, variance: Floats) -> Floats:
    return ndtr(mean[..., None] / np.sqrt(variance[..., None] + VARIANCES)) @ WEIGHTS


def log_mean_expit(mean: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
    """The logarithm of `mean_expit`, and its derivatives by the mean and by the variance."""
    precision = 1 / (variance[..., None] + VARIANCES)
    root = np.sqrt(precision)
    z = mean[..., None] * root
    chance = ndtr(z) @ WEIGHTS
    density = np.exp(-z * z / 2) * root
    scale = 1 / (np.sqrt(2 * np.pi) * chance)
    return np.log(chance), density @ WEIGHTS * scale, (density * precision) @ WEIGHTS * scale * mean / -2
