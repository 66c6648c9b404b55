from dataclasses import replace

import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import Scope
from cohortwatch.actions.approving import approve
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.predictions import predict_snapshot
from cohortwatch.clinic.review import scored_review
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo
from cohortwatch.present.review.sections import worklist_table
from cohortwatch.store.approvals import approved_run
from cohortwatch.store.audit import audit_log
from cohortwatch.store.cached import run_of
from cohortwatch.store.decisions import load_decisions
from tests.clinic.clinic import AUGUST, JUNE, QUESTION, Extract, approved, key_of, latest, load, stored_run

PARTS = ("worklist", "changes", "model", "report", "settings", "overview")


def one(widgets, label):
    (found,) = (widget for widget in widgets if widget.label.replace("\\", "") == label)
    return found


def overdue():
    extract = Extract(AUGUST)
    del extract.biopsies["A00", 365], extract.biopsies["B00", 365]
    return extract


@pytest.mark.parametrize("family", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in ("cox", "lda"))])
def test_every_part_works_with_one_snapshot_and_no_dates(store, open_page, family):
    records = pbc.records()
    analyses = [("survival", {"model": {"family": family, "covariates": "age"}})] if family else []
    # A Cox model ends a tenth of the horizon before the last death, a class model with the tenth longest follow-up.
    end, alive = records.people["end"], records.people["status"] == "alive"
    reach = {"cox": end[~alive].max() - 0.1, "lda": end.nlargest(10).min()}.get(family, end.max())
    beyond = (end[alive] > reach).sum()
    for run in Demo("pbc", [records], pbc.QUESTIONS, analyses).save(store):
        approve(store, local_actor(), run_of(store, run), "Team")
        assert scored_review(review_inputs(store, "pbc")).totals.scored == 143 - beyond
    for part in PARTS:
        page = open_page(store, "review", part=part)
        assert not page.error
    assert one(page.metric, "Under surveillance").value == "143"
    if family:
        assert any(f"No risk for {beyond} under surveillance" in note.value for note in page.caption)
        assert not any("protocol still applies" in note.value for note in page.caption)
        one(page.button, "List those without a risk").click().run()
        listed = page.dataframe[0].value
        assert sorted(listed["Patient"]) == sorted(records.people.loc[alive & (end > reach), "label"])
        assert set(listed["Why no risk"]) == {"Past the model's reach"}


def test_a_clinician_sees_and_decides_for_their_own_patients_only(store, open_page):
    approved(store, load(store, Extract(JUNE)))
    load(store, overdue())
    scored_review(latest(store))
    scope = Scope(role="clinician", recipient="Site B", cohort="clinic", question="main", sites=("B",))
    page = open_page(store, "review", scope, decide=key_of(store, "A00"), part="settings")
    assert [list(table.value["Patient"]) for table in page.dataframe] == [["B00"]]
    assert "Under surveillance" not in {figure.label for figure in page.metric}
    assert not page.tabs and "Save the rules" not in {button.label for button in page.button}
    assert [heading.value for heading in page.subheader] == ["Patient B00"]
    one(page.selectbox, "Decision for B00").select("Book a biopsy")
    one(page.button, "Record decision").click().run()
    assert load_decisions(store, "clinic")[["id", "decided_by"]].to_numpy().tolist() == [
        [key_of(store, "B00"), "Site B"]
    ]
    assert audit_log(store).dropna(subset="patient")[["who", "action", "patient"]].to_numpy().tolist() == [
        ["Site B", action, "B00"] for action in ("decided", "opened patient")
    ]


@pytest.mark.parametrize(("site", "told"), [("A", False), ("B", True)])
def test_a_clinician_is_told_when_their_own_site_is_silent_and_given_no_count(store, open_page, site, told):
    extract = Extract(AUGUST)
    extract.forget_psa([f"B{n:02}" for n in range(30)], since="2025-05-31")
    load(store, extract)
    scope = Scope(role="clinician", recipient="Nurse", cohort="clinic", question="main", sites=(site,))
    warnings = "".join(warning.value for warning in open_page(store, "review", scope).warning[:1])
    assert ("site B" in warnings) == told and not any(map(str.isdigit, warnings))


def test_an_incomplete_decision_is_refused_and_keeps_its_note(store, open_page):
    load(store, overdue())
    page = open_page(store, "review", part="worklist")
    one(page.text_input, "Note").input("Long story")
    one(page.button, "Record decision").click().run()
    assert page.error and load_decisions(store, "clinic").empty
    assert one(page.text_input, "Note").value == "Long story"


