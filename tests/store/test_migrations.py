"""What release 0.1.0 stored opens whole. format_1/write.py says how its store was made, and what it printed."""

import io
import json
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw
from benchmarks.awkward_cohorts import awkward
from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import list_links
from cohortwatch.access.listing import audit_table
from cohortwatch.access.serving import last_serving
from cohortwatch.access.summaries import frozen_summary
from cohortwatch.actions import loading
from cohortwatch.actions.studies import from_own_model, results_of
from cohortwatch.actions.upkeep import erase, restore_backup
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import review_of
from cohortwatch.errors import DataError
from cohortwatch.models import fit_file
from cohortwatch.present.studies import result_sections
from cohortwatch.store.accounts import load_account
from cohortwatch.store.approvals import approval_history
from cohortwatch.store.cached import fitted_cohort, records_of, run_of
from cohortwatch.store.database import Store, opened
from cohortwatch.store.decisions import load_decisions
from cohortwatch.store.erasure import REPLACED
from cohortwatch.store.frames import save_frames
from cohortwatch.store.migrations import MIGRATIONS, format_of, latest_format
from cohortwatch.store.migrations.stored_json import rewrite_json
from cohortwatch.store.runs import list_runs
from cohortwatch.store.snapshots import list_snapshots
from cohortwatch.studies.catalogue import settings_of

RUNS = ["joint", "biopsy", "classifier", "binary", "cox", "fine-gray", "forest", "neural", "lda"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("format_1") / "released.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def printed(released):
    return json.loads((released / "printed.json").read_text())


@pytest.fixture
def old_home(released, tmp_path):
    shutil.copy(released / "store.duckdb", tmp_path)
    return tmp_path


@pytest.fixture(scope="module", params=["store", "backup"])
def upgraded(request, released, tmp_path_factory):
    """Not to be written to."""
    home = tmp_path_factory.mktemp(request.param)
    shutil.copy(released / "store.duckdb", home)
    if request.param == "backup":
        restore_backup(Store(home, check=False), local_actor(), released / "backup.duckdb")
    return Store(home)


def assert_holds(found, expected):
    """Later versions may add keys and columns, but what was printed is there."""
    if isinstance(found, pd.DataFrame):
        rows = found[expected["columns"]].to_json(orient="values", date_format="iso", double_precision=15)
        assert_holds(json.loads(rows), expected["data"])
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(expected, rel=1e-9) if isinstance(expected, float) else expected)


def test_snapshots_and_their_accounts_are_whole(upgraded, printed):
    assert [one.id for one in list_snapshots(upgraded)] == list(printed["snapshots"])
    for one in list_snapshots(upgraded):
        records = records_of(upgraded, one.id)
        found = {
            "cohort": one.cohort,
            "cutoff": str(one.about.cutoff),
            "people": len(records.people),
            "biopsies": len(records.biopsies),
            "sum_of_values": records.measurements["value"].sum(),
            "sum_of_ages": records.covariates["age"].sum(),
            "queries": load_account(upgraded, one.id).queries,
        }
        assert_holds(found, printed["snapshots"][one.id])


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("upgraded", ["store"], indirect=True)
def test_a_run_and_its_fit_file_give_the_same_estimates_and_risks(upgraded, released, printed, name):
    expected = printed["runs"][name]
    run = run_of(upgraded, expected["id"])
    assert run.version == "0.1.0"
    assert_holds(run.validation and run.validation.metrics, expected["metrics"])
    cohort = fitted_cohort(upgraded, run).by_label()
    history = cohort.history(1.0, cohort.at_risk(1.0).sort_values()[:4])
    risks = pd.DataFrame(expected["risks"]["data"], columns=expected["risks"]["columns"])
    for fit in (run.fit, fit_file.fit_from_bytes((released / f"{name}.npz").read_bytes())):
        assert_holds(fit.summary.table(), expected["estimates"])
        # Curves are worked out in single precision.
        np.testing.assert_allclose(fit.predict(history, [2.0], False)["risk"], risks["risk"], rtol=1e-5)


