"""The landmark and stack families, what is chosen from the data, and a marker's direction."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import tomli_w

import cohortwatch as cw
from benchmarks.awkward_cohorts import LIMIT, awkward, many_markers
from benchmarks.default_model import PBC_MARKERS, against_landmark_cox
from benchmarks.landmark_cox import accuracy
from cohortwatch.cohort.asking import ask
from cohortwatch.demos import pbc
from cohortwatch.errors import DataError, FitError
from cohortwatch.models.joint.choices import with_choices
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.landmark.layout import LandmarkLayout
from cohortwatch.models.registry import fit_model, proposed_model
from cohortwatch.models.spec import Marker
from cohortwatch.models.stack.weighting import Forecasts
from cohortwatch.models.transforms import with_chosen_transforms
from cohortwatch.numerics.landmark.hazard import HazardTerms
from cohortwatch.paths import ROOT
from cohortwatch.validation.sample import LandmarkWindow


@cache
def liver():
    return ask(pbc.records(), pbc.QUESTIONS["survival"])


@cache
def stack():
    return cw.fit(liver(), covariates="age", markers=["bili", "albumin"])


def with_values(source, marker, change):
    """A cohort or a history in which one marker's values are changed."""
    table = source.measurements
    own = table["marker"] == marker
    return replace(source, measurements=table.assign(value=table["value"].mask(own, change(table[own]))))


@pytest.mark.parametrize(
    ("settings", "family"),
    [
        ({"markers": ["bili"]}, "stack"),
        ({"markers": ["bili", {"name": "albumin"}]}, "joint"),
        ({"markers": ["bili"], "inference": "bayes"}, "joint"),
        ({"markers": ["bili"], "covariates": "strata(sex)"}, "joint"),
        ({"published": "prias"}, "joint"),
        ({"covariates": "age"}, "cox"),
    ],
)
def test_the_stack_is_the_default_for_markers_given_by_name_alone(settings, family):
    assert proposed_model(liver(), settings)["family"] == family


def test_a_stack_is_the_weighted_mean_of_its_members_and_shows_them_on_their_chosen_scales():
    fit, history = stack().result.fit, liver().history(2, liver().at_risk(2)[:20])
    mean = sum(weight * one.predict(history, [3])["risk"] for weight, one in zip(fit.weights, fit.members, strict=True))
    assert fit.predict(history, [3])["risk"].to_numpy() == pytest.approx(mean)
    estimates = stack().estimates.set_index(["part", "term"])["estimate"]
    assert estimates["weight"].to_dict() == pytest.approx(dict(zip(["joint", "landmark"], fit.weights, strict=True)))
    assert estimates["event", "value(log(bili))"] > 0 > estimates["event", "value(albumin)"]
    assert estimates["landmark: event", "last(log(bili))"] > 0
    assert "bili on the log scale" in " ".join(stack().notes)


def test_an_analysis_file_takes_markers_by_name_alone_as_python_does(tmp_path):
    cohort = {"subjects": str(ROOT / "data/pbc/subjects.csv"), "visits": str(ROOT / "data/pbc/visits.csv")}
    cohort |= {"time": "year", "end": "years", "outcome": "status", "events": {"failure": ["death", "transplant"]}}
    cohort |= {"no_event": ["alive"]}
    (path := tmp_path / "a.toml").write_text(
        tomli_w.dumps({"cohort": cohort, "model": {"markers": ["bili", "ascites"]}})
    )
    pd.testing.assert_frame_equal(
        cw.run(path).estimates, cw.fit(cw.load(**cohort), markers=["bili", "ascites"]).estimates
    )


@pytest.mark.parametrize("family", ["joint", "binary", "classifier"])
def test_every_estimate_of_a_marker_shows_the_scale_that_was_chosen(family):
    model = cw.fit(liver(), family=family, covariates="age", markers=["bili"])
    for table in (model.estimates, model.summary().table):
        own = (table["part"] == "bili") | table["term"].str.contains("bili")
        assert (table["scale"] == np.where(own, "log(bili)", "")).all()


