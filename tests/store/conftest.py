from datetime import date

import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.actions import loading
from cohortwatch.actions.examining import examine
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.cohort.question import Question
from tests.store.months import MAPPING, NOVEMBER, Clinic, tables

SUBJECTS = "id,entry,exit,status,sex\nKEPT-1,13/01/2020,,alive,m\nGONE-2,01/02/2020,01/02/2021,dead,f\n"
VISITS = "id,date,psa\nKEPT-1,20/01/2020,4 ng/mL\nGONE-2,01/03/2020,5 ng/mL\nGONE-2,01/04/2020,SECRET\nSTRAY-3,,1\n"


@pytest.fixture
def extract(tmp_path):
    """extract("feb", ("old", "new"), ...) writes a month's files, with those changes, and returns their folder."""

    def write(month, *changes):
        folder = tmp_path / month
        folder.mkdir()
        for name, text in (("people", SUBJECTS), ("lab", VISITS)):
            for old, new in changes:
                text = text.replace(old, new)
            (folder / f"{name}-{month}.csv").write_text(text, encoding="utf-8")
        return folder

    return write


@pytest.fixture
def first(store, extract):
    """January's load of the cohort "as"."""
    keys = {"time": "date", "entry": "entry", "end": "exit", "outcome": "status", "date_order": {"exit": "dmy"}}
    mapping = ColumnMapping(subjects="people-jan.csv", visits="lab-jan.csv", **keys).beside(extract("jan"))
    question = Question(events={"death": ("dead",)}, no_event=("alive",))
    reading = loading.read_extract(store, "as", mapping, question, cutoff=date(2021, 3, 1), title="Surveillance")
    return loading.save_load(store, local_actor(), examine(store, "as", reading, question))


@pytest.fixture
def clinic(store, tmp_path):
    """A simulated clinic of 80 men, with November's extract loaded."""
    found = Clinic(store, tmp_path)
    found.load(tables(NOVEMBER), NOVEMBER, MAPPING)
    return found
