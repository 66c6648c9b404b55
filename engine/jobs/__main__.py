"""The process of one job: `python -m engine.jobs HOME FOLDER`."""

import json
import sys
from importlib import import_module
from pathlib import Path

from engine.errors import CohortwatchError
from engine.jobs.process import Status, report
from engine.store.database import Store


def main(home: Path, folder: Path) -> None:
    task = json.loads((folder / "task.json").read_text(encoding="utf-8"))
    try:
        work = getattr(import_module(task["module"]), task["function"])
        work(Store(home), task["request"], lambda share, step: report(folder, Status("running", float(share), step)))
    except CohortwatchError as error:
        report(folder, Status("failed", message=str(error)))
    except Exception:
        report(folder, Status("failed", message=f"A fault in Cohortwatch stopped the job. See {folder / 'log.txt'}."))
        raise
    else:
        report(folder, Status("done", 1.0))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
