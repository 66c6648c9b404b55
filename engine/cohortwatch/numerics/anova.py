"""The randomised-block analysis of variance."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cohortwatch.numerics.arrays import Floats


class BlockAnova(NamedTuple):
    """F and both p-values are NaN where there is no residual variation.

    corrected_p_value: with Greenhouse and Geisser's degrees of freedom (Psychometrika 1959), which allow some
    treatments to agree more than others.
    """

    f: float
    residual_variance: float
    p_value: float
    corrected_p_value: float


def block_anova(y: Floats) -> BlockAnova:
    """The test of equal treatments in y = block + treatment + error, for y (blocks, treatments), two or more each."""
    blocks, treatments = y.shape
    within_blocks = y - y.mean(axis=1, keepdims=True)
    effects = within_blocks.mean(axis=0)
    products = (within_blocks - effects).T @ (within_blocks - effects)
    squares = float(np.trace(products))
    variance = squares / ((blocks - 1) * (treatments - 1))
    if squares <= 1e-20 * (y**2).sum():
        return BlockAnova(np.nan, variance, np.nan, np.nan)
    f = float(blocks * (blocks - 1) * (effects @ effects) / squares)
    freedom = np.array([treatments - 1, squares**2 / (products**2).sum()])
    return BlockAnova(f, variance, *fdtrc(freedom, freedom * (blocks - 1), f).tolist())
