"""The landmark model's arithmetic, against plain sums and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import approx_fprime

from cohortwatch.numerics.landmark.hazard import HazardPrior, HazardTerms, fit_hazard
from cohortwatch.numerics.landmark.incidence import IncidenceGrid
from cohortwatch.numerics.landmark.outcomes import DatedOutcomes, IntervalOutcomes, OnsetWeights
from cohortwatch.numerics.landmark.summaries import SUMMARIES, summarise
from cohortwatch.numerics.random_lines import fit_random_lines

EDGES = np.array([[0, 1, 2.5, np.inf]])
RATE = np.array([[0.2, 0.5, 0.1]])


def survival(time, rate=RATE):
    return np.exp(-np.clip(np.minimum(np.asarray(time)[..., None], EDGES[0, 1:]) - EDGES[0, :-1], 0, None) @ rate[0])


def test_random_lines_have_the_likelihood_of_their_normal_model_and_find_its_variances():
    rng = np.random.default_rng(0)
    person, time = np.arange(400).repeat(5), rng.random(2000)
    y = 1 + rng.normal(0, 1, 400)[person] + (0.5 + rng.normal(0, 2, 400)[person]) * time + rng.normal(0, 0.5, 2000)
    fit = fit_random_lines(0 * person, person, time, y, 1)
    variances, z = fit.noise[0] / fit.ratios[0], np.c_[np.ones(2000), time].reshape(400, 5, 2)
    direct = sum(
        stats.multivariate_normal(own @ fit.line[0], own * variances @ own.T + fit.noise[0] * np.eye(5)).logpdf(values)
        for own, values in zip(z, y.reshape(400, 5), strict=True)
    )
    assert fit.log_likelihood[0] == pytest.approx(direct)
    assert np.sqrt([*variances, fit.noise[0]]) == pytest.approx([1, 2, 0.5], rel=0.12)


def summaries(time, y, as_of):
    one, line, ratios = np.zeros(1, np.intp), np.array([[0.1, 0.3]]), np.array([[0.4, 0.2]])
    return summarise(np.array([0, len(y)]), np.zeros(len(y), np.intp), time, y, one, np.array([as_of]), line, ratios)[
        0, 0
    ]


def test_summaries_use_only_the_past_and_the_fitted_ones_are_the_mixed_models():
    time, y = np.array([0, 0.2, 0.3, 0.6]), np.array([1, 0.5, 2, 99])
    found = dict(zip(SUMMARIES, summaries(time, y, 0.5), strict=True))
    z = np.c_[np.ones(3), time[:3]]
    level, slope = np.array([0.1, 0.3]) + np.linalg.solve(z.T @ z + np.diag([0.4, 0.2]), z.T @ (y[:3] - z @ [0.1, 0.3]))
    assert (found["last"], found["mean"]) == pytest.approx((2, 3.5 / 3))
    assert (found["fitted value"], found["fitted slope"]) == pytest.approx((level + 0.5 * slope, slope))


def test_no_summary_falls_as_the_latest_value_or_all_values_rise():
    rng = np.random.default_rng(1)
    for count in rng.integers(1, 9, 200):
        time, y = np.sort(rng.uniform(-0.05, 1, count)), rng.normal(size=count)
        before = summaries(time, y, 1.2)
        assert (summaries(time, y + np.eye(count)[-1], 1.2) >= before - 1e-12).all()
        assert (summaries(time, y + 1, 1.2) >= before - 1e-12).all()


def test_the_log_hazard_rises_a_quarter_as_fast_past_the_knee():
    eta = np.array([-20, -19, -4, 16, 17.0])
    terms = HazardTerms(np.empty((5, 1, 0)), np.empty((5, 1, 0)), eta[:, None], np.empty((5, 0, 1)), has_knee=True)
    assert np.log(terms.rates(np.array([-4, 1.0])))[:, 0] == pytest.approx([-20, -19, -4 - np.log(8) / 4, 1, 1.25])


@pytest.mark.parametrize("has_knee", [False, True])
def test_the_hazards_derivatives_are_those_of_its_log_rates(has_knee):
    rng = np.random.default_rng(3)
    arrays = (rng.normal(size=(30, *shape)) for shape in ((4, 2), (4, 3), (2,), (2, 2)))
    terms = HazardTerms(*arrays, has_knee, offset=rng.normal(size=(30, 4)))
    at, score, curvature = rng.normal(0, 0.3, 11 + has_knee), rng.normal(size=(30, 4)), rng.random((30, 4))
    jacobian = approx_fprime(at, lambda x: np.log(terms.rates(x)).ravel()).reshape(30, 4, -1)
    scores, information = terms.derivatives(at, score, curvature)
    assert scores == pytest.approx(np.einsum("rp,rpa->ra", score, jacobian), abs=1e-5)
    assert information == pytest.approx(np.einsum("rp,rpa,rpb->ab", curvature, jacobian, jacobian), abs=1e-4)


def test_the_likelihood_of_biopsies_that_miss_and_its_gradient():
    known = OnsetWeights(np.array([[0.5]]), np.array([[0.25, 1]]))
    eventual = OnsetWeights(np.array([[0.5, 2, 3]]), np.array([[0.25**2, 0.25, 1, 0]]))
    outcomes = IntervalOutcomes(EDGES, known, eventual, np.ones((1, 3)))
    onsets = -np.diff(survival([0, 0.5, 2, 3]))
    value, score, _ = outcomes(RATE)
    assert np.exp(value) == pytest.approx(onsets @ [0.25**2, 0.25, 1] / (0.25 * onsets[0] + survival(0.5)))
    assert score[0] == pytest.approx(approx_fprime(np.log(RATE[0]), lambda x: outcomes(np.exp(x)[None])[0]), abs=1e-6)


def test_incidence_weighs_earlier_onsets_and_lets_an_exit_compete():
    onset = OnsetWeights(np.array([[0.5, 1.5]]), np.array([[0.04, 0.2, 1]]))
    grid = IncidenceGrid(EDGES, np.array([[1, 2, 4.0]]), np.array([[0], [2.0]]), onset)
    time = np.linspace(0, 4, 40_001)
    mass = -np.diff(survival(time)) * np.select([time[1:] <= 0.5, time[1:] <= 1.5], [0.04, 0.2], 1)
    staying = np.exp(-0.3 * (time[1:] - 2).clip(0))
    expected = (mass * staying).cumsum()[[9999, 19_999, -1]] / (mass.sum() + survival(4))
    assert grid.incidence(np.array([RATE, [[0.3] * 3]]))[0, :, 0] == pytest.approx(expected, abs=1e-4)


def test_without_a_penalty_the_hazard_is_a_poisson_regression_with_robust_errors():
    rng = np.random.default_rng(2)
    x = rng.normal(size=300)
    onset = rng.exponential(np.exp(-0.7 * x))
    end, happened, plain = np.minimum(onset, 1.5), onset < 1.5, np.c_[np.ones(300), x]
    terms = HazardTerms(np.empty((300, 1, 0)), np.empty((300, 1, 0)), plain, np.empty((300, 0, 1)))
    outcomes = DatedOutcomes.of(np.tile([0, np.inf], (300, 1)), np.zeros(300), end, happened)
    fit = fit_hazard(
        terms, outcomes, np.arange(300), HazardPrior(np.zeros(2), np.full(2, 1e4), np.ones(1), np.zeros(0))
    )
    peer = sm.GLM(1.0 * happened, plain, sm.families.Poisson(), exposure=end).fit(cov_type="HC0")
    assert fit.coefficients == pytest.approx(peer.params, abs=3e-3)
    assert np.sqrt(fit.covariance.diagonal()) == pytest.approx(peer.bse, rel=0.01)
