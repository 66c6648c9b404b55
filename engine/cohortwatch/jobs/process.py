"""Starting, watching and cancelling a job. It and its caller exchange files in the job's folder."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from cohortwatch.models.registry import FAMILIES
from cohortwatch.parallel import Progress
from cohortwatch.store.database import Store

# A module-level function. It saves what it finds in the store.
Work = Callable[[Store, Any, Progress], object]

SPARE_DELAY = 5

_starting = threading.Lock()
_spares: list[psutil.Popen] = []


@dataclass(frozen=True)
class Status:
    state: Literal["running", "done", "failed", "cancelled"]
    share: float = 0.0
    message: str = ""


def start(store: Store, job: str, work: Work, request: Any) -> None:
    """Run `work(store, request, progress)` unless that job is running. `request` is JSON, with no patient values."""
    with _starting:
        folder = _folder(store, job)
        if _process(folder):
            return
        folder.mkdir(parents=True, exist_ok=True)
        task = {"module": work.__module__, "function": work.__name__, "request": request}
        (folder / "task.json").write_text(json.dumps(task), encoding="utf-8")
        report(folder, Status("running", 0.0, "Starting"))
        spare = _spares.pop() if _spares else None
        child = spare if spare and spare.poll() is None else _spawn()
        with child.stdin:
            child.stdin.write(json.dumps([str(store.home), str(folder)]).encode())
        if spare:
            # Later, so that its imports do not slow this job.
            replacement = threading.Timer(SPARE_DELAY, keep_spare)
            replacement.daemon = True
            replacement.start()
        (folder / "process.json").write_text(json.dumps([child.pid, child.create_time()]))


def keep_spare() -> None:
    """From now on, keep a process waiting with the models loaded, which saves each job a few seconds."""
    _spares.append(_spawn(*FAMILIES))


def status(store: Store, job: str) -> Status | None:
    """None for a job that was never started."""
    folder = _folder(store, job)
    with _starting:
        alive = _process(folder)
        if not (folder / "status.json").exists():
            return None
        found = Status(**json.loads((folder / "status.json").read_text(encoding="utf-8")))
    if found.state == "running" and not alive:
        return Status("failed", message="The job was stopped before it finished. Start it again.")
    return found


def cancel(store: Store, job: str) -> None:
    folder = _folder(store, job)
    if process := _process(folder):
        with suppress(psutil.NoSuchProcess):
            for one in [process, *process.children(recursive=True)]:
                one.kill()
            process.wait(10)
        report(folder, Status("cancelled", message="Cancelled."))


def report(folder: Path, state: Status) -> None:
    draft = folder / f"status.{os.getpid()}"
    draft.write_text(json.dumps(asdict(state)), encoding="utf-8")
    draft.replace(folder / "status.json")


def _spawn(*families: str) -> psutil.Popen:
    return psutil.Popen(
        # -P keeps the files of the working folder from standing in for modules.
        [sys.executable, "-P", "-m", "cohortwatch.jobs", *families],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _folder(store: Store, job: str) -> Path:
    # A job's name may come from an address, so it never becomes a path as it stands.
    return store.home / "jobs" / job.encode().hex()[:200]


def _process(folder: Path) -> psutil.Process | None:
    with suppress(FileNotFoundError, psutil.Error):
        pid, created = json.loads((folder / "process.json").read_text())
        process = psutil.Process(pid)
        if process.create_time() == created and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
