"""The store's file, its format version, and transactions on it."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from platformdirs import user_data_path
from tenacity import retry, retry_if_exception_message, stop_after_delay, wait_random

from engine.errors import DataError

FORMAT = 1
PATIENCE_SECONDS = 120
_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}

Connection = duckdb.DuckDBPyConnection

# An open file locks other processes out, so it is opened for each operation, by one thread at a time.
_turn = threading.RLock()


def default_home() -> Path:
    return Path(os.environ.get("COHORTWATCH_HOME") or user_data_path("cohortwatch", appauthor=False))


def now() -> datetime:
    """The time as the store keeps it: UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


class Store:
    """Patient rows carry the person's random key: in a column `person_key`, or `id` of a saved frame."""

    def __init__(self, home: Path | str | None = None) -> None:
        self.home = Path(home or default_home()).expanduser().resolve()
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = self.home / "store.duckdb"
        with self.transaction() as con:
            _prepare(con)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with _turn:
            try:
                con = _connect(self.path)
            except duckdb.IOException as error:
                raise DataError(f"Cannot open the store: {error}. Close what holds it, or restore a backup.") from None
            with con:
                yield con

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """All of the block's writes, or none."""
        with self.connection() as con:
            con.begin()
            yield con
            con.commit()

    def rows(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        with self.transaction() as con:
            return con.execute(sql, values).fetchall()

    def frame(self, sql: str, *values: Any) -> pd.DataFrame:
        with self.connection() as con:
            return con.execute(sql, values).df()

    def generation(self) -> int:
        """Rises when something immutable has changed after all, by erasure or a restore. Caches key on it."""
        return int(self.rows("SELECT generation FROM store")[0][0])


def insert(con: Connection, table: str, frame: pd.DataFrame, columns: Sequence[str] | None = None) -> None:
    """Append a frame's columns to those of the same names."""
    if len(frame):
        con.append(table, frame[list(columns or frame.columns)], by_name=True)


@retry(
    retry=retry_if_exception_message(match="(?s).*(lock|another process|already open)"),
    wait=wait_random(0.005, 0.03),
    stop=stop_after_delay(PATIENCE_SECONDS),
    reraise=True,
)
def _connect(path: Path) -> Connection:
    return duckdb.connect(path, config=_SETTINGS)


def _prepare(con: Connection) -> None:
    con.execute(f"CREATE TABLE IF NOT EXISTS store AS SELECT {FORMAT} AS format, 0 AS generation")
    if (found := con.execute("SELECT format FROM store").fetchall()[0][0]) > FORMAT:
        raise DataError(f"The store has format {found}, newer than this Cohortwatch's {FORMAT}. Upgrade Cohortwatch.")
    for schema in sorted(Path(__file__).with_name("schema").glob("*.sql")):
        con.execute(schema.read_text(encoding="utf-8"))
