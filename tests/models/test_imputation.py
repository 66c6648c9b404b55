from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cohortwatch as cw
from benchmarks.known_cohorts import REGRESSION, discrete_marker, missing_covariates
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes

FORMULA = "x + z + group"


@pytest.fixture(scope="module")
def model():
    return cw.fit(missing_covariates(4000, 0), family="cox", covariates=FORMULA, impute=True)


def test_everyone_is_fitted_and_the_bias_of_complete_cases_is_gone(model):
    assert model.result.fit.summary.subjects == 4000
    complete = cw.fit(model.cohort, family="cox", covariates=FORMULA)
    imputed, omitted = (
        np.abs((table["estimate"] - table["term"].map(REGRESSION)) / table["se"]).max()
        for table in (model.estimates, complete.estimates)
    )
    assert imputed < 2.5 < 4 < omitted
    assert "impute = true" in complete.notes[-1]


def test_a_risk_that_rests_on_an_imputed_value_is_marked_and_has_a_wider_band(model):
    risks = model.predict(0, [5]).set_index("id")
    blanks = model.cohort.covariates[["group", "x"]].isna()
    assert risks["risk"].notna().all()
    assert risks["imputed"].tolist() == [", ".join(blanks.columns[row]) for row in blanks.to_numpy()]
    width = (risks["upper"] - risks["lower"]).groupby(risks["imputed"]).mean()
    assert width["x"] > 3 * width[""]


def test_a_risk_depends_neither_on_the_outcome_nor_on_who_else_is_asked_about(model):
    cohort, fit = model.cohort, fit_from_bytes(fit_to_bytes(model.result.fit))
    together = model.result.fit.predict(cohort.history(0), [5]).set_index("id")
    for lacks in (True, False):
        one = cohort.take(np.flatnonzero(cohort.covariates["x"].isna() == lacks)[:1])
        one = replace(one, outcomes=one.outcomes.assign(cause="relapse", end=0.1))
        alone = fit.predict(one.history(0), [5]).set_index("id")
        assert_allclose(alone[["risk", "lower", "upper"]], together.loc[one.ids, ["risk", "lower", "upper"]])


def test_held_out_people_play_no_part_in_their_fold_s_imputation():
    cohort = missing_covariates(400, 1)

    def risks(people):
        fitted = cw.fit(people, family="cox", covariates=FORMULA, impute=True)
        return fitted.validate(method="split", as_of=[0], horizons=[3]).risks.set_index("id")["risk"]

    before = risks(cohort)
    changed = cohort.ids.isin(before.index[1:])
    after = risks(replace(cohort, covariates=cohort.covariates.assign(x=cohort.covariates["x"].mask(changed, 3.0))))
    assert after.iloc[0] == pytest.approx(before.iloc[0])


@pytest.mark.parametrize("family", ["joint", "binary", "fine-gray", "lda"])
def test_a_new_patient_with_a_blank_gets_a_risk_between_those_of_its_values(family):
    cohort = discrete_marker("count", 200, 0)
    markers = [{"name": "y", "transform": "sqrt", "random": "1"}] if family in ("joint", "binary") else []
    model = cw.fit(cohort, family=family, covariates="x", markers=markers, impute=True)
    history = cohort.history(1, cohort.at_risk(1)[:1].repeat(3))
    history = replace(history, covariates=history.covariates.assign(x=[-1.5, np.nan, 1.5]))
    risks = fit_from_bytes(fit_to_bytes(model.result.fit)).predict(history, [3]).query("outcome == 'relapse'")
    assert risks["risk"].is_monotonic_increasing
    assert risks["imputed"].tolist() == ["", "x", ""]
    assert model.charts() or family == "lda"


def test_a_marker_model_and_its_comparator_score_those_with_blanks():
    cohort = discrete_marker("count", 300, 0)
    cohort.covariates.iloc[:60, cohort.covariates.columns.get_loc("x")] = np.nan
    run = cw.fit(cohort, family="cox", covariates="x + last(y)", impute=True).validate(folds=2, as_of=[1], horizons=[2])
    assert set(run.result.comparator.risks["id"]) == set(run.risks["id"]) == set(cohort.at_risk(1))


@pytest.mark.slow
def test_intervals_cover_the_true_parameters():
    fits = (cw.fit(missing_covariates(600, seed), family="cox", covariates=FORMULA, impute=True) for seed in range(100))
    table = pd.concat(fit.estimates for fit in fits)
    covered = table["term"].map(REGRESSION).between(table["lower"], table["upper"])
    assert covered.groupby(table["term"]).mean().min() >= 0.9
