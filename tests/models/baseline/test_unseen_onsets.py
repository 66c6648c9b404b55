"""Regressions that need a date, of an event that biopsies miss."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cohortwatch as cw
from benchmarks.known_cohorts import REGRESSION, biopsied
from tests.models.baseline.test_intervals import FORMULA, true_risk


def with_columns(cohort, **columns):
    return replace(cohort, covariates=cohort.covariates.assign(**columns))


@pytest.mark.parametrize("scanned", [False, True])
@pytest.mark.parametrize("model", [{"family": "fine-gray"}, {"family": "cox", "recalibrate": 5}])
def test_hazard_ratios_are_not_pulled_towards_one(model, scanned):
    cohort = biopsied(5000, 1, 0.75, scanned)
    model = cw.fit(cohort, covariates=FORMULA, **model)
    table = model.estimates
    assert (np.abs(table["estimate"] - table["term"].map(REGRESSION)) < 2.6 * table["se"]).all()
    risks = model.result.fit.predict(cohort.history(0), [5], False)["risk"]
    assert np.abs(risks - true_risk(cohort, 5).to_numpy()).mean() < 0.025


def test_each_study_keeps_its_own_effect():
    cohort, flipped = biopsied(4000, 2, 0.75), np.arange(4000) % 2 == 0
    cohort = with_columns(
        cohort, x=cohort.covariates["x"] * np.where(flipped, -1, 1), study=np.where(flipped, "A", "B")
    )
    table = cw.fit(cohort, family="fine-gray", covariates=FORMULA, per_study="study").estimates
    assert_allclose(table.loc[table["term"] == "x", "estimate"], [-0.5, 0.5], atol=0.08)


def test_a_stratum_without_events_is_given_next_to_none():
    cohort = biopsied(1500, 3, 0.75)
    spared = (cohort.outcomes["cause"] == "none") & (np.arange(1500) % 4 == 0)
    cohort = with_columns(cohort, centre=np.where(spared, "A", "B"))
    fit = cw.fit(cohort, family="fine-gray", covariates="x + strata(centre)").result.fit
    assert fit.predict(cohort.history(0, cohort.ids[spared]), [5], False)["risk"].mean() < 0.01


@pytest.mark.parametrize("selection", ["none", "aic"])
@pytest.mark.parametrize("one_in", [4, 1])
def test_missed_events_do_not_hide_a_separation(selection, one_in):
    cohort = biopsied(500, 3, 0.75)
    spared = (cohort.outcomes["cause"] == "none") & (cohort.covariates["x"] < 1) & (np.arange(500) % one_in == 0)
    cohort = with_columns(cohort, centre=np.where(spared, "A", "B"))
    with pytest.raises(cw.FitError, match="Separation"):
        cw.fit(cohort, family="fine-gray", covariates="x + centre", selection=selection)


def test_a_study_whose_few_events_are_all_in_one_group_does_not_inflate_the_risks():
    cohort, position = biopsied(1200, 6, 0.75), np.arange(1200)
    cohort = cohort.take((cohort.outcomes["cause"] == "none") | (position % 50 == 0))
    found, position = (cohort.outcomes["cause"] != "none").to_numpy(), np.arange(len(cohort))
    study = np.where(position % 2, "A", "B")
    cohort = with_columns(cohort, study=study, flag=1.0 * ((position % 6 < 2) | (found & (study == "A"))))
    each, pooled = (
        cw.fit(cohort, family="cox", covariates="flag", **more).result.fit.predict(cohort.history(0), [6], False)
        for more in ({"per_study": "study"}, {})
    )
    assert each["risk"].mean() == pytest.approx(pooled["risk"].mean(), rel=0.3)


def test_the_number_of_imputations_can_be_set_and_recalibration_counts_the_events_of_one():
    cohort = biopsied(300, 0, 0.75)
    assert "imputed 3 times" in " ".join(cw.fit(cohort, family="fine-gray", covariates="x", imputations=3).notes)
    with pytest.raises(cw.FitError, match="needs 20 events"):
        cw.fit(cohort, family="cox", covariates="x", recalibrate=0.4)


def test_imputations_are_refused_where_biopsies_never_miss():
    with pytest.raises(cw.SpecError, match="`imputations` would do nothing"):
        cw.fit(biopsied(300, 0), family="fine-gray", covariates="x", imputations=3)


def test_the_risks_of_two_grades_that_biopsies_find_add_up_to_that_of_any():
    cohort = biopsied(4000, 4, 0.75)
    high = (cohort.outcomes["cause"] != "none") & (cohort.covariates["z"] > 0.5)
    events = {"biopsy_events": {"progression": (1,), "high": (2,)}}
    outcomes = cohort.outcomes.assign(cause=cohort.outcomes["cause"].mask(high, "high"))
    cohort = replace(cohort, outcomes=outcomes, question=cohort.question.model_copy(update=events))
    risks = cw.fit(cohort, family="fine-gray", covariates="x").result.fit.predict(cohort.history(0), [5], False)
    assert risks.groupby("outcome")["risk"].mean().sum() == pytest.approx(true_risk(cohort, 5).mean(), abs=0.02)


def test_the_draws_do_not_depend_on_the_order_of_people():
    cohort = biopsied(400, 5, 0.75)
    shuffled = cohort.take(np.random.default_rng(0).permutation(400))
    assert_allclose(
        *(cw.fit(one, family="fine-gray", covariates=FORMULA).estimates["estimate"] for one in (cohort, shuffled))
    )


@pytest.mark.slow
def test_intervals_cover_the_true_coefficients():
    tables = (
        cw.fit(biopsied(800, seed, 0.75), family="fine-gray", covariates=FORMULA).estimates for seed in range(100)
    )
    table = pd.concat(tables, ignore_index=True)
    covered = table["term"].map(REGRESSION).between(table["lower"], table["upper"])
    assert covered.groupby(table["term"]).mean().min() >= 0.9
