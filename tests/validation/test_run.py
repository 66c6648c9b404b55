from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw
from benchmarks.awkward_cohorts import awkward
from cohortwatch.analysis.file import Analysis
from cohortwatch.analysis.plan import Plan
from cohortwatch.base import checked
from cohortwatch.errors import FitError, SpecError
from cohortwatch.models.registry import fit_model
from cohortwatch.models.resampling import Fitted, held_out
from cohortwatch.validation.comparing import Comparison, comparable
from cohortwatch.validation.folds import assign_folds
from cohortwatch.validation.ipcw import known_status
from cohortwatch.validation.metrics import auc, brier
from cohortwatch.validation.planning import default_plan
from cohortwatch.validation.predicting import requests_for
from cohortwatch.validation.run import execute
from cohortwatch.validation.sample import LandmarkWindow

COX = {"family": "cox", "covariates": "x"}
MARKER = {"name": "y", "random": "1"}
CLASSIFIER = {"family": "classifier", "markers": [MARKER | {"fixed": "x + time * group"}]}
JOINT = {"family": "joint", "covariates": "x", "markers": [MARKER]}
BINARY = JOINT | {"family": "binary"}


def analysis(model, **plan):
    return checked(
        Analysis,
        {"cohort": {}, "model": model, "validate": {"horizons": [3] * (model["family"] in ("cox", "joint")), **plan}},
    )


def value(validation, metric):
    return validation.metrics.loc[validation.metrics["metric"] == metric, "estimate"].iloc[0]


def test_a_horizon_past_follow_up_is_not_blamed_on_the_folds(simulated):
    with pytest.raises(SpecError, match=r"^The horizon is past follow-up"):
        execute(analysis(COX, method="k-fold", folds=2, horizons=[1e6]), simulated(60))


def test_a_class_models_risk_falls_for_those_who_have_stayed_free(simulated):
    lda, cohort = {"family": "lda", "covariates": "x"}, simulated(60)
    risks = execute(analysis(lda, method="apparent", as_of=[0, 2]), cohort).validation.risks
    both = risks[risks["outcome"] == cohort.event].pivot(index="id", columns="as_of", values="risk").dropna()
    assert (both[2] < both[0]).all()


@pytest.mark.parametrize(("method", "parts"), [("k-fold", 10), ("split", 2)])
def test_folds_have_their_share_of_each_outcome_and_site(simulated, method, parts):
    cohort = simulated(400)
    folds = assign_folds(Plan(method=method, test_share=0.5), cohort, 1)
    counts = pd.crosstab([cohort.outcomes["cause"], cohort.people["site"]], folds)
    assert counts.shape[1] == parts and (np.ptp(counts, axis=1) <= 1).all()
    assert (folds != assign_folds(Plan(method=method, test_share=0.5), cohort, 2)).any()


