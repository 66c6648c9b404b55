"""A wrong load can be put right, and what the team did meanwhile stays."""

import pandas as pd
import pytest
from click.testing import CliRunner

from cohortwatch.access.actor import local_actor
from cohortwatch.actions import cohorts, loading, reviewing
from cohortwatch.actions.approving import approve
from cohortwatch.actions.exporting import write_reports
from cohortwatch.actions.fitting import run_stored
from cohortwatch.actions.settings import add_question
from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.cli import cohortwatch
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import review_of, scored_review
from cohortwatch.errors import DataError, SpecError
from cohortwatch.store.cached import run_of
from cohortwatch.store.decisions import Decision
from cohortwatch.store.runs import list_runs
from cohortwatch.store.settings import model_names
from cohortwatch.store.snapshots import every_snapshot
from cohortwatch.words import snapshot_label
from tests.store.months import DECEMBER, MAPPING, NOVEMBER, OCTOBER, tables

ME = local_actor()
WRONG_SITE = MAPPING.replace('site = "site"', 'site = "referred from"')


def latest(clinic, snapshot=None):
    return review_inputs(clinic.store, "clinic", None, snapshot)


def fitted(clinic, covariates="age"):
    spec = CohortSpec.stored(clinic.current.id, latest(clinic).question)
    analysis = Analysis.model_validate({"cohort": spec, "model": {"family": "cox", "covariates": covariates}})
    return run_of(clinic.store, run_stored(clinic.store, ME, analysis))


@pytest.mark.parametrize("wrong", [WRONG_SITE, MAPPING.replace('"born"', '"first seen"')], ids=["site", "birth"])
def test_the_load_made_last_for_a_date_is_current(clinic, wrong):
    right, first = clinic.data(), clinic.current
    clinic.load(tables(NOVEMBER), NOVEMBER, wrong, accept_changes=True)
    mistaken = latest(clinic)
    assert clinic.data() != right
    clinic.load(tables(NOVEMBER), NOVEMBER, MAPPING)
    assert (clinic.data(), clinic.current.id, latest(clinic, str(NOVEMBER)).snapshot.id) == (right, first.id, first.id)
    assert len({snapshot_label(one) for one in every_snapshot(clinic.store)}) == 2
    with pytest.raises(SpecError, match="replaced or withdrawn"):
        reviewing.close(ME, mistaken, "Team")


def test_a_correction_moves_the_date_back(clinic):
    mistyped = tables(DECEMBER)
    mistyped["lab"].loc[5, "date"] = pd.Timestamp("2026-03-03")
    clinic.load(mistyped)
    assert str(clinic.current.dated) == "2026-03-03"
    corrected = clinic.load(tables(DECEMBER))
    assert clinic.current.id == corrected.snapshot
    clinic.load(tables(DECEMBER), "2026-06-30")
    clinic.load(tables(DECEMBER), DECEMBER)
    assert clinic.current.dated == DECEMBER


def test_an_earlier_month_becomes_current_only_when_called_a_correction(clinic):
    with pytest.raises(DataError, match="later results are missing"):
        clinic.load(tables(OCTOBER))
    assert "still those to 30 Nov 2025" in clinic.load(tables(OCTOBER), OCTOBER).said[-1]
    assert not clinic.load(tables(OCTOBER)).new and clinic.current.dated == NOVEMBER
    clinic.load(tables(OCTOBER), OCTOBER, correction=True, accept_changes=True)
    assert clinic.current.dated == OCTOBER
    clinic.cohort.withdraw(OCTOBER, "It was no correction")
    assert clinic.current.dated == NOVEMBER


