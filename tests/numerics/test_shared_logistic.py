import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from cohortwatch.numerics.logistic import fit_logistic
from cohortwatch.numerics.mixed.visits import MarkerValues, side_by_side
from cohortwatch.numerics.shared_logistic.estimating import MEstimator
from cohortwatch.numerics.shared_logistic.likelihood import SharedLogistic
from cohortwatch.numerics.shared_logistic.parameters import ParameterLayout
from cohortwatch.numerics.shared_logistic.priors import HalfT, Normal, Priors, conjugate

PEOPLE = 6
EVENT = np.arange(PEOPLE) % 2 == 0


@pytest.fixture(scope="module")
def model():
    """Two markers at partly different times, with three random effects. The last person has no value."""
    rng, series = np.random.default_rng(1), []
    for random_terms in (2, 1):
        subject, time = np.sort(rng.integers(PEOPLE - 1, size=12)), rng.integers(4, size=12).astype(float)
        x = np.column_stack([np.ones(12), time])
        series.append(MarkerValues(subject, time, rng.normal(size=12), x, x[:, :random_terms]))
    w, basis = np.column_stack([np.ones(PEOPLE), rng.normal(size=PEOPLE)]), [[1, -0.3, 0], [0, 0.5, 0], [0, 0, 1]]
    return SharedLogistic(side_by_side(series, PEOPLE), w, np.array(basis))


@pytest.fixture(scope="module")
def theta(model):
    return np.random.default_rng(2).normal(size=model.layout.size) * 0.4


def standard_normal(size):
    return Normal(np.eye(size), np.zeros(size), np.ones(size))


def test_likelihood_and_risk_against_integration_over_all_random_effects(model, theta):
    layout, visits = model.layout, model.visits
    nodes, weights = np.polynomial.hermite_e.hermegauss(50)
    factor = layout.factor(theta)
    effects = np.stack(np.meshgrid(nodes, nodes, nodes), axis=-1).reshape(-1, 3) @ factor.T
    weight = np.einsum("i,j,k->ijk", *[weights / weights.sum()] * 3).ravel()
    residuals, sigma = visits.y - visits.fixed_part(theta[layout.beta]), np.exp(theta[layout.log_sigma])
    found, risks = model.joint(theta[None], EVENT)[0][0], model.risks(theta[None], plug_in=False)[0]
    for person in range(PEOPLE):
        density = weight.copy()
        for visit, marker in np.argwhere(visits.seen & (visits.subject == person)[:, None]):
            own = effects @ (visits.z[visit] * (visits.z_marker == marker))
            density *= stats.norm.pdf(residuals[visit, marker], own, sigma[marker])
        per_sd = effects / np.linalg.norm(factor, axis=1)
        chance = expit(model.w[person] @ theta[layout.gamma] + per_sd @ theta[layout.alpha])
        assert found[person] == pytest.approx(np.log(density @ (chance if EVENT[person] else 1 - chance)), abs=1e-3)
        assert risks[person] == pytest.approx(np.average(chance, weights=density), abs=1e-4)


@pytest.mark.parametrize("spread", [conjugate, HalfT(np.array([1.0, 2, 3]), np.array([0.5, 2]))])
def test_the_gradient_against_differences(model, theta, spread):
    priors = Priors(model.layout, standard_normal(4), spread, standard_normal(5).with_coefficient(1, 2.0, 0.5))
    objective, steps = MEstimator(lambda batch: model.joint(batch, EVENT), priors.joint), 1e-6 * np.eye(len(theta))
    differences = (objective(theta + steps)[0] - objective(theta - steps)[0]) / 2e-6
    np.testing.assert_allclose(objective(theta[None])[1][0], differences, atol=1e-6)


def test_the_weak_prior_has_half_t_deviations_and_uniform_correlations():
    layout = ParameterLayout(1, np.eye(2), 1, 0)
    priors = Priors(layout, standard_normal(1), HalfT(np.array([1.0, 3.0]), np.array([2.0])), standard_normal(2))
    rng, count = np.random.default_rng(1), 100
    sd = np.abs(rng.standard_t(3, (count, 3))) * [1, 3, 2]
    correlation = rng.uniform(-1, 1, count)
    rest = np.sqrt(1 - correlation**2)
    theta = np.column_stack(
        [np.zeros(count), np.log(sd[:, 0]), sd[:, 1] * correlation, np.log(sd[:, 1] * rest), np.log(sd[:, 2])]
    )
    jacobian = np.log(sd[:, 0] * sd[:, 2] * rest**2)
    gap = priors.markers(theta)[0] - stats.t.logpdf(sd / [1, 3, 2], 3).sum(axis=1) - jacobian
    assert np.ptp(gap) < 1e-6


def test_the_conjugate_prior_against_scipy(theta, model):
    factors = model.layout.factor(np.array([theta, theta / 2]))
    sigma = np.array([[0.3], [2.0]])
    exact = [stats.invwishart.logpdf(one @ one.T, 4, np.eye(3)) for one in factors]
    exact += stats.gamma.logpdf(sigma[:, 0] ** -2, 0.01, scale=100) - 2 * np.log(sigma[:, 0])
    assert np.diff(conjugate(factors, sigma)[0]) == pytest.approx(np.diff(exact))


def test_logistic_regression_on_a_two_by_two_table_and_under_separation():
    predictors = np.array([np.ones(8), [0, 0, 0, 0, 1, 1, 1, 1]])
    coefficients, escape = fit_logistic(predictors, np.array([1, 0, 0, 0, 1, 1, 1, 0], dtype=bool))
    assert escape is None and coefficients == pytest.approx([np.log(1 / 3), np.log(9)])
    assert fit_logistic(predictors, np.array([1, 0, 0, 0, 1, 1, 1, 1], dtype=bool))[1] == pytest.approx(
        [0, 1], abs=1e-3
    )