@pytest.mark.parametrize("method", ["k-fold", "leave-one-out", "split", "by-site"])
def test_each_risk_comes_from_a_fit_without_its_fold(simulated, method):
    cohort, asked = simulated(60), analysis(COX, method=method)
    risks, folds = execute(asked, cohort).validation.risks, assign_folds(asked.plan, cohort, 1)
    assert set(risks["id"]) == set(cohort.ids[folds >= 0])
    fit = fit_model(asked.model, cohort.take(folds != 0))
    direct = fit.predict(cohort.history(0, cohort.ids[folds == 0]), [3])
    assert risks.loc[risks["fold"] == 0, "risk"].to_numpy() == pytest.approx(direct["risk"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("model", [COX, CLASSIFIER, BINARY, JOINT], ids=lambda model: model["family"])
def test_a_persons_own_outcome_never_changes_his_prediction(simulated, model):
    cohort, asked = simulated(150), analysis(model, as_of=[1])
    person = cohort.outcomes.query("cause == 'none' and 1 < end < 4").index[0]
    changed = cohort.outcomes.copy()
    changed.loc[person, ["cause", "right"]] = "relapse", changed.loc[person, "end"]
    tables = []
    for one in (cohort, replace(cohort, outcomes=changed)):
        requests = {"risks": requests_for(asked.model, asked.plan, one)["risks"]}
        tables.append(held_out(Fitted(fit_model(asked.model, one), one), np.arange(150) % 2, requests)[0]["risks"])
    moved = (tables[0]["risk"] - tables[1]["risk"]).abs()
    assert moved[tables[0]["id"] == person].max() < 2e-4 < 2e-3 < moved.max()


@pytest.mark.parametrize("family", ["joint", "landmark", "stack"])
def test_the_later_values_and_outcomes_of_a_fold_leave_no_trace_in_its_risks(family):
    cohort, folds = awkward("serial correlation", people=200), np.arange(200) % 2
    held, values, outcomes = cohort.ids[folds == 0], cohort.measurements, cohort.outcomes.copy()
    outcomes.loc[held, ["cause", "right"]] = "none", np.inf
    later = values["id"].isin(held) & (values["time"] > 1)
    changed = replace(cohort, outcomes=outcomes, measurements=values.assign(value=values["value"] + 5 * later))
    risks = []
    for one in (cohort, changed):
        fitted = Fitted(cw.fit(one, family=family, covariates="age", markers=["y"]).result.fit, one)
        risks.append(fitted.without(folds == 0).predict(one.history(1, held), [3], False)["risk"].to_numpy())
    assert risks[0] == pytest.approx(risks[1], abs=1e-9)


def test_the_bootstrap_removes_the_optimism_of_noise(simulated):
    noise = {"family": "cox", "covariates": " + ".join(f"noise{n}" for n in range(12))}
    validation = execute(analysis(noise, method="bootstrap", resamples=40), simulated(120, noise=12)).validation
    line = validation.tables["optimism"].set_index("metric").loc["auc"]
    assert line["optimism"] > 0.06 and (line["resamples"], line["failed"]) == (40, 0)
    assert value(validation, "auc") == pytest.approx(line["apparent"] - line["optimism"])
    assert value(validation, "calibration_slope") < 0.8


@pytest.fixture
def failing(monkeypatch):
    """failing(people): refits fail unless they have one of the cohort's first `people`."""

    def arrange(people):
        def fit(spec, cohort, *settings, **more):
            if cohort.people["label"].astype(int).min() >= people:
                raise FitError("It did not converge.")
            return fit_model(spec, cohort, *settings, **more)

        monkeypatch.setattr("cohortwatch.models.resampling.fit_model", fit)

    return arrange


def test_failed_resamples_and_folds_are_counted_and_named(simulated, failing):
    cohort = simulated(100)
    failing(1)
    validation = execute(analysis(COX, method="bootstrap", resamples=30), cohort).validation
    failed = validation.tables["optimism"]["failed"].min()
    assert 0 < failed <= 15
    assert f"{failed} of 30" in validation.notes[0] and "did not converge" in validation.notes[0]
    validation = execute(analysis(COX), cohort).validation
    assert value(validation, "people") == 90 and "10 people, because 1 of 10 folds" in validation.notes[0]
    failing(0)
    with pytest.raises(FitError, match="10 of 10 folds"):
        execute(analysis(COX), cohort)


def test_each_site_predicts_the_others(simulated):
    cohort = simulated(300)
    pairs = execute(analysis(COX, method="by-site"), cohort).validation.tables["transfer"]
    north, south = (cohort.take(cohort.people["site"] == name) for name in ("north", "south"))
    external = execute(analysis(COX, method="external", cohort={}), north, south).validation
    found = pairs.query("metric == 'c_index'").set_index(["fitted_on", "scored_on"])["estimate"]
    assert len(found) == 6 and found["north", "south"] == pytest.approx(value(external, "c_index"))
    with pytest.raises(SpecError, match="'site' has 1"):
        execute(analysis(COX, method="by-site"), north)


def test_the_comparator_has_the_same_people_and_folds(simulated):
    cohort = simulated(200)
    late = (cohort.measurements["subject"] < 20) & (cohort.measurements["time"] < 2)
    covariates = cohort.covariates.assign(y_at_entry=cohort.covariates["y_at_entry"].mask(np.arange(200) < 20))
    cohort = replace(cohort, measurements=cohort.measurements[~late], covariates=covariates)
    run = execute(analysis(CLASSIFIER, method="k-fold", folds=3, as_of=[1, 2]), cohort)
    keys = ["id", "as_of", "outcome", "fold"]
    pd.testing.assert_frame_equal(run.validation.risks[keys], run.comparator.risks[keys])
    assert "x + y_at_entry" in run.comparator.notes[0] and "no marker value" in run.validation.notes[0]
    assert len(run.validation.visit_risks) == 2 * len(cohort.measurements)


def test_a_comparator_that_cannot_be_fitted_is_a_note(simulated):
    cohort = simulated(100)
    cohort = replace(cohort, covariates=cohort.covariates.drop(columns="y_at_entry"))
    run = execute(analysis({"family": "classifier", "markers": [MARKER | {"fixed": "time * group"}]}), cohort)
    assert run.comparator is None and "No baseline-only comparator" in run.validation.notes[-1]


def test_between_biopsies_both_estimates_match_true_times_out_of_sample(biopsied):
    cohort, times = biopsied(4000, 1)
    validation = execute(analysis(COX, folds=2, as_of=[2]), cohort).validation
    risks = validation.risks[validation.risks["outcome"] == cohort.event]
    own = times.loc[risks["id"]]
    exact = known_status(own["onset"] <= np.minimum(own["death"], 5))
    for name, measure in (("auc", auc), ("brier", brier)):
        found = [value(validation, name), value(validation, f"{name}_model_weighted")]
        assert found == pytest.approx([measure(risks["risk"].to_numpy(), exact).estimate] * 2, abs=0.02)


def test_leave_one_out_of_a_huge_cohort_is_refused(exact_cohort):
    with pytest.raises(SpecError, match="Choose k-fold"):
        execute(analysis(COX, method="leave-one-out"), exact_cohort(np.ones(20_001), 0, x=0.0))


def test_default_plans(simulated):
    small, large = simulated(1000), simulated(1001)
    classifier, joint = analysis(CLASSIFIER).model, analysis(JOINT).model
    assert (default_plan(classifier, small).method, default_plan(classifier, large).method) == (
        "leave-one-out",
        "k-fold",
    )
    assert default_plan(classifier, small).as_of == ()
    assert default_plan(joint, small) == Plan(method="k-fold", folds=5, as_of=(0.5, 1, 1.5, 2, 2.5, 3), horizons=(2,))
    assert default_plan(analysis(COX).model, small) == Plan(method="k-fold", folds=5, as_of=(0,), horizons=(5, 3, 2))


def test_models_are_compared_on_the_people_and_folds_that_they_share(simulated):
    cohort = simulated(300, noise=1)
    cohort.covariates.loc[cohort.ids[:30], "noise0"] = np.nan
    good, poor = (execute(analysis(COX | {"covariates": name}), cohort) for name in ("x", "noise0"))
    assert comparable(good, poor) and not comparable(good, execute(analysis(COX, folds=2), cohort))
    both = good.validation.risks.merge(poor.validation.risks, on=["id", "outcome"])
    assert (both["fold_x"] == both["fold_y"]).all()
    comparison = Comparison({"good": good.validation, "poor": poor.validation}, cohort)
    assert comparison.narrowed and [value(one, "people") for one in comparison.validations.values()] == [270, 270]
    difference = comparison.differences(LandmarkWindow(0, 3)).set_index("metric").loc["auc"]
    assert difference["lower"] > 0.1
    assert difference["estimate"] == pytest.approx(
        -np.diff([value(one, "auc") for one in comparison.validations.values()])[0]
    )
    people = comparison.by_group(LandmarkWindow(0, 3), "x").query("metric == 'people' and model == 'good'")["estimate"]
    assert len(people) == 3 and people.sum() == 270


@pytest.mark.slow
def test_workers_change_no_result(simulated, monkeypatch):
    monkeypatch.setattr("cohortwatch.models.resampling.worth_spreading", lambda seconds: True)
    one, two = (execute(analysis(COX, method="bootstrap", resamples=10), simulated(100), workers=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one.validation.metrics, two.validation.metrics)
