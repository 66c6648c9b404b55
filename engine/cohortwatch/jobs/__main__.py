"""The process of one job. It loads the families named as arguments, then reads the store's and the job's folders."""

import json
import sys
import traceback
from importlib import import_module
from pathlib import Path

from cohortwatch.errors import CohortwatchError
from cohortwatch.jobs.process import Status, report
from cohortwatch.models.registry import FAMILIES
from cohortwatch.store.database import Store


def main(home: Path, folder: Path) -> None:
    task = json.loads((folder / "task.json").read_text(encoding="utf-8"))
    try:
        work = getattr(import_module(task["module"]), task["function"])
        work(Store(home), task["request"], lambda share, step: report(folder, Status("running", float(share), step)))
    except CohortwatchError as error:
        report(folder, Status("failed", message=str(error)))
    except Exception:
        (folder / "log.txt").write_text(traceback.format_exc(), encoding="utf-8")
        report(folder, Status("failed", message=f"A fault in Cohortwatch stopped the job. See {folder / 'log.txt'}."))
    else:
        report(folder, Status("done", 1.0))


if __name__ == "__main__":
    for family in sys.argv[1:]:
        import_module("cohortwatch.jobs.fitting")
        FAMILIES[family].load()
    # Nothing comes if the app stops before it has a job.
    if folders := sys.stdin.read():
        main(*map(Path, json.loads(folders)))
