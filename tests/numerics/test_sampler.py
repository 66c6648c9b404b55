import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from cohortwatch.errors import FitError
from cohortwatch.numerics.sampler import LARGEST_R_HAT, sample
from cohortwatch.numerics.sampler_checks import bulk_ess, r_hat

SHAPES = np.array([1.0, 3.0, 50.0])


def log_gammas(x):
    return (SHAPES * x - np.exp(x)).sum(), SHAPES - np.exp(x)


def assert_follows(draws, distribution, ess):
    shares = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    found = (draws[:, None] <= distribution.ppf(shares)).mean(axis=0)
    assert (np.abs(found - shares) < 5 * np.sqrt(shares * (1 - shares) / ess)).all()


@pytest.mark.parametrize("gradient_error", [1.0, 0.8])
def test_draws_follow_a_skewed_posterior_even_with_an_inexact_gradient(gradient_error):
    def target(x):
        value, gradient = log_gammas(x)
        return value, gradient * gradient_error

    posterior = sample(target, np.log(SHAPES), np.diag(SHAPES), seed=1, ess=2000)
    assert posterior.ess.min() >= 2000 and posterior.r_hat.max() <= LARGEST_R_HAT
    for draws, shape in zip(posterior.draws.T, SHAPES, strict=True):
        assert_follows(np.exp(draws), stats.gamma(shape), 2000)


def test_tuning_repairs_a_poor_mode_and_curvature():
    rng = np.random.default_rng(0)
    root = np.eye(20) + rng.normal(size=(20, 20)) / 8
    precision = root @ root.T
    posterior = sample(lambda x: (-x @ precision @ x / 2, -precision @ x), np.ones(20), np.eye(20), seed=1)
    assert posterior.evaluations < 5 * posterior.ess.min()
    assert_follows(posterior.draws[:, 0], stats.norm(0, np.sqrt(np.linalg.inv(precision)[0, 0])), 1000)


def test_a_seed_repeats():
    first, second = (sample(log_gammas, np.log(SHAPES), np.diag(SHAPES), seed=3, ess=100) for _ in range(2))
    np.testing.assert_array_equal(first.chains, second.chains)


def test_points_that_cannot_be_evaluated_are_never_drawn():
    posterior = sample(lambda x: (-x @ x / 2 if x[0] > -1 else np.nan, -x), np.zeros(1), np.eye(1), seed=1)
    assert_follows(posterior.draws[:, 0], stats.truncnorm(-1, np.inf), 1000)


@pytest.mark.slow
def test_chains_that_do_not_converge_are_no_result():
    with pytest.raises(FitError, match=r"did not converge.*'slope'"):
        sample(lambda x: (0.0, 0 * x), np.zeros(1), np.eye(1), 1, 100, ["slope"])


@pytest.mark.parametrize("memory", [-0.3, 0.0, 0.8])
def test_effective_sample_size_of_an_autoregression(memory):
    chains = lfilter([1], [1, -memory], np.random.default_rng(1).normal(size=(4, 10_000, 1)), axis=1)
    assert bulk_ess(np.exp(chains)) == pytest.approx(40_000 * (1 - memory) / (1 + memory), rel=0.1)


def test_r_hat_sees_a_shifted_a_wider_and_a_drifting_chain():
    chains = np.random.default_rng(1).normal(size=(4, 1000, 4))
    chains[0, :, 1] += 1
    chains[0, :, 2] *= 3
    chains[:, :, 3] += np.linspace(-1, 1, 1000)
    assert list(r_hat(chains) > LARGEST_R_HAT) == [False, True, True, True]
