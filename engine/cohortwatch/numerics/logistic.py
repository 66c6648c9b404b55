"""Logistic regression: plain, to find separation; and multinomial, with a weak prior that keeps it finite."""

import numpy as np
from scipy.special import expit, softmax

from cohortwatch.numerics.arrays import Floats, Ints, Mask

PRECISION = 0.01


def fit_logistic(predictors: Floats, cases: Floats | Mask, weight: Floats | float = 1) -> tuple[Floats, Floats | None]:
    """Newton's method for `predictors` (d, n) of full rank: the coefficients, and any direction in which they escape.

    Of each row's `weight`, `cases` had the event. Under separation each step moves someone's log-odds by about one for
    ever, while the likelihood stands still.
    """
    coefficients, step = np.zeros(len(predictors)), None
    for _ in range(25):
        chance = expit(coefficients @ predictors)
        try:
            root = root_of_inverse((predictors * (weight * chance * (1 - chance))) @ predictors.T)
        except np.linalg.LinAlgError:
            return coefficients, coefficients
        step = root @ (root.T @ (predictors @ (cases - weight * chance)))
        coefficients = coefficients + step
        if np.abs(step @ predictors).max() < 1e-6:
            return coefficients, None
    return coefficients, step


def fit_multinomial(x: Floats, group: Ints, groups: int, weight: Floats | None = None) -> Floats:
    """Coefficients (1 + p, groups), the intercept first; the first group has zeros. The prior is per SD of x."""
    if groups == 1:
        return np.zeros((1 + x.shape[1], 1))
    # Only imputation, per-study models and recalibration come here, so no other fit or page waits for this import.
    from sklearn.linear_model import LogisticRegression

    centre, scale = standardisation(x)
    # A row of zeros adds nothing to the score. One for each group keeps a column for a group that nobody is in.
    z = np.r_[np.c_[np.ones(len(x)), (x - centre) / scale], np.zeros((groups, 1 + x.shape[1]))]
    model = LogisticRegression(C=1 / PRECISION, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    model.fit(z, np.r_[group, :groups], None if weight is None else np.r_[weight, np.ones(groups)])
    beta = np.c_[np.zeros(z.shape[1]), model.coef_.T] if groups == 2 else (model.coef_ - model.coef_[0]).T
    slopes = beta[1:] / scale[:, None]
    return np.vstack([beta[0] - centre @ slopes, slopes])


def probabilities(x: Floats, coefficients: Floats) -> Floats:
    return softmax(coefficients[0] + x @ coefficients[1:], axis=1)


def standardisation(x: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation; 1 for a constant column."""
    centre, scale = x.mean(axis=0), x.std(axis=0)
    return centre, np.where(scale > 1e-10 * np.abs(centre), scale, 1.0)


def root_of_inverse(information: Floats) -> Floats:
    """S with SS′ the inverse of a positive definite matrix; LinAlgError for any other."""
    return np.linalg.inv(np.linalg.cholesky((information + information.T) / 2)).T
