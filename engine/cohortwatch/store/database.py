"""The store's file, its format version, and transactions on it."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Literal

import duckdb
import pandas as pd
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from cohortwatch.errors import DataError
from cohortwatch.files import patiently
from cohortwatch.store import erasure_list
from cohortwatch.store.faults import CannotWrite, explained
from cohortwatch.store.migrations import format_of, latest_format, migrate

# Beside the store: files on their way to replace another, which a killed program may leave half written.
DRAFT, INCOMING = "draft.duckdb", "incoming.duckdb"
PATIENCE_SECONDS = 300
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Patient rows are never spilled to a folder outside the store.
    "temp_directory": "",
}

Connection = duckdb.DuckDBPyConnection

# An open file locks other processes out, so it is opened for each operation, by one thread at a time.
_turn = threading.RLock()
_attached: dict[Path, str] = {}
_transactions: dict[Path, Connection] = {}
_aliases = count()


def default_home() -> Path:
    return Path(os.environ.get("COHORTWATCH_HOME") or user_data_path("cohortwatch", appauthor=False))


def now() -> datetime:
    """The time as the store keeps it: UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


class Store:
    """Patient rows carry the person's random key: in a column `person_key`, or `id` of a saved frame."""

    def __init__(self, home: Path | str | None = None, check: bool = True) -> None:
        """Without `check` the file is not opened, so that a damaged one can be replaced by a backup."""
        self.home = Path(home or default_home()).expanduser().resolve()
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = self.home / "store.duckdb"
        if check:
            self.generation()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other thread and process out. The lock dies with its process."""
        with _turn:
            lock = _lock(self.home)
            try:
                lock.acquire(PATIENCE_SECONDS, poll_interval=0.004)
            except Timeout:
                raise DataError(
                    "Another Cohortwatch program is holding the store. Let it finish, or stop it."
                ) from None
            try:
                yield
            finally:
                lock.release()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Calls made inside the block share its one opening of the file. Others wait, so keep it to a few reads."""
        with self.locked():
            if self.path in _transactions:
                yield _transactions[self.path]
            else:
                with opened(self.path) as con:
                    yield con

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """All of the block's writes, or none. Calls made inside the block are part of it."""
        with self.connection() as con:
            if self.path in _transactions:
                yield con
                return
            _transactions[self.path] = con.begin()
            try:
                yield con
            finally:
                del _transactions[self.path]
            con.commit()

    def rows(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        with self.transaction() as con:
            return con.execute(sql, values).fetchall()

    def frame(self, sql: str, *values: Any) -> pd.DataFrame:
        with self.connection() as con:
            return con.execute(sql, values).df()

    def generation(self) -> int:
        """Rises when something immutable has changed after all, by erasure or a restore. Caches key on it."""
        # Both replace the file, so the answer stands for as long as the file is untouched.
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return _generation.__wrapped__(self, ())
        return _generation(self, (stat.st_ino, stat.st_size, stat.st_mtime_ns))


def insert(con: Connection, table: str, frame: pd.DataFrame) -> None:
    """Append a frame's columns to those of the same names."""
    if len(frame):
        con.append(table, frame, by_name=True)


def insert_row(
    con: Connection, table: str, row: Mapping[str, Any], if_present: Literal["ABORT", "IGNORE", "REPLACE"] = "ABORT"
) -> bool:
    """Add a row by the names of its columns. False if the table had its key, and ignored it."""
    verb = "INSERT" if if_present == "ABORT" else f"INSERT OR {if_present}"
    columns, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
    return bool(con.execute(f"{verb} INTO {table} ({columns}) VALUES ({marks})", list(row.values())).fetchall()[0][0])


@contextmanager
def scratch_database() -> Iterator[tuple[Connection, str]]:
    """An empty database in memory, and the name by which other connections reach it."""
    name = f"scratch_{next(_aliases)}"
    with _turn:
        _duckdb().execute(f"ATTACH ':memory:' AS {name}")
        try:
            with _duckdb().cursor() as con:
                yield con.execute(f"USE {name}"), name
        finally:
            _duckdb().execute(f"DETACH {name}")


@contextmanager
def opened(path: Path, read_only: bool = False) -> Iterator[Connection]:
    """A connection to a store's file or a copy of it. Attaching to a running DuckDB costs a tenth of starting one."""
    with _turn, explained(path), _duckdb().cursor() as con:
        first = path not in _attached
        if first:
            alias, name = f"store_{next(_aliases)}", str(path).replace("'", "''")
            _duckdb().execute(f"ATTACH '{name}' AS {alias} (TYPE duckdb, READ_ONLY {read_only})")
            _attached[path] = alias
        try:
            yield con.execute(f"USE {_attached[path]}")
        finally:
            # Closing rolls back an unfinished transaction, which would otherwise keep the file open.
            con.close()
            if first:
                _detach(_attached.pop(path))


def _detach(alias: str) -> None:
    """What was committed is safe in the write-ahead log, even if there is no room to move it into the file."""
    try:
        _duckdb().execute(f"DETACH {alias}")
    except duckdb.Error:
        if not _attached:
            _duckdb().close()
            _duckdb.cache_clear()


def copy_database(source: Path, target: Path, read_only: bool = False) -> None:
    """Write a fresh file that holds the live rows alone: DuckDB leaves deleted ones in the old file."""
    discard(target)
    with opened(source, read_only) as con, opened(target), explained(source):
        target.chmod(0o600)
        con.execute(f"COPY FROM DATABASE {_attached[source]} TO {_attached[target]}")
        # Or a full disk could leave rows in a write-ahead log, which does not move with its file.
        for path in (target,) if read_only else (source, target):
            con.execute(f"CHECKPOINT {_attached[path]}")


@contextmanager
def rewritten(path: Path) -> Iterator[Connection]:
    """A transaction whose deleted rows leave the disk. Until it is all done the file is untouched."""
    incoming, draft = path.with_name(INCOMING), path.with_name(DRAFT)
    try:
        copy_database(path, incoming)
        with opened(incoming) as con:
            yield con.begin()
            con.commit()
        copy_database(incoming, draft)
        patiently(draft.replace, path)
    finally:
        discard(incoming)
        discard(draft)


def tables_with(con: Connection, column: str) -> list[str]:
    found = con.execute(
        "SELECT table_name FROM duckdb_columns() WHERE database_name = current_database() "
        "AND column_name = ? AND table_oid IN (SELECT table_oid FROM duckdb_tables())",
        [column],
    )
    return [table for (table,) in found.fetchall()]


def discard(path: Path) -> None:
    """Remove a database file and its write-ahead log."""
    patiently(path.unlink, missing_ok=True)
    patiently(write_ahead_log(path).unlink, missing_ok=True)


def write_ahead_log(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def upgrade(path: Path) -> None:
    """Bring a store's file, or a new one, to the latest format. The caller holds the store's lock.

    A copy is migrated and then takes the file's place, so a kill or a full disk leaves the file as it was.
    """
    with opened(path) as con:
        found = format_of(con)
    if found > latest_format():
        raise DataError(
            f"The store has format {found}, newer than this Cohortwatch's {latest_format()}. Upgrade Cohortwatch."
        )
    if found == latest_format():
        return
    draft = path.with_name(DRAFT)
    try:
        copy_database(path, draft)
        with opened(draft) as con:
            migrate(con)
            erasure_list.bring_in(con, path.parent)
            erasure_list.write_out(con, path.parent)
            con.execute("CHECKPOINT")
        patiently(draft.replace, path)
    except (CannotWrite, OSError) as error:
        if not found:
            raise
        raise CannotWrite(
            f"The store could not be upgraded, which takes room for a second copy of it, and is unchanged. {error}"
        ) from None
    finally:
        discard(draft)


@lru_cache(maxsize=16)
def _generation(store: Store, file_state: tuple[int, ...]) -> int:
    with store.locked():
        upgrade(store.path)
        return int(store.rows("SELECT generation FROM store")[0][0])


@cache
def _duckdb() -> Connection:
    return duckdb.connect(config=_SETTINGS)


@cache
def _lock(home: Path) -> FileLock:
    return FileLock(home / "store.lock")
