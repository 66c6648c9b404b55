"""Delayed entry, covariates that change, strata, a formula for each cause, groups, and rounded times."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cohortwatch as cw
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes

PEOPLE, VISITS, JMBAYES2 = (
    pd.read_csv(Path(__file__).parent / "peer" / f"{name}.csv") for name in ("people", "visits", "results")
)
Y = {"name": "y", "distribution": "normal"}


def load(people=PEOPLE, visits=VISITS, events=None, **keys):
    events = events or {"relapse": [1]}
    return cw.load(subjects=people, visits=visits, end="end", outcome="status", events=events, no_event=[0], **keys)


def with_drug(origin, drug=" + last(drug)"):
    marker = Y | {"fixed": "time" + drug, "association_by": "sex"}
    return cw.fit(load(origin=origin), family="joint", covariates="sex" + drug, markers=[marker])


@pytest.fixture(scope="module")
def by_age():
    return with_drug("age")


@pytest.mark.parametrize("case, origin, drug", [("age", "age", ""), ("entry", "", " + last(drug)")])
def test_origin_last_and_groups_agree_with_counting_process_fits_of_jmbayes2(case, origin, drug):
    theirs = JMBAYES2[JMBAYES2["case"] == case].reset_index()
    ours = with_drug(origin, drug).estimates.iloc[: len(theirs)]
    assert {"value(y):sex[m]", *["last(drug)"] * bool(drug)} <= set(ours["term"])
    assert (np.abs(ours["estimate"] - theirs["estimate"]) / theirs["se"]).max() < 0.3
    assert_allclose(ours["se"][1:], theirs["se"][1:], rtol=0.15)
    # JMbayes2 centres the interaction, and its posterior SD for sex is wider than even a Cox model's error.
    cox = cw.fit(load(origin=origin), family="cox", covariates="sex * last(y)" + drug)
    assert ours["se"][0] == pytest.approx(cox.estimates["se"][0], rel=0.15)


def test_risks_rise_with_age_and_hold_the_last_value(by_age):
    fit = fit_from_bytes(fit_to_bytes(by_age.result.fit))
    people = pd.DataFrame({"id": [1, 2, 3, 4], "age": [55, 65, 65, 95], "sex": "f", "end": 9, "status": 0})
    visits = people[["id"]].merge(pd.DataFrame({"time": [0, 1, 2], "y": 0.0, "drug": 0}), how="cross")
    visits.loc[(visits["id"] == 3) & (visits["time"] == 2), "drug"] = 1
    young, old, treated_later, unheard_of = fit.predict(load(people, visits).history(1.5), [2])["risk"]
    assert young < old / 1.5
    assert treated_later == pytest.approx(old)
    assert np.isnan(unheard_of)
    assert by_age.charts()


def test_strata_and_a_formula_for_each_cause_give_each_group_its_incidence():
    rng = np.random.default_rng(0)
    faster = rng.random(len(PEOPLE)) < 0.5
    people = PEOPLE.assign(centre=np.where(faster, "A", "B"), end=PEOPLE["end"] / (1 + faster))
    visits = VISITS.assign(time=VISITS["time"] / (1 + faster[VISITS["id"] - 1]))
    people["status"] *= 1 + (rng.random(len(people)) < 0.3)
    cohort = load(people, visits, events={"relapse": [1], "death": [2]})
    formulas = {"covariates": "sex + strata(centre)", "cause_covariates": {"death": "age"}}
    model = cw.fit(cohort, family="joint", markers=[Y], **formulas)
    terms = model.estimates.groupby("part")["term"].agg(list)
    assert (terms["event"], terms["death"]) == (["sex[m]", "value(y)"], ["age", "value(y)"])
    for fit in (model.result.fit, model.result.fit.recalibrated(cohort)):
        for centre in "AB":
            group = cohort.take(cohort.covariates["centre"] == centre)
            risk = fit.predict(group.history(0), [2], bands=False).query("outcome == 'relapse'")["risk"].mean()
            assert risk == pytest.approx(cw.cumulative_incidence(group, [2])["incidence"][0], abs=0.03)


@pytest.mark.parametrize(
    "family, unit, year", [("joint", "years", 1), ("joint", "days", 365.25), ("landmark", "years", 1)]
)
def test_follow_up_in_whole_years_gives_the_observed_incidence(family, unit, year):
    people = PEOPLE.assign(end=np.round(np.ceil(PEOPLE["end"]) * year))
    cohort = load(people, VISITS.assign(time=np.round(VISITS["time"] * year)), time_unit=unit)
    model, times = cw.fit(cohort, family=family, markers=[Y]), np.round(np.array([1, 3]) * year)
    risks = model.predict(0, times.tolist()).groupby("horizon")["risk"].mean()
    assert_allclose(risks, cw.cumulative_incidence(cohort, times)["incidence"], atol=0.02)
