import time

import pytest

from cohortwatch.errors import FitError
from cohortwatch.jobs import process
from cohortwatch.paths import ROOT
from cohortwatch.store.settings import load_setting, save_setting


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    """The job's process imports its work from this file."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def saves(store, request, progress):
    save_setting(store, "c", "answer", request)


def fails(store, request, progress):
    raise FitError("It did not converge.")


def lingers(store, request, progress):
    progress(0.5, "Half way")
    time.sleep(600)


def wait_for(store, job, condition):
    while not condition(status := process.status(store, job)):
        assert status.state == "running"
        time.sleep(0.05)
    return status


def test_a_job_works_in_another_process(store):
    assert process.status(store, "../job") is None
    process.start(store, "../job", saves, 42)
    wait_for(store, "../job", lambda status: status.state == "done")
    assert load_setting(store, "c", "answer") == 42


def test_a_failed_job_says_why(store):
    process.start(store, "job", fails, None)
    assert wait_for(store, "job", lambda status: status.state == "failed").message == "It did not converge."


def test_a_running_job_is_not_started_twice_and_can_be_cancelled(store):
    process.start(store, "job", lingers, None)
    wait_for(store, "job", lambda status: status.share == 0.5)
    process.start(store, "job", saves, 1)
    assert process.status(store, "job").message == "Half way"
    process.cancel(store, "job")
    assert process.status(store, "job").state == "cancelled"
    assert load_setting(store, "c", "answer") is None
