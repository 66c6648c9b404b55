"""Multinomial logistic regression with a weak normal prior, which keeps it finite under separation."""

import numpy as np
from scipy.special import log_softmax, softmax

from engine.numerics.arrays import Floats, Ints

PRECISION = 0.01


def fit_multinomial(x: Floats, group: Ints, groups: int, weight: Floats | None = None) -> Floats:
    """Coefficients (1 + p, groups), the intercept first; the first group has zeros. The prior is per SD of x."""
    centre, scale = standardisation(x)
    z, wanted = np.c_[np.ones(len(x)), (x - centre) / scale], np.eye(groups)[group]
    weight = np.ones(len(x)) if weight is None else weight

    def loss(beta: Floats) -> float:
        return PRECISION * (beta**2).sum() / 2 - weight @ (wanted * log_softmax(z @ beta, axis=1)).sum(axis=1)

    beta, others = np.zeros((z.shape[1], groups)), range(1, groups)
    for _ in range(100 if groups > 1 else 0):
        p = softmax(z @ beta, axis=1)
        score = ((z.T * weight) @ (wanted - p) - PRECISION * beta)[:, 1:].T.ravel()
        blocks = [[(z.T * (weight * p[:, a] * ((a == b) - p[:, b]))) @ z for b in others] for a in others]
        step = np.linalg.solve(np.block(blocks) + PRECISION * np.eye(len(score)), score)
        move, before = np.c_[np.zeros(len(beta)), step.reshape(groups - 1, -1).T], loss(beta)
        while step @ score > 1e-6 and loss(beta + move) > before:
            move /= 2
        beta = beta + move
        if step @ score < 1e-10:
            break
    slopes = beta[1:] / scale[:, None]
    return np.vstack([beta[0] - centre @ slopes, slopes])


def probabilities(x: Floats, coefficients: Floats) -> Floats:
    return softmax(coefficients[0] + x @ coefficients[1:], axis=1)


def standardisation(x: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation; 1 for a constant column."""
    centre, scale = x.mean(axis=0), x.std(axis=0)
    return centre, np.where(scale > 1e-10 * np.abs(centre), scale, 1.0)