def test_an_old_query_says_what_it_lost(upgraded):
    assert load_account(upgraded, review_inputs(upgraded, "surveillance").snapshot.id).lost_counts() == {"value": 1}


def test_runs_are_listed_and_the_approved_one_is_in_force(upgraded, printed):
    listed = {entry.id for cohort in ("exact", "surveillance") for entry in list_runs(upgraded, cohort)}
    assert listed == {run["id"] for run in printed["runs"].values()}
    inputs = review_inputs(upgraded, "surveillance")
    (approval,) = approval_history(upgraded, "surveillance", inputs.question)
    assert inputs.run == approval.run == printed["runs"]["biopsy"]["id"]
    assert (approval.approved_by, approval.note) == ("The team", "First model.")


def test_closed_reviews_and_decisions_keep_their_numbers(upgraded, printed):
    assert_holds(load_decisions(upgraded, "surveillance"), printed["decisions"])
    for snapshot, expected in printed["reviews"].items():
        review = review_of(review_inputs(upgraded, "surveillance", None, snapshot))
        assert review.closed.closed_by == "The team"
        totals = review.totals.model_dump(mode="json")
        assert_holds({"totals": totals, "reasons": review.reasons, "scores": review.scores}, expected)


def test_links_the_audit_log_and_settings_are_whole(upgraded, printed):
    links = {link.id: link for link in list_links(upgraded)}
    assert_holds({id: link.scope.model_dump(mode="json") for id, link in links.items()}, printed["links"])
    assert [link.scope.recipient for link in links.values() if link.revoked_at] == ["A leaver"]
    viewer = next(link.scope for link in links.values() if link.scope.role == "viewer")
    assert_holds(frozen_summary(upgraded, viewer.cohort, viewer.shared).model_dump(mode="json"), printed["shared"])
    assert_holds(audit_table(upgraded, local_actor()).query("Did != 'restored a backup'"), printed["audit"])
    inputs = review_inputs(upgraded, "surveillance")
    assert (inputs.rules.threshold, inputs.protocol.has_biopsies, last_serving(upgraded).port) == (0.15, True, 8600)
    assert loading.mapping_file(upgraded, "surveillance") == printed["mapping"]


def test_a_studys_results_are_still_shown(upgraded, printed):
    results = results_of(upgraded, settings_of("binary", **printed["study"]["settings"]))
    assert_holds(results.table, printed["study"]["results"])


@pytest.mark.parametrize(
    ("name", "preset", "key"),
    [
        ("screening", "paper", "2b0068314b6b7242"),
        ("policies", "paper", "0db7ae91852399fe"),
        ("policies", "imperfect", "fc1ca349a110fd00"),
    ],
)
def test_a_study_is_found_under_the_key_that_the_release_gave_it(store, name, preset, key):
    save_frames(store, f"studies/{key}", {"results": pd.DataFrame({"replication": [1], "failure": ""})})
    results = results_of(store, settings_of(name, preset))
    assert (results.done, results.version) == (1, "0.1.0")


def test_a_study_of_a_stored_model_opens_with_the_horizon_that_it_had(old_home, printed):
    store, run = Store(old_home), printed["runs"]["biopsy"]["id"]
    assert from_own_model(store, local_actor(), run)["horizon"] == 2
    people = {"policy": ["Personalised", "PRIAS protocol"], "man": 0, "progresses": True, "biopsies": [2, 3]}
    table = pd.DataFrame(people).assign(delay=0.5, missed=False, trade_off=6.6, failure="", replication=1)
    save_frames(store, "studies/5c8d4dd58ed74d04", {"results": table})
    study = settings_of("policies", **from_own_model(store, local_actor(), run))
    results = results_of(store, study)
    assert (study.horizon, results.done, results.version) == (3.25, 1, "0.1.0")
    assert result_sections(study, results.table)[0].figures[0].value.startswith("2.00")


def test_the_same_files_make_no_second_snapshot_and_the_erased_stay_out(old_home, released, printed):
    store = Store(old_home)
    for cohort, folder, cutoff in [
        ("exact", "exact", None),
        ("surveillance", "june", date(2025, 6, 30)),
        ("surveillance", "december", date(2025, 12, 31)),
        ("surveillance", "december", None),
    ]:
        assert not loading.load_extract(store, local_actor(), cohort, [released / folder], cutoff).new
    assert [one.id for one in list_snapshots(store)] == list(printed["snapshots"])
    assert not store.rows("SELECT 1 FROM persons WHERE cohort = 'surveillance' AND label = ?", printed["erased"])


