"""Faults of the machine get one line, and lose nothing."""

import errno
import os
import resource
import subprocess
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from benchmarks.driving import COMMAND
from cohortwatch.access.actor import local_actor
from cohortwatch.access.serving import Serving, last_serving, remember_serving
from cohortwatch.actions import upkeep
from cohortwatch.cli import cohortwatch
from cohortwatch.files import write_whole
from cohortwatch.paths import ROOT
from cohortwatch.store.database import Store
from cohortwatch.store.erasure import replaced_stores
from cohortwatch.store.faults import CannotWrite
from cohortwatch.store.snapshots import list_snapshots
from tests.store.months import DECEMBER, NOVEMBER, tables

ME = local_actor()


@contextmanager
def room_for(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("room", [1024, 20_000, 300_000])
def test_on_a_full_disk_a_change_is_made_whole_or_not_at_all(clinic, tmp_path, room):
    store, december = clinic.store, clinic.write(tables(DECEMBER))
    upkeep.back_up(store, ME, backup := tmp_path / "backup")
    before = clinic.data()
    for action in (
        lambda: upkeep.back_up(store, ME, tmp_path / "another"),
        lambda: clinic.cohort.erase("0002"),
        lambda: upkeep.restore_backup(store, ME, backup),
    ):
        with room_for(room), pytest.raises(CannotWrite, match="not full"):
            action()
        assert clinic.data() == before
    try:
        with room_for(room):
            clinic.cohort.load(december, cutoff=DECEMBER)
        assert clinic.current.dated == DECEMBER
    except CannotWrite:
        assert clinic.data() == before
    assert not list(tmp_path.glob("another*")) and [path.name for path in store.home.glob("*.duckdb")] == [
        "store.duckdb"
    ]
    clinic.cohort.erase("0002")
    assert "0002" not in clinic.data()[0]


@pytest.mark.parametrize("damage", ["cut short", "overwritten"])
def test_a_damaged_store_gets_one_line(clinic, tmp_path, damage):
    whole = clinic.store.path.read_bytes()
    clinic.store.path.write_bytes(whole[: len(whole) // 2] + b"x" * (len(whole) // 2) * (damage == "overwritten"))
    done = subprocess.run([*COMMAND, "report", "clinic", "--out", tmp_path / "out"], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "is damaged" in done.stderr


def test_results_are_written_together_or_not_at_all(tmp_path):
    first, second, stale = (tmp_path / name for name in "abc")
    write_whole({first: b"old", stale: b"old"})
    with room_for(100), pytest.raises(OSError, match="Could not write") as raised:
        write_whole({first: b"new", second: b"x" * 200}, [stale])
    assert raised.value.errno == errno.EFBIG
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old", "c": b"old"}


def test_a_run_leaves_no_table_of_the_run_before_and_none_of_the_users_own_files(tmp_path):
    case = (ROOT / "tests/reference/cases/lda-colon.toml").read_text().replace("../../..", ROOT.as_posix())
    (tmp_path / "own.csv").write_text("mine")
    for text in (case, case.partition("[validate]")[0]):
        assert (tmp_path / "roc.csv").exists() == (text != case)
        (tmp_path / "a.toml").write_text(text)
        CliRunner().invoke(
            cohortwatch, ["run", str(tmp_path / "a.toml"), "--out", str(tmp_path)], catch_exceptions=False
        )
    of_any_fit = {"estimates", "summary", "covariance", "follow_up", "risks", "metrics", "queries"}
    assert {path.stem for path in tmp_path.glob("*.csv")} == {"own", *of_any_fit}


def test_a_second_restore_keeps_later_data_and_this_servers_address(clinic, tmp_path):
    store = clinic.store
    remember_serving(store, Serving(1, "https://old.example"))
    upkeep.back_up(store, ME, backup := tmp_path / "backup")
    remember_serving(store, here := Serving(2, "https://new.example"))
    clinic.load(tables(DECEMBER), DECEMBER)
    for _ in range(2):
        upkeep.restore_backup(store, ME, backup)
    assert (clinic.current.dated, last_serving(store)) == (NOVEMBER, here)
    clinic.cohort.erase("0002")
    upkeep.restore_backup(elsewhere := Store(tmp_path / "elsewhere"), ME, replaced_stores(store)[0])
    assert (list_snapshots(elsewhere)[-1].dated, last_serving(elsewhere)) == (DECEMBER, Serving())
    assert not elsewhere.rows("FROM persons WHERE label = '0002'")


def test_output_survives_a_windows_code_page_and_files_are_their_owners_alone(clinic, tmp_path):
    month = tables(DECEMBER)
    folder = clinic.write(month | {"lab": month["lab"].assign(**{"PSA ≥ 10": 1})})
    words = ["import", "CLINIC", folder, "--queries", tmp_path / "queries.csv"]
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*COMMAND, *words], env=settings, capture_output=True, umask=0o022)
    assert done.returncode == 0 and b"PSA \\u2265 10" in done.stdout
    assert {path.stat().st_mode & 0o777 for path in (clinic.store.path, tmp_path / "queries.csv")} == {0o600}


def test_a_new_store_has_the_demos_for_every_command():
    assert "current" in CliRunner().invoke(cohortwatch, ["snapshots", "Prostate"], catch_exceptions=False).output
