"""Result tables, saved whole under the id of what owns them. A frame with a column `id` holds patient rows."""

import io
from collections.abc import Mapping

import pandas as pd

from cohortwatch.store.database import Connection, Store, insert_row
from cohortwatch.store.erased import erased_keys


def write_frames(con: Connection, owner: str, frames: Mapping[str, pd.DataFrame]) -> None:
    """Add or replace frames. Their indexes are not kept, nor the rows of anyone erased since they were worked out."""
    for name, frame in frames.items():
        if "id" in frame and (erased := erased_keys(con, frame["id"])):
            frame = frame[~frame["id"].isin(erased)]
        con.execute("DELETE FROM frames WHERE owner = ? AND name = ?", [owner, name])
        insert_row(con, "frames", {"owner": owner, "name": name, "has_people": "id" in frame, "parquet": _pack(frame)})


def save_frames(store: Store, owner: str, frames: Mapping[str, pd.DataFrame]) -> None:
    with store.transaction() as con:
        write_frames(con, owner, frames)


def load_frames(store: Store, owner: str) -> dict[str, pd.DataFrame]:
    return {name: _unpack(data) for name, data in store.rows("SELECT name, parquet FROM frames WHERE owner = ?", owner)}


def owners_under(store: Store, prefix: str) -> set[str]:
    return {owner for (owner,) in store.rows("SELECT owner FROM frames WHERE starts_with(owner, ?)", prefix)}


def forget_in_frames(con: Connection, person_key: str) -> None:
    for owner, name in con.execute("SELECT owner, name FROM frames WHERE has_people").fetchall():
        frame = _read(con, owner, name)
        if (theirs := frame["id"] == person_key).any():
            write_frames(con, owner, {name: frame[~theirs]})


def owners_of_people(con: Connection, keys: set[str]) -> set[str]:
    """The owners of frames with a row for any of these people."""
    owners = set()
    for owner, name in con.execute("SELECT owner, name FROM frames WHERE has_people").fetchall():
        if owner not in owners and _read(con, owner, name)["id"].isin(keys).any():
            owners.add(owner)
    return owners


def _read(con: Connection, owner: str, name: str) -> pd.DataFrame:
    return _unpack(
        con.execute("SELECT parquet FROM frames WHERE owner = ? AND name = ?", [owner, name]).fetchall()[0][0]
    )


def _pack(frame: pd.DataFrame) -> bytes:
    return frame.to_parquet(index=False, compression="zstd")


def _unpack(data: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(data))
