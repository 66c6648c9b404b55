import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import f_oneway

from cohortwatch.errors import FitError
from cohortwatch.models.baseline.selection import _rao, scatter
from cohortwatch.models.baseline.spec import LdaSpec
from cohortwatch.models.registry import fit_model


def test_three_classes_agree_with_r(mgus, from_r):
    history = mgus.history(0, map(str, from_r["competing"]["id"]))
    table = fit_model(LdaSpec(covariates="age + male + mspike"), mgus).predict(history)
    assert_allclose(table["risk"], np.ravel(from_r["lda"]), atol=1e-8)
    assert table["horizon"].isna().all()


def test_without_covariates_the_risk_is_the_share_of_those_whose_status_is_known(cohort_of):
    cohort = cohort_of([1, 2, 3, 6, 7, 8], [1, 0, 1, 1, 0, 0])
    fit = fit_model(LdaSpec(horizon=5), cohort)
    assert_allclose(fit.predict(cohort.history(0))["risk"], np.full(6, 2 / 5))
    assert "1 person whose follow-up ends before 5 years" in fit.summary.notes[0]


def test_the_fast_route_through_folds_equals_refitting(mgus):
    fit, folds = fit_model(LdaSpec(covariates="age * male + mspike", horizon=60), mgus), np.arange(len(mgus)) % 3
    fast = fit.predict_without(mgus, folds, mgus.history(0), folds)["risk"].to_numpy().reshape(-1, 2)
    for fold in range(3):
        slow = fit_model(fit.spec, mgus.take(folds != fold), start=fit).predict(mgus.take(folds == fold).history(0))
        assert_allclose(fast[folds == fold].ravel(), slow["risk"], atol=1e-10)


@pytest.mark.parametrize("settings", [{"covariates": "ns(age, df=2)"}, {"covariates": "age", "selection": "stepwise"}])
def test_the_fast_route_declines_what_must_be_learned_in_each_fold(mgus, settings):
    folds = np.arange(len(mgus)) % 3
    assert fit_model(LdaSpec(**settings), mgus).predict_without(mgus, folds, mgus.history(0), folds) is None


def test_a_predictor_that_is_the_class_is_refused(cohort_of):
    status = np.tile([0, 1], 10)
    with pytest.raises(FitError, match="Separation: 'x'"):
        fit_model(LdaSpec(covariates="x"), cohort_of(np.ones(20), status, x=status))


def test_the_test_for_a_first_term_is_the_analysis_of_variance():
    rng = np.random.default_rng(1)
    group = rng.integers(0, 3, 50)
    x = rng.normal(0.3 * group)
    _, within, total = scatter(x[:, None], group, 3)
    expected = f_oneway(*(x[group == one] for one in range(3))).pvalue
    assert _rao(np.log(within / total).item(), 1, 2, 47) == pytest.approx(expected)


def test_bootstrap_selection_keeps_what_matters_and_drops_its_proxy(cohort_of):
    rng = np.random.default_rng(3)
    status = rng.integers(0, 2, 400)
    real = rng.normal(status)
    cohort = cohort_of(np.ones(400), status, proxy=rng.normal(real), real=real, rare=np.arange(400) == 5)
    fit = fit_model(LdaSpec(covariates="proxy + real + rare", selection="bootstrap", samples=100), cohort)
    assert fit.chosen["real"] == 1
    assert fit.chosen["proxy"] < 0.5
    assert "proxy" not in fit.summary.table()["term"].tolist()


@pytest.mark.slow
def test_bands_cover_the_true_probability(cohort_of):
    rng, covered = np.random.default_rng(4), []
    for _ in range(200):
        status = rng.integers(0, 2, 120)
        cohort = cohort_of(np.ones(120), status, x=(x := rng.normal(status)))
        line = fit_model(LdaSpec(covariates="x"), cohort).predict(cohort.history(0, cohort.ids[:1])).iloc[0]
        covered.append(line["lower"] <= 1 / (1 + np.exp(0.5 - x[0])) <= line["upper"])
    assert 0.9 <= np.mean(covered) <= 0.99
