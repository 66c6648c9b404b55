"""Writing results: whole or not at all, and for their owner alone, since most of them name patients."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")
BUSY_SECONDS = 5 if os.name == "nt" else 0


def patiently(action: Callable[..., Outcome], *arguments: Any, **options: Any) -> Outcome:
    """Windows refuses to replace or delete a file that a reader or a virus scanner has open, and to open one that is
    being replaced. That passes, so try again."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return action(*arguments, **options)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.01)


def write_whole(files: Mapping[Path, bytes], stale: Iterable[Path] = ()) -> None:
    """No file is replaced, and no `stale` one removed, until all of the new ones are on the disk."""
    # A link is followed, and a device or a pipe is written to as it is.
    drafts: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            if path.exists() and not path.is_file():
                path.write_bytes(data)
                continue
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.resolve().parent, prefix=".", suffix=".part", delete=False) as draft:
                drafts[path] = Path(draft.name)
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
        for path, written in drafts.items():
            patiently(written.replace, path.resolve())
    except OSError as error:
        raise OSError(error.errno, f"Could not write {path}: {error.strerror}") from None
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)
    for path in set(stale) - set(files):
        patiently(path.unlink, missing_ok=True)