def test_what_an_old_restore_replaced_is_erased_from_and_can_be_restored(old_home, released):
    shutil.copy(released / "backup.duckdb", old_home / REPLACED)
    store = Store(old_home)
    erase(store, local_actor(), "exact", "5")
    with opened(old_home / REPLACED) as con:
        assert con.execute("SELECT count(*) FROM persons WHERE cohort = 'exact'").fetchall() == [(119,)]
    restore_backup(store, local_actor(), old_home / REPLACED)
    assert len(review_inputs(store, "exact").records().people) == 119


def assert_untouched_and_usable(home, released, printed):
    assert (home / "store.duckdb").read_bytes() == (released / "store.duckdb").read_bytes()
    assert [one.id for one in list_snapshots(Store(home))] == list(printed["snapshots"])
    assert {path.name for path in home.iterdir()} <= {"store.duckdb", "store.lock", "erasures.txt"}


def test_a_killed_migration_leaves_the_old_store(old_home, released, printed):
    script = """
import os, sys
from cohortwatch.store.database import Store
from cohortwatch.store.migrations import MIGRATIONS, latest_format
MIGRATIONS[latest_format() + 1] = lambda con: (con.execute("DELETE FROM snapshots"), os.kill(os.getpid(), 9))
Store(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, old_home]).returncode == -signal.SIGKILL
    assert_untouched_and_usable(old_home, released, printed)


@pytest.mark.parametrize("room", [0, 20_000, 600_000])
def test_a_full_disk_leaves_the_old_store(old_home, released, printed, room):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        with pytest.raises(DataError, match="could not be upgraded"):
            Store(old_home)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert_untouched_and_usable(old_home, released, printed)


def test_a_new_column_and_a_renamed_key_reach_an_existing_store(old_home, monkeypatch):
    def later(con):
        con.execute("ALTER TABLE runs ADD COLUMN title TEXT DEFAULT 'Untitled'")
        rewrite_json(con, "runs", "details", lambda details: {"took": details.pop("seconds"), **details})

    monkeypatch.setitem(MIGRATIONS, latest_format() + 1, later)
    with Store(old_home).connection() as con:
        assert format_of(con) == latest_format()
        rows = con.execute("SELECT title, details FROM runs").fetchall()
    assert len(rows) == len(RUNS)
    assert all(title == "Untitled" and "took" in json.loads(details) for title, details in rows)


def test_an_old_fit_passes_through_each_later_upgrader(released, monkeypatch):
    def later(family, document, arrays):
        document["summary"]["notes"] = [family]

    monkeypatch.setitem(fit_file.UPGRADERS, fit_file.fit_format() + 1, later)
    assert fit_file.fit_from_bytes((released / "cox.npz").read_bytes()).summary.notes == ("cox",)


@pytest.mark.parametrize("impute", [False, True])
def test_a_stack_of_format_2_opens_without_its_search(impute):
    cohort = awkward("serial correlation", people=150)
    fit = cw.fit(cohort, covariates="age", markers=["y"], impute=impute).result.fit
    arrays = dict(np.load(io.BytesIO(fit_file.fit_to_bytes(fit))))
    header, document = (json.loads(arrays[name].tobytes()) for name in ("header", "fit"))
    for stack in document["members"] if impute else [document]:
        stack["joint"]["search"] = {"position": [0.0], "points": 32, "nodes": 2}
    for name, value in (("header", header | {"format": 2}), ("fit", document)):
        arrays[name] = np.frombuffer(json.dumps(value).encode(), np.uint8)
    np.savez(saved := io.BytesIO(), **arrays)
    opened, history = fit_file.fit_from_bytes(saved.getvalue()), cohort.history_at_landmarks([2])
    pd.testing.assert_frame_equal(opened.predict(history, [3], False), fit.predict(history, [3], False))