def test_withdrawing_takes_the_mapping_along_and_leaves_decisions_and_reviews(clinic, open_page):
    store, november = clinic.store, clinic.current.id
    wrong = clinic.load(tables(DECEMBER), DECEMBER, WRONG_SITE, accept_changes=True).snapshot
    patient = latest(clinic).records().people.index[0]
    reviewing.decide(store, ME, clinic.current, patient, Decision(action="Call", decided_by="Team"))
    reviewing.close(ME, latest(clinic), "Team")
    totals = review_of(latest(clinic)).totals

    clinic.cohort.withdraw(wrong[:6], "Wrong column")
    assert (clinic.current.id, loading.saved_mapping(store, "clinic").mapping.site) == (november, "site")
    assert review_of(latest(clinic)).decisions["id"].tolist() == [patient]
    assert review_of(latest(clinic, wrong)).totals == totals
    said = open_page(store, "review", cohort="clinic", snapshot=wrong).warning[0].value
    assert "withdrawn" in said and "Do not act on this page" in said
    with pytest.raises(DataError, match="were withdrawn"):
        clinic.load(tables(DECEMBER), DECEMBER, WRONG_SITE)
    clinic.cohort.reinstate(wrong)
    assert clinic.current.id == wrong


def test_the_reports_of_replaced_data_do_not_stay_beside_the_right_ones(clinic, tmp_path):
    write_reports(ME, latest(clinic), scored_review(latest(clinic)), tmp_path / "out")
    clinic.load(tables(NOVEMBER), NOVEMBER, WRONG_SITE, accept_changes=True)
    written = write_reports(ME, latest(clinic), scored_review(latest(clinic)), tmp_path / "out")
    assert set((tmp_path / "out").iterdir()) == set(written)
    assert {path.stat().st_mode & 0o777 for path in written} == {0o600}


def test_a_new_word_a_new_title_or_a_corrected_mapping_keeps_the_approved_model(clinic):
    approve(clinic.store, ME, run := fitted(clinic))
    month = tables(DECEMBER)
    month["people"].loc[month["people"]["status"].eq("active").idxmax(), "status"] = "under review"
    clinic.load(month, DECEMBER, WRONG_SITE.replace('["active",', '["under review", "active",'), accept_changes=True)
    clinic.cohort.rename("Upgrading", question="main")
    assert (latest(clinic).run, latest(clinic).question.title) == (run.id, "Upgrading")
    assert scored_review(latest(clinic)).totals.scored
    moved = MAPPING.replace('["treatment"]', '["treatment", "lost"]').replace('"lost", "progressed"', '"progressed"')
    clinic.load(tables(DECEMBER), DECEMBER, moved, accept_changes=True)
    assert latest(clinic).run is None


def test_renaming_and_removing(clinic):
    store = clinic.store
    approved, other = fitted(clinic), fitted(clinic, "volume")
    approve(store, ME, approved)
    clinic.cohort.rename("Leeds and York")
    for name in ("clinic", "LEEDS AND YORK"):
        assert "current" in CliRunner().invoke(cohortwatch, ["snapshots", name]).output
    assert not clinic.load(tables(NOVEMBER)).new

    for which in ({"model": approved.id}, {"question": "main"}, {"model": ""}):
        with pytest.raises(SpecError):
            clinic.cohort.remove(**which)
    clinic.cohort.rename("By volume", model=other.id[:6])
    assert model_names(store, "clinic") == {other.id: "By volume"}
    clinic.cohort.remove(model=other.id)
    assert [run.id for run in list_runs(store, "clinic")] == [approved.id]
    question = latest(clinic).question
    second, third = (add_question(store, ME, "clinic", question.model_copy(update={"title": one})) for one in "ab")
    clinic.cohort.remove(question=second)
    assert add_question(store, ME, "clinic", question) != third

    reviewing.close(ME, latest(clinic), "Team")
    clinic.cohort.remove()
    tables_with_rows = {table for (table,) in store.rows("SHOW TABLES") if store.rows(f"FROM {table} LIMIT 1")}
    assert tables_with_rows == {"audit", "store"}
    with pytest.raises(SpecError, match="no cohort"):
        cohorts.stored_cohort(store, "clinic")
