"""A person's cutoff, like his risks, owes nothing to his own outcome or later values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import checked
from cohortwatch.cohort.asking import ask
from cohortwatch.models.resampling import Fitted
from cohortwatch.studies import screening_cohort as simulator
from cohortwatch.validation import training_risks
from cohortwatch.validation.run import execute
from cohortwatch.validation.screening import CaseDefinition, Rule, folds_of, holding
from cohortwatch.validation.screening_run import screenings

CLASSIFIER = {"family": "classifier", "markers": [{"name": "lpsa"}, {"name": "fti"}]}
SPLINE = {"family": "classifier", "markers": [{"name": "lpsa", "fixed": "ns(time, 2) * group"}]}
JOINT = {"family": "joint", "markers": [{"name": "lpsa"}]}
K_FOLD = {"method": "k-fold", "folds": 3}


def cohort_of(seed):
    return ask(simulator.simulate_study(seed, men=80), simulator.STUDY_QUESTION)


def run_of(cohort, model, plan, external=None):
    tables = {"cohort": dict(cohort.question), "model": model, "validate": plan | {"specificity": 0.8}}
    return execute(checked(Analysis, tables), cohort, external, compare=False)


def first_screening(run, cohort):
    people = folds_of(run.validation.visit_risks)
    return next(
        iter(screenings(run.analysis.model, run.validation, cohort, CaseDefinition(cohort.causes), people).values())
    )


@pytest.mark.parametrize(
    ("model", "plan"),
    [
        (CLASSIFIER | {"elimination": True}, {"method": "leave-one-out"}),
        (SPLINE, K_FOLD),
        (CLASSIFIER, {"method": "split"}),
        (JOINT, K_FOLD | {"as_of": [3], "horizons": [3]}),
    ],
)
def test_own_outcome_and_later_values_change_neither_risks_nor_cutoff(model, plan, monkeypatch):
    cohort, turn = cohort_of(2), np.arange(80)
    ends = np.random.default_rng(0).uniform(4, 20, 80)
    timed = cohort.outcomes.assign(
        end=ends, left=ends, right=np.where(cohort.outcomes["cause"] == "none", np.inf, ends)
    )
    values = cohort.measurements
    cohort = replace(cohort, outcomes=timed, measurements=values[values["time"] < values["id"].map(timed["end"])])
    folds = np.where(turn % 3, -1, 0) if plan["method"] == "split" else turn % plan.get("folds", 80)
    monkeypatch.setattr("cohortwatch.validation.folds.assign_folds", lambda *_: folds)
    him = cohort.ids[(folds >= 0) & (cohort.outcomes["cause"] != "none")][0]
    outcomes, values = cohort.outcomes.copy(), cohort.measurements.copy()
    outcomes.loc[him, ["cause", "right"]] = "none", np.inf
    values.loc[(values["id"] == him) & (values["time"] > 3), "value"] += 2
    found = []
    for one in (cohort, replace(cohort, outcomes=outcomes, measurements=values)):
        screening = first_screening(run_of(one, model, plan), one)
        at = screening.ids.get_loc(him)
        cutoffs = [screening.cutoffs(rule)[at] for rule in (Rule("specificity", 0.8), Rule("corner"))]
        found.append([*cutoffs, *screening.risk[(screening.person == at) & (screening.time <= 3)]])
    assert len(found[0]) == 4
    # A classifier's refits start from the whole cohort's fit, so they agree to the optimiser's tolerance.
    assert found[0] == pytest.approx(found[1], abs=1e-9 if model is JOINT else 2e-4)


def test_the_fast_route_gives_the_risks_of_fitting_each_training_set(monkeypatch):
    fast = run_of(cohort_of(2), CLASSIFIER, K_FOLD).validation.tables["training_risks"]
    monkeypatch.setattr(training_risks, "_at_once", lambda *_: None)
    slow = run_of(cohort_of(2), CLASSIFIER, K_FOLD).validation.tables["training_risks"]
    pd.testing.assert_frame_equal(fast, slow, atol=2e-4)
    assert len(fast) == 2 * 80


def test_an_external_cohort_is_judged_by_the_development_cohorts_cutoff():
    own = cohort_of(2)
    apparent = first_screening(run_of(own, CLASSIFIER, {"method": "apparent"}), own)
    plan = {"method": "external", "cohort": dict(own.question)}
    alarms = run_of(own, CLASSIFIER, plan, cohort_of(3)).validation.tables["alarms"]
    assert list(alarms["cutoff"].unique()) == pytest.approx([holding(apparent.highest[~apparent.case], 0.8)])


def test_cutoffs_take_no_further_refits_and_a_sample_of_a_large_cohort(monkeypatch):
    refits, refit = [], Fitted.refit
    monkeypatch.setattr(Fitted, "refit", lambda *given: refits.append(1) or refit(*given))
    monkeypatch.setattr(training_risks, "ENOUGH_PEOPLE", 30)
    table = run_of(cohort_of(2), SPLINE, K_FOLD).validation.tables["training_risks"]
    assert (len(refits), list(table.groupby("block").size())) == (3, [30] * 3)
