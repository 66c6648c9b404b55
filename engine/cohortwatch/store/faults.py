"""Faults of the machine, told apart: a disk that takes no more is not a damaged store."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from cohortwatch.errors import DataError

# DuckDB passes on the system's wording of an error, and not its number. The last two are Windows's.
_REFUSALS = (
    *map(os.strerror, (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EPERM)),
    "not enough space on the disk",
    "Access is denied",
)
_HELD = ("Could not set lock", "used by another process")
_NOT_THE_MACHINES = (
    duckdb.ProgrammingError,
    duckdb.DataError,
    duckdb.IntegrityError,
    duckdb.NotSupportedError,
    duckdb.OutOfMemoryException,
)


class CannotWrite(DataError):
    """The disk is full, or the folder is read-only."""


class Damaged(DataError):
    """A file is not a whole database."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn what DuckDB says of a file into one line for the user."""
    try:
        yield
    except duckdb.Error as error:
        text = " ".join(str(error).split())
        if refusal := next((one for one in _REFUSALS if one in text), None):
            raise CannotWrite(
                f"Could not write ({refusal}). Check that the disk is not full and that the folder is not read-only."
            ) from None
        if any(one in text for one in _HELD):
            raise DataError(f"Another program has {path} open. Close it, and try again.") from None
        if isinstance(error, _NOT_THE_MACHINES):
            raise
        raise Damaged(
            f"{path} is damaged ({text[:160]}). With `cohortwatch restore`, restore a sound backup."
        ) from None
