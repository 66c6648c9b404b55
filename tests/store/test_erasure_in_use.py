"""Erasure from a store that a team has been working in."""

import io

import pandas as pd
import pytest
from click.testing import CliRunner

from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import Scope, list_links
from cohortwatch.actions.reviewing import decide
from cohortwatch.actions.sharing import make_link
from cohortwatch.actions.upkeep import erase
from cohortwatch.cli import cohortwatch
from cohortwatch.clinic import scoring
from cohortwatch.clinic.review import close_review
from cohortwatch.store.audit import record
from cohortwatch.store.decisions import Decision
from tests.clinic.clinic import AUGUST, JUNE, Extract, approved, key_of, latest, load

MAN = "WITHDRAWN-7"


@pytest.fixture
def key(store):
    """MAN is in two snapshots and a closed review, and has a decision, a link and an audit row."""

    def extract(cutoff):
        one = Extract(cutoff)
        one.people = one.people.rename(index={"A00": MAN})
        one.psa = {(MAN if man == "A00" else man, day): value for (man, day), value in one.psa.items()}
        del one.biopsies["A00", 365]
        return one

    approved(store, load(store, extract(JUNE)))
    key = key_of(store, MAN)
    decide(store, local_actor(), latest(store).snapshot, key, Decision(action="Call", decided_by="Team", note=MAN))
    close_review(latest(store), "Team")
    make_link(store, local_actor(), Scope(role="clinician", recipient="GP", cohort="clinic", patients=(key, "other")))
    record(store, local_actor().did("opened patient", patient=key))
    load(store, extract(AUGUST))
    return key


def traces(store, key):
    """Where the id or the key is. Tables and frames are unpacked, since compression hides text from a search."""
    tables = store.rows("SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()")
    places = {name: repr(store.rows(f"FROM {name}")) for (name,) in tables if name != "frames"}
    for owner, name, _, data in store.rows("FROM frames"):
        places[f"{owner} {name}"] = pd.read_parquet(io.BytesIO(data)).to_csv()
    places |= {file.name: file.read_bytes().decode("latin-1") for file in store.home.rglob("*") if file.is_file()}
    return {place for place, text in places.items() if key in text or MAN in text}


def test_nothing_is_left_and_closed_totals_stay(store, key, open_page):
    assert traces(store, key) > {"persons", "decisions", "links", "audit", "store.duckdb"}
    closed = store.rows("FROM reviews")
    erase(store, local_actor(), "clinic", MAN)
    record(store, local_actor().did("opened patient", patient=key))
    assert not traces(store, key)
    assert store.rows("FROM reviews") == closed
    assert list_links(store)[0].scope.patients == ("other",)
    assert not open_page(store, "review", cohort="clinic", snapshot=closed[0][3]).error


def test_a_review_that_is_running_does_not_write_the_person_back(store, key, monkeypatch, tmp_path):
    monitor = scoring.monitor

    def erasing_meanwhile(*arguments):
        erase(store, local_actor(), "clinic", MAN)
        return monitor(*arguments)

    monkeypatch.setattr(scoring, "monitor", erasing_meanwhile)
    result = CliRunner().invoke(cohortwatch, ["review", "clinic", "--out", str(tmp_path / "reports")])
    assert "during this review" in str(result.exception)
    assert not (tmp_path / "reports").exists()
    assert not traces(store, key)
