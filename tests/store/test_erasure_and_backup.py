import pandas as pd
import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import Scope
from cohortwatch.actions import loading
from cohortwatch.actions.sharing import make_link
from cohortwatch.actions.upkeep import erase, restore_backup
from cohortwatch.errors import DataError
from cohortwatch.store.backup import backup, backup_bytes
from cohortwatch.store.cached import records_of
from cohortwatch.store.database import Store
from cohortwatch.store.frames import load_frames, save_frames
from cohortwatch.store.migrations import latest_format
from cohortwatch.store.snapshots import list_snapshots, save_snapshot

CHANGED = ("4 ng/mL", "4.5 ng/mL")


def labels(store, snapshot):
    return sorted(records_of(store, snapshot).people["label"])


def on_disk(store, text):
    return any(text.encode() in file.read_bytes() for file in store.home.rglob("*") if file.is_file())


def test_erasure_reaches_every_table_frame_and_file(store, first, extract, tmp_path):
    second = loading.load_extract(store, local_actor(), "as", [extract("feb", CHANGED)])
    backup(store, tmp_path / "backup")
    restore_backup(store, local_actor(), tmp_path / "backup")
    people = records_of(store, first.snapshot).people
    key = people.index[people["label"] == "GONE-2"][0]
    save_frames(
        store, "run", {"risks": pd.DataFrame({"id": people.index, "risk": 0.5}), "total": pd.DataFrame({"n": [2]})}
    )
    store.rows("CREATE TABLE later AS SELECT ? AS person_key, 'NOTE' AS note", key)
    (store.home / "jobs" / "aa").mkdir(parents=True)
    (store.home / "jobs" / "aa" / "log.txt").write_text("GONE-2")
    traces = (key, "GONE-2", "SECRET", "NOTE")
    assert all(on_disk(store, text) for text in traces)

    erase(store, local_actor(), "as", "GONE-2")
    assert not any(on_disk(store, text) for text in traces)
    assert labels(store, first.snapshot) == labels(store, second.snapshot) == ["KEPT-1"]
    assert records_of(store, first.snapshot).measurements["value"].tolist() == [4]
    frames = load_frames(store, "run")
    assert (len(frames["risks"]), frames["total"]["n"][0]) == (1, 2)


def test_an_id_known_only_to_the_query_list_can_be_erased(store, first):
    erase(store, local_actor(), "as", "STRAY-3")
    assert not on_disk(store, "STRAY-3")
    with pytest.raises(DataError, match="nobody with that id"):
        erase(store, local_actor(), "as", "NOBODY")


def test_nothing_brings_an_erased_person_back(store, first, extract):
    earlier, records = backup_bytes(store), records_of(store, first.snapshot)
    erase(store, local_actor(), "as", "GONE-2")
    loaded = loading.load_extract(store, local_actor(), "as", [extract("feb", CHANGED)])
    assert labels(store, loaded.snapshot) == labels(store, save_snapshot(store, "as", records)) == ["KEPT-1"]
    withheld = loaded.account.queries.query("reason == 'the person has been erased'")
    assert withheld[["row", "id", "value"]].to_numpy().tolist() == [[3, "", ""], [3, "", ""], [4, "", ""]]
    restore_backup(store, local_actor(), earlier)
    assert labels(store, first.snapshot) == ["KEPT-1"]
    assert not on_disk(store, "GONE-2")


def test_a_restore_returns_to_the_backup_but_keeps_the_links_of_today(store, first, extract, tmp_path):
    make_link(store, local_actor(), Scope(recipient="Revoked later"))
    backup(store, tmp_path / "backup")
    store.rows("UPDATE links SET revoked_at = now()")
    links = store.rows("FROM links")
    loading.load_extract(store, local_actor(), "as", [extract("feb", CHANGED)])
    audit = store.rows("FROM audit")
    restore_backup(store, local_actor(), tmp_path / "backup")
    assert [one.id for one in list_snapshots(store)] == [first.snapshot]
    assert (store.rows("FROM links"), store.rows("FROM audit")[:-1]) == (links, audit)
    with pytest.raises(DataError, match="exists already"):
        backup(store, tmp_path / "backup")


def test_a_damaged_store_can_be_restored(store, first):
    saved = backup_bytes(store)
    store.path.write_bytes(b"damaged" * 1000)
    with pytest.raises(DataError, match="restore a sound backup"):
        Store(store.home)
    assert "could not be read" in restore_backup(Store(store.home, check=False), local_actor(), saved)[-1]
    assert labels(Store(store.home), first.snapshot) == ["GONE-2", "KEPT-1"]


def test_a_bad_backup_leaves_the_store_alone(store, first, tmp_path):
    whole = backup_bytes(store)
    newer = Store(tmp_path / "newer")
    newer.rows("UPDATE store SET format = ?", latest_format() + 1)
    for source in (b"", b"id,age\n", whole[: len(whole) // 3], newer.path, tmp_path / "absent"):
        with pytest.raises(DataError):
            restore_backup(store, local_actor(), source)
    assert labels(store, first.snapshot) == ["GONE-2", "KEPT-1"]
    assert sorted(file.name for file in store.home.glob("*.duckdb*")) == ["store.duckdb"]
