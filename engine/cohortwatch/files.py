"""Writing results: whole or not at all, and for their owner alone, since most of them name patients."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile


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
            written.replace(path.resolve())
    except OSError as error:
        raise OSError(error.errno, f"Could not write {path}: {error.strerror}") from None
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)
    for path in set(stale) - set(files):
        path.unlink(missing_ok=True)
