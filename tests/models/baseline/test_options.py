"""Imputation, one model per study, and logistic recalibration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import t

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import checked
from cohortwatch.cohort.history import History
from cohortwatch.errors import DataError, FitError, SpecError
from cohortwatch.models.baseline.imputation import completed
from cohortwatch.models.baseline.inputs import SurvivalData, entry_design
from cohortwatch.models.baseline.spec import CoxSpec
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes
from cohortwatch.models.registry import fit_model
from cohortwatch.models.rubin import pooled
from cohortwatch.numerics.logistic import fit_multinomial, probabilities
from cohortwatch.validation.ipcw import known_status, weights_of_grade
from cohortwatch.validation.metrics import mean, wilson
from cohortwatch.validation.run import execute


def graded(cohort_of, rng, n):
    """Grade "a" has a log hazard ratio of 1 and "b" of 0; "c" is either, hidden more often where x is 1."""
    x = rng.integers(0, 2, n)
    times = np.c_[np.full(n, 5.0), rng.exponential(20 * np.exp(-x)), rng.exponential(10, n)]
    status = times.argmin(axis=1)
    return cohort_of(times.min(axis=1), np.where((status > 0) & (rng.random(n) < 0.2 + 0.5 * x), 3, status), x=x)


def test_rubins_rules_worked_by_hand():
    row = pooled("event", "x", np.array([1.0, 2.0, 3.0]), np.array([0.5, 1.0, 1.5]))
    assert (row.estimate, row.se**2) == pytest.approx((2, 1 + 4 / 3))
    assert row.upper == pytest.approx(2 + t.ppf(0.975, 2 * (1 + 3 / 4) ** 2) * row.se)


def test_imputing_the_grade_recovers_the_hazard_ratio_and_the_risk(cohort_of):
    cohort = graded(cohort_of, np.random.default_rng(1), 6000)
    fit, naive = (fit_model(CoxSpec(covariates="x", ungraded=name), cohort) for name in ("c", None))
    assert fit.summary.outcomes == ("a", "b")
    assert fit.summary.estimates[0].estimate == pytest.approx(1, abs=0.15)
    assert naive.summary.estimates[0].estimate < 0.3
    risk = fit.predict(History.of(pd.DataFrame({"x": [1.0]})), [5])["risk"]
    rates = np.array([np.e / 20, 0.1])
    assert_allclose(risk, rates / rates.sum() * (1 - np.exp(-5 * rates.sum())), atol=0.03)


@pytest.mark.parametrize("method", ["k-fold", "bootstrap"])
def test_a_model_that_imputes_grades_is_scored_as_if_they_were_known(cohort_of, method):
    cohort = graded(cohort_of, np.random.default_rng(1), 4000)
    model = CoxSpec(covariates="x", ungraded="c", imputations=2)
    plan = {"method": method, "folds": 2, "resamples": 20, "as_of": [0], "horizons": [4]}
    run = execute(checked(Analysis, {"cohort": dict(cohort.question), "model": model, "validate": plan}), cohort)
    metrics = run.validation.metrics.set_index("metric")
    assert metrics.loc["observed_over_expected", "estimate"] == pytest.approx(1, abs=0.04)
    groups = run.validation.tables["calibration"]
    assert (groups["upper"] >= wilson(groups["observed"], groups["people"])[1]).all()
    rates = np.exp([0, 1]) / 20
    risk = rates / (rates + 0.1) * (1 - np.exp(-4 * (rates + 0.1)))
    assert metrics.loc["brier", "estimate"] == pytest.approx(np.mean(risk * (1 - risk)), abs=0.012)


def test_the_interval_of_observed_events_allows_for_the_missing_grades():
    rng, found = np.random.default_rng(1), []
    for _ in range(400):
        diagnosed, high, hidden = rng.random((3, 500)) < [[0.4], [0.3], [0.6]]
        share = np.where(diagnosed, np.where(hidden, high[diagnosed & ~hidden].mean(), high), np.nan)
        observed = mean(weights_of_grade(known_status(diagnosed), share, 0), 1, 0)
        found.append((observed.estimate, observed.se))
    estimates, errors = np.array(found).T
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.1)


@pytest.mark.slow
def test_pooled_intervals_cover_the_truth(cohort_of):
    rng, spec = np.random.default_rng(2), CoxSpec(covariates="x", ungraded="c")
    rows = [fit_model(spec, graded(cohort_of, rng, 600), seed).summary.estimates[0] for seed in range(200)]
    assert 0.91 <= np.mean([row.lower <= 1 <= row.upper for row in rows]) <= 0.99


def test_only_diagnoses_move_back_and_never_before_entry(cohort_of):
    cohort = cohort_of([0.1, 2, 3, 4], [1, 1, 0, 2])
    samples = completed(
        CoxSpec(diagnosis_lag=0.5, imputations=50), SurvivalData.of(cohort, entry_design("1", cohort)), 1
    )
    times = np.array([sample.time for sample in samples])
    assert_allclose(times.min(axis=0), [0, 1.5, 3, 4], atol=0.05)
    assert_allclose(times.max(axis=0), [0.1, 2, 3, 4], atol=0.05)
    assert times.min() >= 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ungraded": "z"}, "no event 'z'"),
        ({"ungraded": "a"}, "event of interest"),
        ({"ungraded": "d"}, "List in `grades`"),
        ({"per_study": "z"}, "no column 'z'"),
        ({"recalibrate": 9}, "past follow-up"),
    ],
)
def test_an_option_that_does_not_suit_the_cohort_is_refused(cohort_of, settings, words):
    with pytest.raises(SpecError, match=words):
        fit_model(CoxSpec(**settings), cohort_of([1, 2, 3, 4], [1, 2, 3, 4]))


@pytest.mark.parametrize("groups", [2, 3])
def test_multinomial_regression_gives_a_group_that_nobody_is_in_next_to_no_chance(groups):
    x = np.arange(60.0)[:, None]
    chances = probabilities(x, fit_multinomial(x, np.arange(60) % (groups - 1), groups))
    assert chances.shape == (60, groups) and chances[:, -1].max() < 0.01


def test_multinomial_regression_reproduces_the_shares_of_a_table():
    x, group = np.repeat([0.0, 1.0], 3)[:, None], np.tile([0, 1, 2], 2)
    counts = np.array([500.0, 300, 200, 100, 100, 800])
    assert_allclose(
        probabilities(np.array([[0], [1]]), fit_multinomial(x, group, 3, counts)).ravel(), counts / 1000, atol=1e-4
    )


def test_studies_are_averaged_by_the_chance_of_membership(cohort_of):
    rng = np.random.default_rng(3)
    x = rng.integers(0, 2, 1000)
    second = rng.random(1000) < 0.2 + 0.6 * x
    cohort = cohort_of(rng.exponential(5 / (1 + x + 2 * second)), np.ones(1000), x=x, site=np.where(second, "Q", "P"))
    person, spec = History.of(pd.DataFrame({"x": [1.0]})), CoxSpec(covariates="x")
    alone = [fit_model(spec, cohort.take(mask)).predict(person, [1])["risk"].item() for mask in (~second, second)]
    fit, weight = fit_model(CoxSpec(covariates="x", per_study="site"), cohort), second[x == 1].mean()
    assert fit.predict(person, [1])["risk"].item() == pytest.approx(np.dot([1 - weight, weight], alone), abs=1e-4)
    assert [row.part for row in fit.summary.estimates] == ["event (P)", "event (Q)"]


def test_a_study_without_events_or_a_person_without_a_study_is_named(cohort_of):
    with pytest.raises(FitError, match=r"Study Q\. Nobody had"):
        fit_model(CoxSpec(per_study="site"), cohort_of([1, 2, 3], [1, 1, 0], site=["P", "P", "Q"]))
    with pytest.raises(DataError, match="blank for 1 people"):
        fit_model(CoxSpec(per_study="site"), cohort_of([1, 2, 3], [1, 1, 0], site=["P", "P", None]))


def test_recalibration_corrects_a_curved_error_under_censoring_and_competition(cohort_of):
    rng, n = np.random.default_rng(4), 8000
    x = rng.uniform(-2, 2, n)
    rate = 0.05 * np.exp(x + 0.25 * x**2)
    times = np.c_[rng.uniform(0, 15, n), rng.exponential(1 / rate), rng.exponential(20, n)]
    cohort = cohort_of(times.min(axis=1), times.argmin(axis=1), x=x)
    truth = rate / (rate + 0.05) * -np.expm1(-3 * (rate + 0.05))
    fits = [
        fit_from_bytes(fit_to_bytes(fit_model(CoxSpec(covariates="x", recalibrate=at), cohort))) for at in (None, 3)
    ]
    before, after = (
        fit.predict(cohort.history(0), [3], False).query("outcome == 'a'")["risk"].to_numpy() for fit in fits
    )
    assert np.abs(after - truth).mean() < np.abs(before - truth).mean() / 2
    assert_allclose(after, fits[1].recalibration.corrected(before), atol=1e-4)
    assert (np.diff(fits[1].recalibration.corrected(expit(np.linspace(-15, 15, 200)))) >= 0).all()
