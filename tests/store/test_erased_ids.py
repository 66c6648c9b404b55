"""One rule says when two spellings are one id, and erasure holds under it."""

import pandas as pd
import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.actions import upkeep
from cohortwatch.cohort.ids import known_spellings
from cohortwatch.errors import DataError
from cohortwatch.store.database import Store
from cohortwatch.store.erased import erased_among, fingerprint
from tests.store.months import DECEMBER, MAPPING, NOVEMBER, Clinic, tables

ME = local_actor()


def labels(store):
    return {label for (label,) in store.rows("SELECT label FROM persons")}


def with_ids(month, ids):
    return {name: table.assign(id=table["id"].replace(ids)) for name, table in month.items()}


def test_the_rule():
    found = known_spellings(["2", "2.0", "as-0007", "20", "07", "7", "00"], ["002", "AS-0007", "007", "7", "0"])
    assert found == {"2": "002", "2.0": "002", "as-0007": "AS-0007", "00": "0"}


def test_every_spelling_goes_and_none_comes_back(store, tmp_path):
    clinic, month = Clinic(store, tmp_path), with_ids(tables(NOVEMBER), {"0007": "AS-0007"})
    month["lab"] = pd.concat([month["lab"], month["lab"][:1].assign(id="as-0007")])
    first = clinic.load(month, NOVEMBER, MAPPING)
    assert "as-0007" in labels(store)
    upkeep.back_up(store, ME, backup := tmp_path / "backup")
    for label in ("AS-0007", "2"):
        clinic.cohort.erase(label)
    assert clinic.load(month).snapshot == first.snapshot
    clinic.load(with_ids(tables(DECEMBER), {"0007": "As-0007", "0002": "02"}), DECEMBER)
    assert not {"AS-0007", "as-0007", "As-0007", "0002", "02"} & labels(store)

    store.path.unlink()
    upkeep.restore_backup(Store(store.home), ME, backup)
    assert "0003" in labels(store) and not {"AS-0007", "as-0007", "0002"} & labels(store)
    assert not any(b"as-0007" in path.read_bytes().lower() for path in store.home.iterdir())


def test_two_people_of_one_file_stay_two_however_alike_their_ids(store, tmp_path):
    clinic, month = Clinic(store, tmp_path), with_ids(tables(NOVEMBER), {"0008": "7"})
    clinic.load(month, NOVEMBER, MAPPING)
    with pytest.raises(DataError, match="Several people"):
        clinic.cohort.erase("07")
    for label in ("0007", "0007", "0001"):
        clinic.cohort.erase(label)
    assert not clinic.load(month).new
    assert "7" in labels(store) and "0007" not in labels(store)


def test_an_id_that_the_first_release_hashed_as_typed_is_known_without_its_zeros(clinic):
    clinic.store.rows("INSERT INTO erasures (cohort, fingerprint) VALUES ('clinic', ?)", fingerprint("clinic", "0999"))
    with clinic.store.connection() as con:
        assert erased_among(con, "clinic", ["999", "998"]) == ["999"]
