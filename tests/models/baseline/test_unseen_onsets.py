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
    with pytest.raises(cw.FitError, match=r"Separation|nobody|Nobody"):
        cw.fit(cohort, family="fine-gray", covariates="x + centre")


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