def test_a_refit_learns_its_weights_and_scales_from_its_own_people():
    fit = stack().result.fit
    logged = with_values(liver().take(np.arange(200)), "bili", lambda own: np.log(own["value"]))
    refit = fit_model(fit.spec, logged, start=fit)
    assert (fit.spec.markers[0].transform, refit.spec.markers[0].transform) == ("log", "none")
    assert refit.joint_weight != fit.joint_weight


def test_weights_follow_the_better_member_and_stay_near_equal_on_little_evidence():
    rng = np.random.default_rng(0)

    def weight(people):
        truth = rng.uniform(0.05, 0.6, people)
        risks = np.c_[rng.permutation(truth), truth]
        return Forecasts(np.arange(people), risks, 1.0 * (rng.random(people) < truth), np.ones(people)).second_weight()

    assert weight(20_000) > 0.95
    assert 0.4 < np.mean([weight(10) for _ in range(30)]) < 0.7


def test_the_landmark_model_stands_alone_where_the_joint_model_does_not_suit_or_fails(monkeypatch):
    dense = cw.fit(awkward("300 values a person", people=80), markers=["y"])
    assert [member.spec.family for member in dense.result.fit.members] == ["landmark"]
    assert "over 50 values" in " ".join(dense.notes)

    def failing(*given, **settings):
        raise FitError("It did not converge.")

    monkeypatch.setattr("cohortwatch.models.joint.fitting.fit_with_optimum", failing)
    alone = cw.fit(liver(), markers=["bili"])
    assert "stands alone. It did not converge." in " ".join(alone.notes)
    lines = alone.result.fit.trajectories(liver().history(3, ["2"]), np.array([1.0, 3]))
    assert ((lines["lower"] < lines["fitted"]) & (lines["fitted"] < lines["upper"])).all()
    assert lines["fitted"].between(0.7, 2.5).all()


def test_the_landmark_model_finds_three_markers_among_200_with_values_missing():
    cohort = many_markers(people=400, markers=200)
    cohort = replace(cohort, measurements=cohort.measurements.sample(frac=0.7, random_state=0).sort_index())
    strengths = cw.fit(cohort, family="landmark", markers=cohort.markers).result.fit.strengths()
    assert {marker.name for marker in sorted(strengths, key=strengths.get)[-3:]} == {"m0", "m1", "m2"}


def test_recalibration_takes_the_new_cohorts_rate_and_keeps_the_effects():
    fit, cohort = stack().result.fit, liver()
    spared = (cohort.outcomes["cause"] != "none") & (np.arange(len(cohort)) % 2 == 0)
    outcomes = cohort.outcomes.assign(cause=cohort.outcomes["cause"].mask(spared, "none"))
    again = fit.recalibrated(replace(cohort, outcomes=outcomes.assign(right=outcomes["right"].mask(spared, np.inf))))
    history = cohort.history(2, cohort.at_risk(2))
    before, after = (-np.log1p(-one.landmark.predict(history, [1])["risk"]) for one in (fit, again))
    assert 0.35 < (after / before).median() < 0.65
    assert np.corrcoef(np.log(before), np.log(after))[0, 1] > 0.999


@pytest.mark.parametrize("unit", [1, 1e-3, 1e3])
@pytest.mark.parametrize("stray", [None, 0, -0.01])
def test_neither_the_unit_nor_a_stray_value_changes_a_transform(unit, stray):
    cohort = liver()
    for name in ("bili", "albumin"):
        cohort = with_values(
            cohort, name, lambda own: unit * own["value"].mask((np.arange(len(own)) == 3) & (stray is not None), stray)
        )
    markers = [Marker(name=name, choose=["transform"]) for name in ("bili", "albumin", "ascites")]
    assert [marker.transform for marker in with_chosen_transforms(markers, cohort)] == ["log", "none", "none"]


def test_a_proposed_models_risks_bear_a_zero_in_any_unit():
    def risks(unit):
        cohort = with_values(liver(), "bili", lambda own: unit * own["value"].mask(np.arange(len(own)) == 3, 0))
        return cw.fit(cohort, family="joint", markers=["bili"]).predict(2, [3])["risk"].to_numpy()

    assert risks(1e3) == pytest.approx(risks(1e-3), abs=0.01)