def test_rules_and_protocol_are_edited_and_bad_values_change_nothing(store, open_page):
    load(store, overdue())
    page = open_page(store, "review", part="settings")
    for threshold in (15.0, 150.0):
        one(page.text_input, "Risk threshold (%)").input(f"{threshold:.1f}".replace(".", ","))
        one(page.button, "Save the rules").click().run()
        assert bool(page.error) == (threshold > 100) and latest(store).rules.threshold == 0.15
    for times in ("2, 5", "soon"):
        one(page.text_input, "Biopsies at (years since entry)").input(times)
        one(page.button, "Save the protocol").click().run()
        assert bool(page.error) == (times == "soon") and latest(store).protocol.biopsies.times == (2, 5)
    assert scored_review(latest(store)).totals.attention == 0
    one(page.selectbox, "Start from").select("prias").run()
    one(page.button, "Save the protocol").click().run()
    assert latest(store).protocol.name == "PRIAS" and latest(store).protocol.markers == {"psa"}


def test_a_protocol_reads_a_decimal_comma_and_is_not_saved_with_a_box_that_is_refused(store, open_page):
    load(store, overdue())
    page = open_page(store, "review", part="settings")

    def save(times, every):
        one(page.text_input, "Biopsies at (years since entry)").input(times)
        one(page.text_input, "Then every (years)").input(every)
        one(page.button, "Save the protocol").click().run()
        biopsies = latest(store).protocol.biopsies
        assert (biopsies.times, biopsies.then_every) == ((0.5, 2), 1.5)
        return " ".join(error.value for error in page.error)

    assert not save("0.5; 2", "1,5")
    assert "could be a decimal mark" in save("0,5, 3", "1")
    assert "Nothing was saved" in save("1", "two")


def test_a_model_is_approved_after_its_changed_flags_are_shown(store, open_page, monkeypatch):
    monkeypatch.setattr("cohortwatch.jobs.process.start", lambda *job: None)
    run = stored_run(store, june := load(store, Extract(JUNE)), hazard=10)
    assert [button.label for button in open_page(store, "review", part="model").button] == ["Consider for approval"]
    predict_snapshot(store, june, run.id, 1.0)
    page = open_page(store, "review", part="model")
    assert list(page.dataframe[0].value["Flag"]) == ["Added"] * 60
    one(page.text_input, "Approved by").input("Team")
    one(page.button, "Approve for the worklist").click().run()
    assert approved_run(store, "clinic", QUESTION) == run.id


def test_a_model_that_failed_its_check_says_how_and_is_approved_only_with_a_reason(store, open_page, monkeypatch):
    monkeypatch.setattr("pages.forms.approval.failures", lambda validation: ["Its risks are too high."])
    run = stored_run(store, june := load(store, Extract(JUNE)))
    predict_snapshot(store, june, run.id, 1.0)
    page = open_page(store, "review", part="model")
    assert any("Its risks are too high." in warning.value for warning in page.warning)
    one(page.text_input, "Approved by").input("Team")
    for reason, expected in ((" ", None), ("Until the refit", run.id)):
        one(page.text_input, "Reason").input(reason)
        one(page.button, "Approve for the worklist").click().run()
        assert approved_run(store, "clinic", QUESTION) == expected


def test_a_running_deferral_goes_on_unless_its_box_is_ticked(store, open_page):
    load(store, overdue())
    key = key_of(store, "A00")
    for until, end in (("1 Mar 2026", False), ("", False), ("", True)):
        page = open_page(store, "review", part="worklist", decide=key)
        one(page.selectbox, "Decision for A00").select("Order imaging")
        one(page.text_input, "Decided by").input("Team")
        one(page.text_input, "Defer until (optional)").input(until)
        if end:
            one(page.checkbox, "End the deferral to 1 Mar 2026").check()
        one(page.button, "Record decision").click().run()
    assert list(load_decisions(store, "clinic", key)["deferred_until"].notna()) == [True, True, False]


def test_the_worklist_marks_a_risk_that_rests_on_an_imputed_value(store):
    records = pbc.records()
    lacking = records.people.index[records.people["status"] == "alive"][-3:]
    covariates = records.covariates.assign(age=records.covariates["age"].mask(records.people.index.isin(lacking)))
    model = {"family": "cox", "covariates": "age", "impute": True, "imputations": 2}
    (run,) = Demo(
        "pbc", [replace(records, covariates=covariates)], pbc.QUESTIONS, [("survival", {"model": model})]
    ).save(store)
    approve(store, local_actor(), run_of(store, run), "Team")
    inputs = review_inputs(store, "pbc")
    review = scored_review(inputs)
    everyone = review.scores[["id"]].assign(reason="Test overdue", detail="", held="")
    table = worklist_table(review, inputs.records(), everyone).frame.set_index("Patient")
    marks = table["Imputed for the risk"]
    assert marks[marks != ""].to_dict() == dict.fromkeys(lacking, "Age")
    assert table["Risk"][lacking].notna().all()
