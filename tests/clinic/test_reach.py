"""The worklist and the Patient page give the same risk, and none past the model's last event."""

import pandas as pd
import pytest

from cohortwatch.clinic.review import close_review, review_of, scored_review
from cohortwatch.clinic.rules import save_rules
from cohortwatch.demos.demo import Demo
from cohortwatch.present.patient.assessment import assess
from cohortwatch.present.patient.person import Patient
from cohortwatch.present.review.reports import cohort_report
from cohortwatch.present.review.sections import summary_section
from cohortwatch.store.approvals import approve
from cohortwatch.store.cached import run_of
from tests.clinic.clinic import AUGUST, JUNE, LAST_EVENT_DAY, QUESTION, Extract, approved, key_of, latest, load


def followed_for(extract, days_by_man):
    for man, days in days_by_man.items():
        extract.people.loc[man, "entry_date"] = pd.Timestamp(extract.cutoff) - pd.Timedelta(days=days)
        extract.psa[man, days - 5] = 5.0
    return extract


def on_patient_page(store, run, man):
    inputs = latest(store)
    found = assess(store, Patient.of(inputs.cohort(), key_of(store, man)), run, None, inputs.rules.horizon)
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
    approve(store, run_of(store, run), "Team")
    save_rules(store, "clinic", "main", {"horizon": 20})
    load(store, followed_for(Extract(AUGUST), dict.fromkeys(june.people.index.drop("A99"), days)))
    close_review(latest(store), "Team")
    review = review_of(latest(store))
    assert review.closed and review.totals.scored == scored
    warnings = cohort_report(latest(store), review).sections[0].warnings
    assert any("No risk for 60" in one for one in warnings) == (scored == 0)
