"""Delayed entry, strata, covariates that change and a formula for each cause, against R's survival."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cohortwatch as cw
from cohortwatch.cohort.history import History
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes

PEOPLE, VISITS, R = (
    pd.read_csv(Path(__file__).parent / "peer" / f"{name}.csv") for name in ("people", "visits", "results")
)
COMPETING = {"relapse": [1], "death": [2]}
CHANGING = "sex + log(last(pro)) + strata(centre)"


def from_r(case, what):
    return R.loc[(R["case"] == case) & (R["what"] == what), "value"]


def load(people=PEOPLE, visits=None, events=COMPETING, **keys):
    return cw.load(subjects=people, visits=visits, end="end", outcome="status", events=events, no_event=[0], **keys)


def equals_r(estimates, case):
    for column in ("estimate", "se"):
        assert_allclose(estimates[column], from_r(case, column), atol=1e-6)


@pytest.fixture(scope="module")
def by_age():
    return cw.fit(load(visits=VISITS, events={"any": [1, 2]}, origin="age"), family="cox", covariates=CHANGING)


def test_cox_with_origin_strata_and_last_equals_r(by_age):
    assert by_age.estimates["term"].tolist() == ["sex[m]", "log(last(pro))"]
    equals_r(by_age.estimates, "cox")
    risks = by_age.predict(2, [3], ids=PEOPLE.query("end > 2 and id <= 40")["id"])
    assert_allclose(risks["risk"], from_r("cox", "risk"), atol=1e-6)
    assert any("holds the last known value of 'pro'" in note for note in by_age.notes)


def test_a_prediction_holds_the_last_value_and_survives_saving(by_age):
    fit = fit_from_bytes(fit_to_bytes(by_age.result.fit))
    changed = VISITS.assign(pro=VISITS["pro"].where(VISITS["time"] == 2, 9.0))
    cohorts = by_age.cohort, load(visits=changed)
    one, other = (fit.predict(cohort.history(2.5, cohort.at_risk(2.5)), [2]) for cohort in cohorts)
    pd.testing.assert_frame_equal(one, other)


def test_it_is_validated_at_landmarks_beside_the_values_at_entry(by_age):
    validated = by_age.validate(folds=3, as_of=[1, 2], horizons=[2])
    assert (validated.metrics.query("metric == 'auc'")["estimate"] > 0.55).all()
    assert "pro_at_entry" in validated.result.comparator.notes[0]


def test_an_age_that_nobody_reached_has_no_risk(by_age):
    old = load(PEOPLE.head(2).assign(age=[60, 90], end=5), VISITS[VISITS["id"] <= 2])
    assert by_age.result.fit.predict(old.history(0), [2])["risk"].isna().tolist() == [False, True]


def test_each_cause_has_its_own_formula_and_the_site_is_a_column():
    model = cw.fit(
        load(site="centre"), family="cox", covariates="x + age + strata(site, sex)", cause_covariates={"death": "sex"}
    )
    equals_r(model.estimates, "causes")
    risks = model.predict(0, [3])
    observed = cw.cumulative_incidence(model.cohort, [3]).set_index("outcome")["incidence"]
    assert_allclose(risks.groupby("outcome")["risk"].mean()[observed.index], observed, atol=0.01)


@pytest.mark.parametrize(
    "case, people, keys, formula",
    [
        ("fine-gray origin", PEOPLE, {"origin": "age"}, "x + sex"),
        ("fine-gray strata", PEOPLE, {}, "x + sex + strata(centre)"),
        ("fine-gray whole years", PEOPLE.assign(end=np.ceil(PEOPLE["end"])), {}, "x + sex"),
    ],
)
def test_fine_gray_equals_finegray(case, people, keys, formula):
    model = cw.fit(load(people, **keys), family="fine-gray", covariates=formula)
    equals_r(model.estimates.query("part == 'event'"), case)


def test_the_origin_may_be_in_another_unit_if_that_is_stated():
    in_months = PEOPLE.assign(end=PEOPLE["end"] * 12)
    with pytest.raises(cw.SpecError, match="looks like years"):
        load(in_months, time_unit="months", origin="age")
    cohorts = load(origin="age"), load(in_months, time_unit="months", origin="age", units={"age": "years"})
    years, months = (cw.fit(cohort, family="cox", covariates="x") for cohort in cohorts)
    assert_allclose(months.predict(12, [24])["risk"], years.predict(1, [2])["risk"])


@pytest.mark.parametrize(
    "people, keys",
    [
        (PEOPLE.assign(end=PEOPLE["age"] + PEOPLE["end"]), {}),
        (PEOPLE.assign(end=PEOPLE["age"] + PEOPLE["end"]), {"origin": "age"}),
        (PEOPLE.assign(end=PEOPLE["age"] + PEOPLE["end"]).drop(columns="age"), {}),
    ],
)
def test_ages_given_as_times_are_refused(people, keys):
    with pytest.raises(cw.DataError, match="origin"):
        cw.fit(load(people, **keys), family="cox", covariates="x")
    with pytest.raises(cw.DataError, match="origin"):
        cw.cumulative_incidence(load(people, **keys), [75])


@pytest.mark.parametrize(
    "origin, settings, words",
    [
        ("age", {"family": "forest", "covariates": "x"}, "delayed entry"),
        ("age", {"family": "lda", "covariates": "x"}, "delayed entry"),
        ("", {"family": "neural", "covariates": "x + strata(sex)"}, "strata"),
        ("", {"family": "fine-gray", "covariates": "last(pro)"}, "changes"),
        ("", {"family": "cox", "covariates": "last(x)"}, "column of visits"),
        ("", {"family": "cox", "cause_covariates": {"deaht": "x"}}, "no event"),
        ("", {"family": "cox", "covariates": "last(log(pro))"}, "log.last"),
    ],
)
def test_what_a_family_cannot_do_is_refused(origin, settings, words):
    with pytest.raises(cw.SpecError, match=words):
        cw.fit(load(visits=VISITS, origin=origin), **settings)


def test_incidence_by_age_equals_survfit():
    curve = cw.cumulative_incidence(load(origin="age"), [60, 65, 75], start=55).query("outcome == 'relapse'")
    assert_allclose(curve["incidence"], from_r("incidence", "estimate"))
    followed = [
        ((PEOPLE["age"] < age) & ((PEOPLE["age"] + PEOPLE["end"]).round(1) >= age)).sum() for age in curve["time"]
    ]
    assert curve["at_risk"].tolist() == followed


@pytest.mark.parametrize("family", ["cox", "fine-gray", "forest", "neural"])
def test_whole_years_give_the_observed_incidence(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    times = np.c_[rng.uniform(0, 9, len(x)), rng.exponential(3 * np.exp(-x / 2)), rng.exponential(3, len(x))]
    people = pd.DataFrame({"id": range(len(x)), "x": x, "end": np.ceil(times.min(1)), "status": times.argmin(1)})
    model = cw.fit(load(people), family=family, covariates="x", **({"trees": 30} if family == "forest" else {}))
    risks = model.predict(0, [1, 2]).query("outcome == 'relapse'").groupby("horizon")["risk"].mean()
    observed = cw.cumulative_incidence(model.cohort, [1, 2]).query("outcome == 'relapse'")["incidence"]
    assert_allclose(risks, observed, atol=0.008)


def test_an_age_given_as_the_date_of_entry_points_to_origin():
    with pytest.raises(cw.DataError, match='origin = "age"'):
        load(entry="age")


def test_an_age_in_another_unit_is_never_blanked():
    months = PEOPLE.assign(age=(PEOPLE["age"] - 45) * 12)
    with pytest.raises(cw.DataError, match="not in years"):
        load(months)
    assert load(months, units={"age": "months"}).covariates["age"].notna().all()
    in_months = PEOPLE.assign(age=PEOPLE["age"] * 12, end=PEOPLE["end"] * 12)
    cohorts = load(origin="age"), load(in_months, time_unit="months", origin="age")
    assert_allclose(*(cw.fit(cohort, family="cox", covariates="x").estimates["estimate"] for cohort in cohorts))


def poisson_limit(person_time, length):
    return 1 - 0.025 ** (length / person_time)


@pytest.mark.parametrize("formula", ["strata(centre)", "sex + strata(centre)"])
def test_a_stratum_without_a_competing_event_has_poissons_upper_limit(formula):
    spared = PEOPLE["centre"] == PEOPLE["centre"].iloc[0]
    people = PEOPLE.assign(status=PEOPLE["status"].mask(spared & (PEOPLE["status"] == 2), 0))
    model = cw.fit(load(people), family="cox", covariates=formula)
    saved = fit_from_bytes(fit_to_bytes(model.result.fit))
    own = people[spared]
    death = saved.predict(model.cohort.history(0, own["id"].astype(str)), [2]).query("outcome == 'death'")
    ratio = np.exp(model.estimates.query("part == 'death'")["estimate"].sum() * (own["sex"] == "m"))
    assert (death[["risk", "lower"]] == 0).all(axis=None)
    assert_allclose(death["upper"], poisson_limit(ratio @ own["end"].clip(upper=2) / ratio, 2), rtol=0.002)
    assert any(f"Nobody had 'death' in the stratum of '{own['centre'].iloc[0]}'" in note for note in model.notes)


def sparse_ages():
    """Two people are followed from 30 to 40 and nobody from 40 to 50. All the events are among the hundred over 50."""
    people = pd.DataFrame({"id": range(102), "age": [30.0] * 2 + [50.0] * 100})
    people = people.assign(end=np.r_[10, 10, np.linspace(1, 12, 100)], status=[0, 0] + [1, 0] * 50)
    return cw.fit(load(people, events={"any": [1]}, origin="age"), family="cox").result.fit


def test_the_band_of_a_zero_risk_goes_by_who_was_at_risk_at_that_age():
    few, nobody = sparse_ages().predict(History.of(pd.DataFrame({"age": [32.0, 43.0]})), [3]).itertuples()
    assert few.risk == nobody.risk == 0
    assert (few.upper, nobody.upper) == pytest.approx((poisson_limit(2 * 3, 3), 1))


def test_a_fit_saved_without_its_time_at_risk_goes_by_the_next_event():
    fit = sparse_ages()
    model = fit.models[0][0]
    older = model.model_copy(update={"causes": (model.causes[0].model_copy(update={"at_risk": None}),)})
    risk = fit.model_copy(update={"models": ((older,),)}).predict(History.of(pd.DataFrame({"age": [32.0]})), [3])
    assert risk["upper"].item() == pytest.approx(poisson_limit(100 * 3, 3))