@pytest.mark.parametrize("name", ["bili", "albumin"])
def test_a_stray_zero_changes_neither_the_trend_nor_the_errors(name):
    def chosen(cohort):
        spec = JointSpec(markers=with_chosen_transforms([JointSpec.propose_marker(cohort, name)], cohort))
        return with_choices(spec, cohort).markers

    assert chosen(with_values(liver(), name, lambda own: own["value"].mask(np.arange(len(own)) == 7, 0))) == chosen(
        liver()
    )


def test_a_bend_and_heavy_tails_are_chosen_only_where_the_data_have_them():
    bent, straight = (awkward(kind, people=250) for kind in ("an early bend", "a competing exit"))
    heavy = with_values(
        straight, "y", lambda own: own["value"] + 0.3 * np.random.default_rng(0).standard_t(3, len(own))
    )
    chosen = [cw.fit(one, family="joint", markers=["y"]).result.fit.spec.markers[0] for one in (bent, straight, heavy)]
    assert chosen[0].fixed.startswith("ns(")
    assert (chosen[1].fixed, chosen[1].random, chosen[1].distribution) == ("time", "time", "normal")
    assert chosen[2].distribution == "logistic"


def test_slopes_that_follow_from_levels_are_still_chosen():
    cohort, rng = awkward("a competing exit", people=250), np.random.default_rng(0)
    size = rng.normal(size=len(cohort))
    growing = with_values(cohort, "y", lambda own: size[own["subject"]] * (1 + own["time"]) + rng.normal(size=len(own)))
    spec = JointSpec(markers=[{"name": "y", "choose": ["trend"]}])
    assert with_choices(spec, growing).markers[0].random == "time"


@pytest.mark.parametrize("copy", [lambda value: value, lambda value: (17.1 * value).round(1), np.log])
def test_a_copied_marker_is_refused_by_name(copy):
    table = liver().measurements
    own = table[table["marker"] == "bili"]
    both = pd.concat([table, own.assign(marker="twin", value=copy(own["value"]))]).sort_values(["subject", "time"])
    with pytest.raises(DataError, match="'bili' and 'twin' are copies"):
        cw.fit(replace(liver(), measurements=both), markers=["albumin", "bili", "twin"])


@pytest.mark.slow
def test_the_default_beats_a_landmark_cox_model_on_pbc():
    own, peer, ratio = against_landmark_cox(liver(), {"bili": "log", "albumin": "none"}, "age", [1, 3, 5], 3)
    assert own > peer + 1
    assert 0.85 < ratio < 1.18


def test_an_early_bend_that_everyone_shares_leaves_the_landmark_models_risks_alone():
    straight = awkward("a competing exit", people=300)
    bent = with_values(straight, "y", lambda own: own["value"] + 3 * (own["time"] == 0))
    fits = [cw.fit(one, family="landmark", markers=[{"name": "y"}]) for one in (straight, bent)]
    plain, despite = (one.predict(1, [3])["risk"].to_numpy() for one in fits)
    assert np.abs(despite - plain).mean() < 0.003
    course = fits[1].result.fit.trajectories(bent.history(1), np.array([0.0, 1])).groupby("time")["fitted"].mean()
    assert course[0] - course[1] == pytest.approx(3, abs=0.2)


@cache
def near_a_limit():
    return cw.fit(awkward(LIMIT), family="landmark", markers=[{"name": "y"}]).result.fit


def test_the_landmark_model_predicts_who_will_reach_a_limit():
    new, landmarks = awkward(LIMIT, seed=2, people=4000), [1, 2, 4, 6]
    risks = near_a_limit().predict(new.history_at_landmarks(landmarks), [3], False)
    score = accuracy({"own": risks}, new, [LandmarkWindow(as_of, 3) for as_of in landmarks]).loc["own"]
    assert score["scaled_brier"] > 60
    assert 0.9 < score["observed_over_expected"] < 1.1


