"""The stopping rule and lead time, worked by hand on six people, and through a whole run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import f, ttest_rel

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import checked
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.errors import SpecError
from cohortwatch.studies import screening_cohort as simulator
from cohortwatch.validation import screening_tables
from cohortwatch.validation.lead_time import equal_leads, figures, lead_curve, lead_table
from cohortwatch.validation.run import execute
from cohortwatch.validation.screening import CaseDefinition, Rule, holding, nearest_corner, screening_of

PEOPLE = pd.DataFrame(
    {"id": list("abcdef"), "status": ["high", "low", "low", "no", "no", "no"], "end": [60, 48, 24, 120, 60, 60]}
)
COHORT = ask(
    make_records(Metadata(time_unit="months"), PEOPLE),
    Question(events={"high": ("high",), "low": ("low",)}, no_event=("no",)),
)
VISITS = [
    ("a", 0, 0.1, 0.1),
    ("a", 12, 0.3, 0.2),
    ("a", 24, 0.1, 0.8),
    ("b", 0, 0.4, 0.3),
    ("b", 36, 0.0, 0.1),
    ("c", 0, 0.1, 0.2),
    ("c", 24, 0.0, 0.9),
    ("d", 0, 0.0, 0.1),
    ("d", 48, 0.1, 0.5),
    ("e", 0, 0.2, 0.2),
    ("f", 0, 0.0, 0.1),
]
RISKS = pd.DataFrame(VISITS, columns=["id", "as_of", "high", "low"]).melt(["id", "as_of"], None, "outcome", "risk")
BOTH = screening_of(RISKS, COHORT, CaseDefinition(("high", "low")))


def test_the_first_alarm_decides_and_the_day_of_diagnosis_is_too_late():
    table = BOTH.alarms(0.5).table()
    assert list(table["called"]) == ["high", "high", "none", "low", "none", "none"]
    assert list(table["lead_time"].fillna(-1)) == [48, 48, -1, -1, -1, -1]
    assert list(table["risk"]) == pytest.approx([0.5, 0.7, 0.3, 0.6, 0.4, 0.1])
    assert list(screening_tables.confusion(BOTH.alarms(0.5))["people"]) == [2, 0, 1, 0, 1, 0, 1, 1, 0]
    assert list(screening_tables.rates(BOTH.alarms(0.5)).values()) == pytest.approx([2 / 3] * 3)
    assert screening_tables.auc_of(BOTH).estimate == pytest.approx(7 / 9)


def test_lead_time_comes_with_its_cost():
    found = figures(BOTH.alarms(0.5), "months")
    assert (found["caught"], found["mean_lead"], found["lead_per_case"]) == (2, 48, 32)
    assert (found["person_years"], found["false_alarm_rate"]) == (20, 5)
    curve = lead_curve(BOTH, "months")
    assert curve[["lead_per_case", "false_alarm_rate"]].iloc[[0, -1]].to_numpy().tolist() == [[0, 0], [44, 15]]


def test_models_are_compared_among_the_cases_that_all_caught():
    alarms = {"strict": BOTH.alarms(0.65), "eager": BOTH.alarms(0.15)}
    table = lead_table(alarms, "months")
    assert table[["caught", "shared_cases", "shared_lead", "difference"]].to_numpy().tolist() == [
        [2, 2, 42, 0],
        [3, 2, 54, 12],
    ]
    assert table["p_value"][0] == pytest.approx(ttest_rel([36, 48], [60, 48]).pvalue)
    assert screening_tables.changes_table(alarms, [("strict", "eager")]).iloc[0, -4:].tolist() == [1, 0, 2, 0]
    assert list(screening_tables.reclassified(*alarms.values())["id"]) == list("acde")


def test_the_test_of_equal_leads_is_the_corrected_block_analysis_of_variance():
    leads = np.random.default_rng(0).normal([5, 5.3, 6], [0.2, 1, 2], (12, 3))
    residuals = leads - leads.mean(axis=0) - leads.mean(axis=1, keepdims=True) + leads.mean()
    statistic = 12 * leads.mean(axis=0).var(ddof=1) / ((residuals**2).sum() / 22)
    spreads = np.linalg.eigvalsh(np.cov(residuals.T))
    epsilon = spreads.sum() ** 2 / (2 * (spreads**2).sum())
    assert equal_leads(leads) == pytest.approx(f.sf(statistic, 2 * epsilon, 22 * epsilon))
    assert np.isnan(equal_leads(leads[:, [0, 0]]))


def test_a_horizon_ends_follow_up_and_makes_later_cases_controls():
    early = screening_of(RISKS, COHORT, CaseDefinition(("high", "low"), 50))
    assert (list(early.case), list(early.end)) == ([False, True, True, False, False, False], [50, 48, 24, 50, 50, 50])


def test_an_alarm_after_the_last_negative_biopsy_is_not_called_false():
    question = Question(biopsy_events={"low": ("low",)}, biopsy_no_event=("no",))
    outcomes = COHORT.outcomes.assign(left=[0, 0, 0, 36, 0, 60], cause=["low"] * 3 + ["none"] * 3)
    by_biopsy = screening_of(RISKS, replace(COHORT, question=question, outcomes=outcomes), CaseDefinition(("low",)))
    assert list(by_biopsy.alarms(0.2).raised[3:]) == [False, True, False]
    assert figures(by_biopsy.alarms(0.2), "months")["person_years"] == 8


def test_someone_whom_a_model_cannot_score_is_never_flagged():
    everyone = pd.Series(0, index=COHORT.ids)
    assert list(screening_of(RISKS[RISKS["id"] != "a"], COHORT, BOTH.target, everyone).alarms(0).raised) == [
        0,
        *[1] * 5,
    ]


def test_a_cutoff_comes_from_the_training_people_of_its_block():
    case = np.array([False, False, True])
    training = {0: (np.array([0.1, 0.2, 0.9]), case), 1: (np.array([0.3, 0.4, 0.9]), case)}
    folded = replace(BOTH, fold=np.array([0, 1, 10, 11, 0, 2]), training=training)
    assert list(folded.cutoffs(Rule("specificity", 0.6))) == pytest.approx([0.2, 0.4, 0.2, 0.4, 0.2, np.inf])
    assert list(folded.cutoffs(Rule("corner"))[:2]) == pytest.approx([0.55, 0.65])
    assert holding(np.array([0.1, 0.2]), 0.9) == np.inf
    assert nearest_corner(BOTH.highest, BOTH.case) == pytest.approx(0.65)


def run_of(cohort, markers=simulator.STUDY_MARKERS, family="classifier", **plan):
    tables = {"cohort": dict(cohort.question), "model": {"family": family, "markers": markers}, "validate": plan}
    return execute(checked(Analysis, tables), cohort, compare=False)


@pytest.fixture(scope="module")
def study():
    return ask(simulator.simulate_study(4, men=100, unequal_visits=True), simulator.STUDY_QUESTION)


def test_every_subset_is_fitted_on_the_same_folds_and_people(study):
    never = (study.measurements["id"] == study.ids[-1]) & (study.measurements["marker"] == "fti")
    study = replace(study, measurements=study.measurements[~never])
    tables = run_of(study, method="k-fold", folds=4, subsets=True).validation.tables
    alone = run_of(study, simulator.STUDY_MARKERS[1:2], method="k-fold", folds=4).validation.visit_risks
    assert list(tables["subset_risks"].query("model == 'fti'")["risk"]) == pytest.approx(list(alone["risk"]))
    assert list(tables["alarms"].groupby("model").size()) == [100] * 7
    auc = tables["screening_auc"].set_index("model")["auc"]
    assert auc["lpsa"] > auc["fti"] > auc["bmi"]
    assert len(tables["marker_added"]) == 9


def test_a_held_specificity_is_held_where_one_half_is_not(study):
    sample = replace(study, question=study.question.model_copy(update={"sampling": "case-control"}))
    table = run_of(sample, specificity=0.9).validation.tables["screening"].set_index("rule")["specificity"]
    assert table["cutoff 0.5"] < 0.85
    assert 0.9 <= table["specificity 0.9"] < 0.93


def test_a_specificity_that_so_few_cannot_hold_is_noted(study):
    assert "no alarm is raised" in run_of(study, method="split", specificity=0.99).validation.notes[-1]


def test_a_populations_risks_are_not_tested_against_a_case_control_sample(study):
    sample = replace(study, question=study.question.model_copy(update={"sampling": "case-control"}))
    for prior, tested in (({study.event: 0.1}, False), (None, True)):
        model = {"family": "classifier", "markers": [{"name": "lpsa"}], "prior": prior}
        analysis = checked(Analysis, {"cohort": dict(sample.question), "model": model, "validate": {}})
        table = execute(analysis, sample, compare=False).validation.tables["screening_auc"]
        assert table["hosmer_lemeshow_p"].notna().item() == tested


def test_a_model_of_time_to_the_event_has_a_lead_time(study):
    tables = run_of(study, [{"name": "lpsa"}], "joint", method="apparent", horizons=[3]).validation.tables
    assert tables["screening"]["rule"][0] == "specificity 0.8"
    assert tables["lead_time"]["mean_lead"].item() >= 1


@pytest.mark.parametrize(
    ("plan", "words"), [({"cutoff": 0.3, "specificity": 0.9}, "not both"), ({"alarm_for": ["gout"]}, "Choose among")]
)
def test_a_rule_that_makes_no_sense_is_refused(study, plan, words):
    with pytest.raises(SpecError, match=words):
        run_of(study, method="apparent", **plan)
