"""Windows refuses to replace, delete or open a file for as long as another program is using it."""

from itertools import cycle
from pathlib import Path

import pytest

from cohortwatch import files
from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import link_for
from cohortwatch.actions.sharing import make_link, team_scope
from cohortwatch.actions.upkeep import back_up, restore_backup
from cohortwatch.jobs import process


def refuse(monkeypatch, method, turns):
    real = getattr(Path, method)

    def refusing(path, *arguments, **options):
        if next(turns):
            raise PermissionError(13, "The file is being used by another process")
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, method, refusing)


def test_jobs_links_and_restores_wait_for_a_busy_file(store, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BUSY_SECONDS", 60)
    for method in ("replace", "rename"):
        refuse(monkeypatch, method, cycle([True, False]))
    back_up(store, local_actor(), tmp_path / "backup")
    for _ in range(2):
        restore_backup(store, local_actor(), tmp_path / "backup")
    secret, listing = make_link(store, local_actor(), team_scope("Team")), process.Listing("Fit", "models", {})
    process.list_job(store, "fit", listing)
    process._report(process._folder(store, "fit"), process.Status("done", 1.0))

    refuse(monkeypatch, "read_text", cycle([True, False]))
    assert process.status(store, "fit").state == "done"
    assert process.listed_jobs(store) == {"fit": listing}
    assert link_for(store, secret)


def test_a_file_that_stays_busy_is_reported_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BUSY_SECONDS", 0.05)
    (tmp_path / "worklist.xlsx").write_bytes(b"open in Excel")
    refuse(monkeypatch, "replace", cycle([True]))
    with pytest.raises(OSError, match=r"worklist\.xlsx.*another process"):
        files.write_whole({tmp_path / "worklist.xlsx": b"new"})
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"open in Excel"]