def test_small_cohorts_do_not_overstate_the_risk_of_those_far_from_a_limit():
    new, landmarks = awkward(LIMIT, seed=99, people=8000), [0, 1, 2, 4, 6]
    history, small = new.history_at_landmarks(landmarks), (awkward(LIMIT, seed, 300) for seed in range(1, 11))
    fits = [cw.fit(one, family="landmark", covariates="age", markers=["y"]).result.fit for one in small]
    tables = {str(number): fit.predict(history, [3], False) for number, fit in enumerate(fits)}
    scores = accuracy(tables, new, [LandmarkWindow(as_of, 3) for as_of in landmarks])
    assert scores["observed_over_expected"].mean() == pytest.approx(1, abs=0.05)


def test_seeing_those_who_grow_more_often_does_not_pass_for_an_early_bend():
    assert np.abs(near_a_limit().layout.markers.bends).max() < 0.1


def test_a_missed_visit_is_no_good_news_though_only_the_well_stopped_coming():
    cohort = awkward("serial correlation")
    table, outcomes = cohort.measurements, cohort.outcomes
    last_seen = np.where((outcomes["cause"] == "none") & (np.arange(len(cohort)) % 2 == 0), 1, np.inf)
    stopping = replace(cohort, measurements=table[table["time"] <= last_seen[table["subject"]]])
    seen = cohort.history(4, cohort.at_risk(4))
    unseen = replace(seen, measurements=seen.measurements[seen.measurements["time"] <= 2])
    fit = cw.fit(stopping, family="landmark", markers=[{"name": "y"}]).result.fit
    overdue, attending = (fit.curves(history, np.array([5.0])).mean() for history in (unseen, seen))
    assert overdue > 0.75 * attending


def test_a_stored_layout_that_names_no_knee_has_none():
    layout = LandmarkLayout(**{name: value for name, value in near_a_limit().layout if name != "has_knee"})
    terms = layout.terms(pd.DataFrame(index=range(2)), np.array([3.0, 3]), np.zeros((2, 1, 6)))
    coefficients = near_a_limit().hazards[0].coefficients[1:]
    assert np.log(terms.rates(coefficients)) == pytest.approx(terms.linear_predictor(coefficients))


@pytest.fixture
def steps(monkeypatch):
    taken, derivatives = [], HazardTerms.derivatives
    monkeypatch.setattr(HazardTerms, "derivatives", lambda *given: taken.append(1) or derivatives(*given))
    return taken


def test_the_search_does_not_swing_about_the_knee(steps):
    cw.fit(liver(), family="landmark", covariates="age + sex", markers=list(PBC_MARKERS))
    assert len(steps) < 20


def test_the_search_does_not_creep_where_biopsies_miss(steps):
    cw.fit(cw.simulate_surveillance(men=2000, sensitivity=0.75), family="landmark", markers=["psa"])
    assert len(steps) < 30


def test_a_marker_that_never_changes_has_no_slopes_and_no_trend():
    cohort = with_values(liver(), "albumin", lambda own: own.groupby("subject")["value"].transform("first"))
    model = cw.fit(cohort, markers=["bili", "albumin"])
    assert model.result.fit.joint.spec.marker_names == ["bili"]
    assert "leaves out 'albumin': nobody's value ever changes" in " ".join(model.notes)
    assert not re.search("albumin[^;.]*trend", " ".join(model.notes))
    estimates = model.estimates
    own = estimates[estimates["term"].str.contains("albumin")]
    assert not own["term"].str.contains("slope").any()
    assert 0 < own["estimate"].abs().max() < 10


def test_hundreds_of_visits_a_person_are_thinned_for_alarms_but_all_count_in_the_risks():
    cohort = awkward("300 values a person", people=100)
    model = cw.fit(cohort, markers=["y"]).validate(method="apparent", as_of=[2], horizons=[3])
    visits = model.result.validation.visit_risks
    assert 50 < visits.groupby("id")["as_of"].nunique().max() <= 150
    assert "judged at the first in each 0.1 years" in " ".join(model.notes)
    line = visits.iloc[60]
    direct = model.result.fit.predict(cohort.history(line["as_of"], [line["id"]]), [3], False)
    assert line["risk"] == pytest.approx(direct.set_index("outcome").loc[line["outcome"], "risk"])
