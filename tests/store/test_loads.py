import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pandas as pd
import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.actions import loading
from cohortwatch.actions.examining import examine
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.errors import DataError
from cohortwatch.paths import ROOT
from cohortwatch.store.accounts import load_account
from cohortwatch.store.database import Store
from cohortwatch.store.migrations import latest_format
from cohortwatch.store.snapshots import list_snapshots, load_records

NEW_VALUE = ("STRAY-3,,1", "KEPT-1,02/03/2021,6")


def content(store):
    return {table: sorted(map(repr, store.rows(f"FROM {table}"))) for (table,) in store.rows("SHOW TABLES")}


def test_next_month_loads_by_the_saved_mapping_whatever_the_files_are_called(store, first, extract):
    # No date in the laboratory file now shows its order, which January's did.
    loaded = loading.load_extract(store, local_actor(), "as", [extract("feb", NEW_VALUE, ("20/01", "01/02"))])
    assert [one.id for one in list_snapshots(store)] == [first.snapshot, loaded.snapshot]
    january, february = (load_records(store, one.snapshot) for one in (first, loaded))
    assert (february.about.title, february.about.cutoff) == ("Surveillance", date(2021, 3, 2))
    assert list(february.people.index) == list(january.people.index)
    assert (january.measurements["value"].tolist(), february.measurements["value"].tolist()) == ([4, 5], [4, 5, 6])


def test_the_same_files_again_change_nothing(store, first, tmp_path):
    before = content(store)
    again = loading.load_extract(store, local_actor(), "as", [tmp_path / "jan"])
    assert (again.snapshot, again.new) == (first.snapshot, False)
    assert content(store) == before


def test_files_without_dates_are_dated_once(store, tmp_path):
    (tmp_path / "a.csv").write_text("id,age\n1,60\n")
    mapping = ColumnMapping(subjects=str(tmp_path / "a.csv"))
    reading = loading.read_extract(store, "x", mapping, None, cutoff=date(2020, 1, 1))
    dated = loading.save_load(store, local_actor(), examine(store, "x", reading, None))
    assert loading.load_extract(store, local_actor(), "x", [tmp_path / "a.csv"]).snapshot == dated.snapshot
    (tmp_path / "a.csv").write_text("id,age\n1,61\n")
    loading.load_extract(store, local_actor(), "x", [tmp_path / "a.csv"])
    assert [one.about.cutoff for one in list_snapshots(store)] == [date(2020, 1, 1), date.today()]


def test_the_account_is_stored_with_the_snapshot(store, first):
    stored = load_account(store, first.snapshot)
    pd.testing.assert_frame_equal(stored.queries, first.account.queries)
    assert stored.sentences() == first.account.sentences()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ((",psa", ",psa_total"), "lab-feb.csv has no column 'psa'.*renamed to 'psa_total'"),
        ((",sex", ",gender"), "people-feb.csv has no column 'sex'"),
        (("ng/mL", "nmol/L"), "is in 'nmol/L', but psa is in 'ng/mL'"),
        (("alive", "emigrated"), "row 2, column 'status': 'emigrated' has no meaning"),
        ((",m\n", ",x\n"), "'sex' has the new code 'x'"),
        (("20/01/2020", "01/20/2020"), "'01/20/2020' in row 2 is written in another order"),
    ],
)
def test_a_changed_export_stops_by_name_and_leaves_the_store_as_it_was(store, first, extract, change, message):
    before = content(store)
    with pytest.raises(DataError, match=message):
        loading.load_extract(store, local_actor(), "as", [extract("feb", change)])
    assert content(store) == before


def test_a_missing_file_or_two_months_at_once_are_refused(store, first, extract, tmp_path):
    with pytest.raises(DataError, match="takes the place of lab-jan"):
        loading.load_extract(store, local_actor(), "as", [tmp_path / "jan" / "people-jan.csv"])
    with pytest.raises(DataError, match="one extract at a time"):
        loading.load_extract(store, local_actor(), "as", [tmp_path / "jan", extract("feb")])


def python(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], cwd=ROOT, stdout=subprocess.PIPE)


def test_a_load_killed_midway_loses_nothing(store, first, extract):
    before, folder = content(store), extract("feb", NEW_VALUE)
    script = """
import sys, time
from cohortwatch.access.actor import local_actor
from cohortwatch.actions import loading
from cohortwatch.store.database import Store
loading.write_account = lambda *_: (print("snapshot written", flush=True), time.sleep(600))
loading.load_extract(Store(), local_actor(), "as", sys.argv[1:])
"""
    with python(script, folder) as load:
        assert load.stdout.readline().strip() == b"snapshot written"
        load.kill()
    assert content(store) == before
    assert loading.load_extract(store, local_actor(), "as", [folder]).new


def test_processes_and_threads_share_the_store(store):
    script = """
import sys
from cohortwatch.store.database import Store
for n in range(10):
    Store().rows("INSERT INTO settings VALUES (?, ?, '')", sys.argv[1], str(n))
"""
    others = [python(script, name) for name in "ab"]

    def write(name):
        store.rows("INSERT INTO settings VALUES ('c', ?, '')", name)
        return store.rows("SELECT name FROM settings WHERE cohort = 'c' AND name = ?", name)[0][0]

    names = [str(n) for n in range(20)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(write, names)) == names
    assert [one.communicate() and one.returncode for one in others] == [0, 0]
    assert store.rows("SELECT count(*) FROM settings") == [(40,)]


def test_a_newer_format_is_refused(store):
    store.rows("UPDATE store SET format = ?", latest_format() + 1)
    with pytest.raises(DataError, match="Upgrade Cohortwatch"):
        Store(store.home)


def test_changes_in_one_of_several_files_are_not_passed_over(store, tmp_path):
    def month(name, **changed):
        (folder := tmp_path / name).mkdir()
        files = {"people": "id,site\na,North\n", "one": "id,time,psa\na,0,4\n", "two": "id,time,psa,lab\na,1,5,x\n"}
        for file, text in (files | changed).items():
            (folder / f"{file}.csv").write_text(text, encoding="utf-8")
        return folder

    mapping = ColumnMapping(subjects="people.csv", visits=("one.csv", "two.csv"), site="site").beside(month("jan"))
    loading.save_load(
        store, local_actor(), examine(store, "as", loading.read_extract(store, "as", mapping, None), None)
    )
    with pytest.raises(DataError, match=r"two.csv has no column 'psa'"):
        loading.load_extract(store, local_actor(), "as", [month("feb", two="id,time,total psa,lab\na,1,5,x\n")])
    with pytest.raises(DataError, match="'site' has the new code 'Nord'"):
        loading.load_extract(store, local_actor(), "as", [month("mar", people="id,site\na,Nord\n")])
    loaded = loading.load_extract(store, local_actor(), "as", [month("apr", more="id,day,hcg\na,2,6\n")])
    assert "not loaded: 'more.csv'" in loaded.account.notes[-1]
