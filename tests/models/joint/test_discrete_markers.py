import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import cohortwatch as cw
from benchmarks.known_cohorts import DISCRETE, discrete_marker
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes


def fitted(distribution, people, seed):
    marker = {"name": "y", "distribution": distribution, "random": "1"}
    return cw.fit(discrete_marker(distribution, people, seed), family="joint", covariates="x", markers=[marker])


@pytest.fixture(scope="module", params=DISCRETE)
def model(request):
    return fitted(request.param, 300, 0)


def test_the_likelihood_equals_integration_on_a_grid(model):
    fit, cohort = model.result.fit, model.cohort
    estimate, cause = model.estimates.set_index("term")["estimate"], fit.structure.causes[0]
    b = np.linspace(-7, 7, 281) * estimate["sd(Intercept)"]
    values = cohort.measurements
    y, linear_predictor = (
        values[["value"]].to_numpy(),
        estimate["Intercept"] + estimate["time"] * values[["time"]].to_numpy() + b,
    )
    if "cut 2|3" in estimate:
        cuts, level = np.r_[-np.inf, 0, estimate[["cut 2|3", "cut 3|4"]], np.inf], y.astype(int)
        log_density = np.log(expit(cuts[level] - linear_predictor) - expit(cuts[level - 1] - linear_predictor))
    else:
        size = 1 / estimate["residual dispersion"]
        log_density = stats.nbinom.logpmf(y, size, size / (size + np.exp(linear_predictor)))
    end, died = cohort.outcomes[["end"]].to_numpy(), (cohort.outcomes[["cause"]] == "relapse").to_numpy()
    times = end * np.r_[(np.arange(200) + 0.5) / 200, 1]
    log_hazard = (cause.basis(times.ravel()) @ fit.parameters.hazards[0][: cause.size]).reshape(times.shape)
    log_hazard += estimate["x"] * cohort.covariates[["x"]].to_numpy()
    log_hazard += estimate["value(y)"] * (estimate["Intercept"] + estimate["time"] * times)
    total = pd.DataFrame(log_density).groupby(values["subject"]).sum().to_numpy()
    total = total + died * (log_hazard[:, -1:] + estimate["value(y)"] * b)
    total -= end * np.exp(log_hazard[:, :-1]).mean(axis=1, keepdims=True) * np.exp(estimate["value(y)"] * b)
    by_grid = np.log(np.exp(total) @ stats.norm.pdf(b, 0, estimate["sd(Intercept)"]) * (b[1] - b[0])).sum()
    assert fit.summary.log_likelihood == pytest.approx(by_grid, abs=0.2)


def test_it_is_saved_drawn_checked_and_validated(model):
    fit, history = fit_from_bytes(fit_to_bytes(model.result.fit)), model.cohort.history(2, model.cohort.at_risk(2))
    assert_allclose(fit.predict(history, [2])["risk"], model.result.fit.predict(history, [2])["risk"])
    course = fit.trajectories(history, np.array([1.0]))
    assert course["fitted"].mean() == pytest.approx(history.measurements["value"].mean(), rel=0.1)
    assert model.charts()
    assert model.validate(folds=2, as_of=[2], horizons=[3]).metrics.query("metric == 'auc'")["estimate"].item() > 0.6


def test_a_count_must_be_whole():
    cohort = discrete_marker("count", 50, 0)
    cohort.measurements.loc[3, "value"] = 0.5
    with pytest.raises(cw.DataError, match="whole number"):
        cw.fit(cohort, family="joint", markers=[{"name": "y", "distribution": "count"}])


@pytest.mark.slow
@pytest.mark.parametrize("distribution", DISCRETE)
def test_intervals_cover_the_true_parameters(distribution):
    table = pd.concat(fitted(distribution, 300, seed).estimates for seed in range(30))
    true = table["term"].map(DISCRETE[distribution])
    assert true.between(table["lower"], table["upper"]).mean() >= 0.9
