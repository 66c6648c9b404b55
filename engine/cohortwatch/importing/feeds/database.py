"""Read-only SQL queries, through SQLAlchemy."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from cohortwatch.errors import CohortwatchError, DataError, SpecError
from cohortwatch.importing.limits import check_shape
from cohortwatch.importing.sheets import Sheet, from_columns, tidy

_ROWS_AT_ONCE = 20_000
_MYSQL = ("START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT",)
# Each makes the database itself refuse a write. Other databases have only the check of the query, and the rollback.
_READ_ONLY = {
    "postgresql": ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", "SET LOCAL statement_timeout = {ms}"),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "oracle": ("SET TRANSACTION READ ONLY",),
    "sqlite": ("PRAGMA query_only = ON", "BEGIN"),
}
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.S)
_ONE_SELECT = re.compile(r"[\s(]*(select|with)\b[^;]*(;\s*)?", re.I)


def query(url: str, queries: dict[str, str], seconds: float) -> list[Sheet]:
    """A sheet for each query, by its name. They share one transaction, which is never committed."""
    for name, sql in queries.items():
        if not _ONE_SELECT.fullmatch(_QUOTED_OR_COMMENT.sub(" ", sql)):
            raise SpecError(f"The {name} must be one SELECT statement. Put anything else in a view of the database.")
    with _connect(url) as connection:
        name = "transaction"
        try:
            for statement in _READ_ONLY.get(connection.dialect.name, ()):
                # A little later than the caller gives up, so that the database does not work on for nobody.
                connection.exec_driver_sql(statement.format(ms=round(1000 * (seconds + 1))))
            sheets = []
            for name, sql in queries.items():
                sheets.append(_sheet(name, connection.exec_driver_sql(sql)))
            return sheets
        except CohortwatchError:
            raise
        except Exception as error:
            # Drivers let errors of their own, and of the socket, pass SQLAlchemy.
            said = _drivers_words(error, connection.engine.url.password)
            raise DataError(f"The {name} failed, so nothing was loaded. The database said: {said}") from None


def _connect(url: str) -> Any:
    """No error here repeats a library's words, which may quote the URL and so the password."""
    try:
        import sqlalchemy
    except ImportError:
        raise SpecError("Reading a database needs SQLAlchemy: pip install 'cohortwatch[database]'") from None
    try:
        parts = sqlalchemy.make_url(url)
        # SQLAlchemy's own choice of driver for PostgreSQL is not the one that comes with Cohortwatch.
        parts = parts.set(drivername="postgresql+pg8000") if parts.drivername == "postgresql" else parts
        engine = sqlalchemy.create_engine(parts, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise SpecError(f"The database's driver, {error.name}, is missing. Install it with pip.") from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise SpecError(
            "The variable that `database` names holds no URL that SQLAlchemy knows. "
            "Write it like postgresql://USER:PASSWORD@HOST/NAME."
        ) from None
    if engine.dialect.name == "sqlite" and not Path(parts.database or "").is_file():
        raise DataError("The SQLite file in the database's URL is not there. Check the name and the folder.")
    try:
        return engine.connect().execution_options(no_parameters=True)
    except Exception as error:
        raise DataError(
            f"The database cannot be reached or refused the sign-in ({type(error).__name__}), so nothing was loaded. "
            "Check the host, name, user and password in its URL."
        ) from None


def _drivers_words(error: Exception, password: str | None) -> str:
    cause = getattr(error, "orig", error)
    # pg8000 gives PostgreSQL's fields, of which M is the message.
    said = str(cause.args[0].get("M") if cause.args and isinstance(cause.args[0], dict) else cause)
    return " ".join((said.replace(password, "…") if password else said).split())[:300]


def _sheet(name: str, result: Any) -> Sheet:
    header = list(result.keys())
    chunks: list[list[pa.Array]] = [[] for _ in header]
    typed, count = set(), 0
    for rows in result.partitions(_ROWS_AT_ONCE):
        count += len(rows)
        check_shape(count, len(header), f"The {name}")
        for place, values in enumerate(zip(*rows, strict=True)):
            kinds = set(map(type, values)) - {type(None)}
            chunks[place] += tidy(pa.chunked_array([_array(values, kinds)])).chunks
            if kinds & {float, Decimal, timedelta}:
                typed.add(place)
    return from_columns(name, header, [pa.chunked_array(chunk, pa.large_string()) for chunk in chunks], typed=typed)


def _array(values: Sequence[Any], kinds: set[type]) -> pa.Array:
    if kinds == {datetime}:
        # A result's day is the one on the database's clock, and not that in UTC.
        return pa.array([value and value.replace(tzinfo=None, microsecond=0) for value in values], pa.timestamp("s"))
    if len(kinds) == 1 and kinds <= {str, int, float, bool, date, timedelta}:
        return pa.array(values, from_pandas=True)
    return pa.array([None if value is None else _text(value) for value in values], pa.large_string())


def _text(value: object) -> str:
    # A NUMERIC id of 12.00 is the id 12.
    return format(value.normalize(), "f") if isinstance(value, Decimal) else str(value)
