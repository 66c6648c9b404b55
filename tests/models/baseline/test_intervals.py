"""The Cox model of an event that only biopsies find."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, WeibullAFTFitter
from numpy.testing import assert_allclose

import cohortwatch as cw
from benchmarks.known_cohorts import REGRESSION, biopsied
from cohortwatch.models.baseline.proportionality import check_proportionality
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes
from cohortwatch.numerics.derivatives import jacobian
from cohortwatch.numerics.interval_likelihood import IntervalLikelihood, Points

FORMULA = "x + z + group"


def true_risk(cohort, time):
    people = cohort.covariates
    log_ratio = 0.5 * people["x"] - 0.4 * people["z"] + people["group"].map({"a": 0, "b": 0.3, "c": 0.6}).astype(float)
    return -np.expm1(-np.exp(log_ratio) * (time / 9) ** 1.3)


def test_the_score_and_information_are_the_derivatives_of_the_profile_likelihood():
    rng = np.random.default_rng(0)
    person, event = np.arange(200).repeat(2), rng.random(200) < 0.6
    points = Points(
        person, np.cumsum(rng.uniform(0.2, 1.5, (200, 2)), axis=1).ravel(), np.c_[np.ones(200), -1.0 * event].ravel()
    )
    # Two rows a person, with other covariates in each.
    entry, end, x = np.tile([0.0, 1], 200), np.tile([1.0, 3], 200), rng.normal(size=(400, 2))
    likelihood = IntervalLikelihood(points, person, entry, end, event, person % 2, 2)
    beta = np.array([0.2, -0.1])
    at = likelihood.evaluate(x, beta)
    assert_allclose(jacobian(lambda b: np.array(likelihood.evaluate(x, b).log_likelihood), beta), at.score, atol=1e-3)
    assert_allclose(-jacobian(lambda b: likelihood.evaluate(x, b).score, beta), at.information, rtol=1e-3, atol=1e-2)


def test_it_agrees_with_a_weibull_regression_of_the_intervals():
    cohort = biopsied(1500, 0)
    table = cohort.covariates[["x", "z"]].assign(left=cohort.outcomes["left"] + 1e-9, right=cohort.outcomes["right"])
    peer = WeibullAFTFitter().fit_interval_censoring(table, "left", "right").params_
    ours = cw.fit(cohort, family="cox", covariates="x + z").estimates
    assert_allclose(ours["estimate"], -peer["lambda_"][["x", "z"]] * np.exp(peer["rho_"].item()), atol=0.01)


@pytest.mark.parametrize("scanned", [False, True])
@pytest.mark.parametrize("sensitivity", [1, 0.75])
def test_coefficients_and_risks_are_recovered(sensitivity, scanned):
    cohort = biopsied(8000, 1, sensitivity, scanned)
    model = cw.fit(cohort, family="cox", covariates=FORMULA)
    table = model.estimates
    assert (np.abs(table["estimate"] - table["term"].map(REGRESSION)) < 2.6 * table["se"]).all()
    risks = fit_from_bytes(fit_to_bytes(model.result.fit)).predict(cohort.history(0), [2, 6])
    for horizon, lines in risks.groupby("horizon"):
        assert lines["risk"].mean() == pytest.approx(true_risk(cohort, horizon).mean(), abs=0.012)
    assert not any("midway" in note or "imputed" in note for note in model.notes)


def test_with_scans_a_competing_exit_keeps_those_whose_event_may_have_been_missed():
    cohort = biopsied(1500, 3, 0.75, scanned=True)
    outcomes = cohort.outcomes
    died = (outcomes["cause"] == "none") & (np.arange(1500) % 2 == 0)
    outcomes = outcomes.assign(
        cause=outcomes["cause"].mask(died, "death"), right=outcomes["end"].where(died, outcomes["right"])
    )
    cohort = replace(cohort, outcomes=outcomes, question=cohort.question.model_copy(update={"events": {"death": (1,)}}))
    ours = cw.fit(cohort, family="cox", covariates="x").estimates.set_index("part")["estimate"]
    peer = CoxPHFitter().fit(cohort.covariates[["x"]].assign(end=outcomes["end"], died=died), "end", "died")
    assert ours["death"] == pytest.approx(peer.params_["x"], abs=1e-4)


def test_its_likelihood_is_never_tested_against_a_partial_one():
    cohort = biopsied(800, 1)
    dated = cw.fit(cohort, family="cox", covariates="x", recalibrate=4)
    table = cw.compare({"dated": dated, "intervals": cw.fit(cohort, family="cox", covariates="x + z")}).table
    assert table[["lr", "aic_difference"]].isna().all(axis=None)


def test_likelihoods_under_two_sensitivities_are_not_tested_against_each_other():
    missing = biopsied(800, 1, 0.75)
    perfect = replace(missing, question=biopsied(50, 1).question)
    models = {
        "x": cw.fit(missing, family="cox", covariates="x"),
        "z": cw.fit(perfect, family="cox", covariates="x + z"),
    }
    assert cw.compare(models).table[["lr", "aic_difference"]].isna().all(axis=None)


def test_the_check_of_proportional_hazards_draws_its_periods_about_the_fitted_ratio():
    model = cw.fit(biopsied(1500, 0, 0.75), family="cox", covariates="x")
    (check,) = check_proportionality(model.result.fit, model.cohort)
    assert_allclose(check.periods[["estimate", "overall"]].mean(), model.estimates["estimate"].item(), atol=0.005)


def test_it_takes_strata_an_origin_and_selection():
    cohort = biopsied(3000, 2)
    rng = np.random.default_rng(0)
    covariates = cohort.covariates.assign(noise=rng.normal(size=3000), since=rng.uniform(0, 0.5, 3000))
    cohort = replace(cohort, covariates=covariates, question=cohort.question.model_copy(update={"origin": "since"}))
    model = cw.fit(cohort, family="cox", covariates="x + z + noise + strata(group)", selection="backward")
    assert_allclose(model.estimates["estimate"], [0.5, -0.4], atol=0.08)
    risk = model.result.fit.predict(cohort.history(0), [5])["risk"]
    assert np.abs(risk - true_risk(cohort, 5).to_numpy()).mean() < 0.03
    assert model.charts()


@pytest.mark.slow
@pytest.mark.parametrize("tests", [{}, {"sensitivity": 0.75, "scanned": True}])
def test_intervals_cover_the_true_coefficients_and_risks(tests):
    coefficients, risks = [], []
    for seed in range(100):
        model = cw.fit(biopsied(600, seed, **tests), family="cox", covariates=FORMULA)
        table, some = model.estimates, model.cohort.take(np.arange(20))
        coefficients.append(table["term"].map(REGRESSION).between(table["lower"], table["upper"]))
        bands = model.result.fit.predict(some.history(0), [5]).set_index("id")
        risks.append(true_risk(some, 5).between(bands["lower"], bands["upper"]))
    assert min(pd.concat(coefficients).mean(), pd.concat(risks).mean()) >= 0.9
