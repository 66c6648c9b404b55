"""The worklist and the Patient page give the same risk, and none past the model's reach."""

import pandas as pd
import pytest

import cohortwatch as cw
from cohortwatch.access.actor import local_actor
from cohortwatch.actions.approving import approve
from cohortwatch.clinic.assessment import assess, assess_on_record
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.review import close_review, review_of, scored_review
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.rules import Rules, save_rules
from cohortwatch.clinic.standing import under_surveillance
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo
from cohortwatch.present.patient.summary import summary_section as patient_summary
from cohortwatch.present.patient.what_if import what_if_section
from cohortwatch.present.review.reports import cohort_report
from cohortwatch.present.review.sections import summary_section
from cohortwatch.store.cached import run_of
from cohortwatch.store.runs import list_runs
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate
from cohortwatch.words import percent
from tests.clinic.clinic import AUGUST, JUNE, LAST_EVENT_DAY, QUESTION, Extract, approved, key_of, latest, load


def followed_for(extract, days_by_man):
    for man, days in days_by_man.items():
        extract.people.loc[man, "entry_date"] = pd.Timestamp(extract.cutoff) - pd.Timedelta(days=days)
        extract.psa[man, days - 5] = 5.0
    return extract


def on_patient_page(store, run, man):
    inputs = latest(store)
    found = assess(store, Patient.of(inputs.cohort(), key_of(store, man), inputs.rules), run, None, inputs.rules)
    return found.risk(found.ahead)["risk"] if found.looks_ahead else None


def test_the_worklist_agrees_with_the_patient_page_near_and_past_the_last_event(store):
    near = {f"B{n:02}": LAST_EVENT_DAY - 60 - 25 * n for n in range(10)}
    past = {"A01": LAST_EVENT_DAY - 10, "A02": LAST_EVENT_DAY + 200}
    run = approved(store, load(store, followed_for(Extract(JUNE), near | past)))
    review = scored_review(latest(store))
    risks = review.scores.set_index("id")["risk"]
    for man in ("A00", "B00", "B07", "B09", *past):
        expected = on_patient_page(store, run, man)
        assert (expected is None) == (man in past)
        assert risks.get(key_of(store, man)) == (expected and pytest.approx(expected, rel=1e-3))
    assert summary_section(review.totals).notes[0].startswith("No risk for 2 under surveillance")


@pytest.mark.parametrize(("days", "scored"), [(2000, 60), (LAST_EVENT_DAY + 200, 0)])
def test_a_review_closes_when_the_horizon_is_past_a_cox_models_follow_up_for_everyone(store, days, scored):
    june = Extract(JUNE)
    model = {"model": {"family": "cox", "covariates": "1"}}
    (run,) = Demo("clinic", [june.records()], {"main": QUESTION}, [("main", model)]).save(store)
    approve(store, local_actor(), run_of(store, run), "Team")
    save_rules(store, "clinic", "main", {"horizon": 20})
    load(store, followed_for(Extract(AUGUST), dict.fromkeys(june.people.index.drop("A99"), days)))
    close_review(latest(store), "Team")
    review = review_of(latest(store))
    assert review.closed and review.totals.scored == scored
    warnings = cohort_report(latest(store), review).sections[0].warnings
    assert any("No risk for 60" in one for one in warnings) == (scored == 0)


def test_those_who_have_left_without_an_event_are_not_under_surveillance():
    cohort = simulate(SurveillanceDesign(men=80, loss_rate=0.1, as_reported=True), seed=1).cohort
    times = under_surveillance(cohort, Rules())
    assert "lost" in set(cohort.people["status"])
    assert set(times.index) == set(cohort.ids[cohort.people["status"] == "active"])
    assert (cohort.about.date_at(cohort.people["entry_date"][times.index], times) == "2025-12-31").all()


def test_python_gives_the_horizon_that_was_asked_or_a_blank():
    people = pd.DataFrame({"id": list("abcdef"), "end": [1, 2, 3, 4, 5, 5], "status": [1, 1, 1, 1, 0, 0]})
    model = cw.fit(cw.load(subjects=people, end="end", outcome="status", events={"death": [1]}, no_event=[0]))
    with pytest.warns(cw.CohortwatchWarning, match="ends at 5"):
        near = model.predict(as_of=2.5, horizons=[1, 2.5, 3], ids=["e"])
    assert list(near["horizon"]) == [1, 2.5, 3]
    assert list(near["risk"].notna()) == [True, True, False]


def test_a_model_reaches_past_its_last_event_as_far_as_ten_were_tested(store):
    june = Extract(JUNE)
    del june.biopsies["A99", 3000], june.biopsies["A99", LAST_EVENT_DAY]
    june.biopsies["A99", 400] = "upgraded"
    june.biopsies |= {(f"A{n:02}", 560 - n): "negative" for n in range(12)}
    assert RiskModel.stored(store, approved(store, load(store, june)).id).reach == pytest.approx(551 / 365.25)


def test_a_result_that_the_model_discounts_gives_no_reassuring_figure(store):
    june = Extract(JUNE)
    june.psa["A03", max(june.days_of("A03"))] = 90.0
    run = approved(store, load(store, june))
    review, key = scored_review(inputs := latest(store)), key_of(store, "A03")
    assert review.reasons[["id", "reason"]].to_numpy().tolist() == [[key, "Repeat this test"]]
    assert key not in set(review.scores["id"])
    figures = patient_summary(assess_on_record(inputs, Patient.of(inputs.cohort(), key, inputs.rules), run)).figures
    assert figures[0].label == "Repeat this test" and not any("%" in figure.value for figure in figures)
    other = assess_on_record(inputs, Patient.of(inputs.cohort(), key_of(store, "A04"), inputs.rules), run)
    assert set(what_if_section(other, "psa", 90.0).tables[0].frame.iloc[-1, 1:]) == {"Repeat this test"}


def test_a_risk_of_zero_for_want_of_events_says_how_high_it_could_be(store):
    question = pbc.QUESTIONS["survival"].model_copy(update={"origin": "age"})
    plan = {"model": {"family": "cox", "covariates": "strata(sex)"}}
    Demo("pbc", [pbc.records()], {"survival": question}, [("survival", plan)]).save(store)
    inputs = review_inputs(store, "pbc")
    cohort, run = inputs.cohort(), run_of(store, list_runs(store, "pbc")[0].id)
    men = cohort.ids[(cohort.covariates["sex"] == "m") & (cohort.outcomes["cause"] == "none")]
    found = [assess(store, Patient.of(cohort, man, inputs.rules), run, None, inputs.rules) for man in men]
    lines = [(one.risk(one.ahead), " ".join(one.warnings)) for one in found if len(one.risks)]
    assert {line["risk"] == 0 for line, _ in lines} == {True, False}
    for line, said in lines:
        assert (f"could be as high as {percent(line['upper'])}" in said) == (line["risk"] == 0)
