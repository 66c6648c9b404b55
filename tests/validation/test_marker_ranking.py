"""Which markers help, and models that fail their check."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw
from benchmarks.awkward_cohorts import awkward, many_markers
from benchmarks.default_model import ranked_among_fifty
from cohortwatch.actions.approving import approve
from cohortwatch.actions.marker_ranking import run_ranking
from cohortwatch.clinic.assessment import assess_on_record
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.review import scored_review
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import DEMO_TEAM, Demo
from cohortwatch.errors import CohortwatchWarning, SpecError
from cohortwatch.parallel import quiet
from cohortwatch.store.approvals import approval_history
from cohortwatch.store.cached import fitted_cohort, run_of
from cohortwatch.store.runs import save_run
from cohortwatch.validation.failed_checks import failures, with_checks

WHEN = {"as_of": [1, 3, 5], "horizon": 3}


@pytest.mark.slow
def test_three_real_markers_among_fifty_are_found_and_the_accuracy_holds_on_new_people():
    """One cohort cannot judge a 95% interval: a sound one misses in one of twenty, and twice in five one time in 44."""
    found, _, within_interval = np.sum([ranked_among_fifty(seed, people=700) for seed in range(4, 9)], axis=0)
    assert found == 5
    assert within_interval >= 4


def test_noise_earns_no_accuracy_and_a_copy_is_left_out():
    cohort = many_markers(people=200, markers=7)
    table = cohort.measurements
    twin = table[table["marker"] == "m3"].assign(marker="twin")
    cohort = replace(cohort, measurements=pd.concat([table, twin]).sort_values(["subject", "time"]))
    ranking = cw.rank_markers(cohort, markers=["m3", "m4", "m5", "m6", "twin"], folds=3, **WHEN)
    assert ranking.notes == ["'twin' is a copy of 'm3', and is left out."]
    assert ranking.accuracy.set_index("metric").loc["scaled_brier", "lower"] < 0
    assert (ranking.table["alone_lower"] < 0).all()
    assert list(ranking.charts()) == ["What each adds", "How many are needed"]
    with pytest.raises(SpecError, match="no marker 'm9'"):
        cw.rank_markers(cohort, markers=["m1", "m9"])


def press(page, label):
    next(button for button in page.button if button.label == label).click().run()
    assert not page.exception


@pytest.mark.slow
def test_the_models_page_ranks_the_markers_and_takes_the_set(store, open_page, monkeypatch):
    monkeypatch.setattr(
        "cohortwatch.jobs.process.start", lambda store, job, work, request, _: run_ranking(store, request, quiet)
    )
    Demo("pbc", [pbc.records()], pbc.QUESTIONS).save(store)
    page = open_page(store, "models")
    assert next(one for one in page.selectbox if one.label == "Kind of model").value == "stack"
    press(page, "Which markers help?")
    assert page.dataframe[0].value["Marker"][0] == "Bilirubin"
    press(page, "Use these markers")
    assert {"bili", "albumin"} <= set(page.multiselect[0].value)


def test_each_kind_of_failure_is_told_and_a_sound_model_passes():
    cohort = awkward("serial correlation", people=900)
    model = cw.fit(cohort, family="landmark", markers=["y"]).validate(folds=3, as_of=[1, 3], horizons=[3])
    run = model.result
    assert failures(run.validation) == []

    def said(change):
        own = replace(run.validation, risks=run.validation.risks.assign(risk=change(run.validation.risks["risk"])))
        return " ".join(failures(with_checks(own, run.comparator, cohort, calibrated=True)))

    assert "too high" in said(lambda risk: 1.6 * risk)
    assert "too low" in said(lambda risk: risk / 1.6)
    assert "too extreme" in said(lambda risk: (risk**3 * 15).clip(0, 0.95))
    assert "do not go with more events" in said(lambda risk: (0.4 - risk).clip(0.01))
    assert "at entry alone do better" in said(lambda risk: (0.4 - risk).clip(0.01))

    halved = replace(run.validation, risks=run.validation.risks.assign(risk=run.validation.risks["risk"] / 2))
    failed = replace(model, result=replace(run, validation=with_checks(halved, None, cohort, calibrated=True)))
    with pytest.warns(CohortwatchWarning, match="failed its check"):
        failed.predict(1, [3])
    assert all(
        str(one).startswith("This model failed") and str(one).count("failed") == 1 for one in (failed, failed.summary())
    )


def test_a_failed_model_says_so_first_and_is_approved_only_with_a_reason(store, open_page):
    tables = {"model": {"family": "cox", "covariates": "age"}, "validate": {"folds": 3}}
    (saved,) = Demo("pbc", [pbc.records()], pbc.QUESTIONS, [("survival", tables)]).save(store)
    run = run_of(store, saved)
    doubled = replace(
        run.validation, risks=run.validation.risks.assign(risk=np.minimum(2 * run.validation.risks["risk"], 1))
    )
    analysis = run.analysis.model_copy(update={"seed": 2})
    failed = replace(
        run,
        id=analysis.run_id,
        analysis=analysis,
        validation=with_checks(doubled, None, fitted_cohort(store, run), True),
    )
    save_run(store, failed)
    for name in ("models", "accuracy"):
        page = open_page(store, name, run=failed.id)
        assert any("failed its check" in one.value for one in (*page.warning, *page.markdown))
    with pytest.raises(SpecError, match="give the reason"):
        approve(store, DEMO_TEAM, run_of(store, failed.id), note=" ")
    approve(store, DEMO_TEAM, failed, note="For ranking only.")
    assert approval_history(store, "pbc", pbc.QUESTIONS["survival"])[-1].note == "For ranking only."
    inputs = review_inputs(store, "pbc")
    patient = Patient.of(inputs.cohort(), inputs.cohort().ids[0], inputs.rules)
    for said in (scored_review(inputs).totals.cautions, assess_on_record(inputs, patient, failed).warnings):
        assert said[0].startswith("This model failed its check")
