import json

import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.actions.studies import from_own_model, own_models, results_of, run_study
from cohortwatch.demos.demo import Demo
from cohortwatch.jobs.process import Status
from cohortwatch.studies.catalogue import settings_of
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate


@pytest.mark.parametrize(("study", "figure"), [("screening", "0.903"), ("binary", "0.99"), ("policies", "6.40")])
def test_an_empty_store_shows_the_design_and_the_published_figures(store, open_page, study, figure):
    part = {"screening": "both-cutoffs", "binary": "table-4"}.get(study, "overview")
    page = open_page(store, "studies", study=study, part=part)
    assert float(figure) in page.dataframe[0].value.to_numpy()
    assert "reproduced" in page.warning[0].value
    assert [button.label for button in page.button] == ["Run the study"]


def test_edits_go_to_the_address_and_bad_ones_get_a_message(store, open_page):
    def edit(label, value):
        next(one for one in page.number_input if one.label == label).set_value(value).run()

    page = open_page(store, "studies", study="binary", settings="[")
    assert "address" in page.warning[0].value
    edit("Replications", 3)
    edit("Seed", 7)
    assert '{"replications":3,"seed":7}' in page.query_params["settings"]
    edit("Seed", 0)
    assert [one.value for one in page.error] == ["This must be greater than or equal to 1.", "Correct 'Seed' to go on."]


@pytest.mark.slow
def test_the_policy_study_starts_from_a_stored_model(store, open_page):
    simulated = simulate(SurveillanceDesign(men=300, follow_up=(2, 9), treatment_rate=0.03), seed=2)
    model = {"markers": [{"name": "psa", "transform": "log2p1"}], "covariates": "age + log(psa_at_entry + 1)"}
    analyses = [("q", {"model": model}), ("q", {"model": {"family": "cox", "covariates": "age"}})]
    run, _ = Demo("c", [simulated.records], {"q": simulated.question}, analyses).save(store)
    assert list(own_models(store, local_actor())) == [run]
    changes = {"replications": 2, "men": 60, "sensitivity": 0.8}
    study = settings_of("policies", **(from_own_model(store, local_actor(), run) | changes))
    run_study(store, settings_of("policies", **json.loads(study.model_dump_json())))
    results = results_of(store, study)
    assert not results.failures
    assert set(results.table.groupby(["replication", "policy"]).size()) == {60}
    page = open_page(store, "studies", study="policies", design=run, settings=json.dumps(changes))
    table = page.dataframe[0].value
    assert table["Policy"].tolist()[:2] == ["Personalised", "Annual protocol"]
    assert "Published" not in table
    assert not page.button


def test_a_study_that_stopped_is_on_every_page_and_is_the_one_that_studies_opens_on(store, open_page, monkeypatch):
    monkeypatch.setattr("cohortwatch.jobs.process.start", lambda *job: None)
    open_page(store, "studies", study="binary", settings='{"seed":7}').button[0].click().run()
    monkeypatch.setattr("cohortwatch.jobs.process.status", lambda *job: Status("failed", message="No memory."))
    elsewhere = open_page(store, "import")
    assert "failed. No memory." in elsewhere.error[0].value
    again = open_page(store, "studies")
    assert '{"seed":7}' in again.query_params["settings"] and [one.value for one in again.error] == ["No memory."]
    next(button for button in elsewhere.button if button.label == "Dismiss").click().run()
    assert not elsewhere.error
