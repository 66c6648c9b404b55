import numpy as np
import pytest
from scipy.special import expit

from cohortwatch.numerics.logistic_normal import log_mean_expit, mean_expit

MEANS = np.linspace(-15, 15, 31)


@pytest.mark.parametrize("sd", [0.0, 0.5, 3.0, 30.0])
def test_against_a_fine_grid(sd):
    z = np.linspace(-10, 10, 20_001)
    exact = np.average(expit(MEANS[:, None] + sd * z), axis=1, weights=np.exp(-z * z / 2))
    np.testing.assert_allclose(mean_expit(MEANS, np.full(31, sd**2)), exact, atol=1e-8, rtol=0)


def test_derivatives_against_differences():
    variance, step = np.full(31, 2.0), 1e-5
    _, by_mean, by_variance = log_mean_expit(MEANS, variance)
    for found, (dm, dv) in ((by_mean, (step, 0)), (by_variance, (0, step))):
        change = np.log(mean_expit(MEANS + dm, variance + dv) / mean_expit(MEANS - dm, variance - dv))
        np.testing.assert_allclose(found, change / (2 * step), atol=1e-8)
