"""Running an analysis file, and writing a run as files."""

import json
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from engine.analysis.file import CohortSpec, read_analysis
from engine.cohort.asking import ask
from engine.cohort.cohort import Cohort
from engine.errors import SpecError
from engine.importing.load import read_records
from engine.models.contract import RISK_COLUMNS
from engine.models.registry import fit_to_bytes
from engine.present.spreadsheets import csv_bytes
from engine.validation.result import METRIC_COLUMNS, Run
from engine.validation.run import execute


def open_cohort(spec: CohortSpec, folder: Path) -> Cohort:
    """The cohort of a `[cohort]` table whose files are relative to `folder`."""
    if spec.snapshot is None:
        return ask(read_records(spec.beside(folder)), spec.question)
    from engine.store.cached import cohort_of
    from engine.store.database import Store

    return cohort_of(Store(), spec.snapshot, spec.question)


def run_file(path: Path, workers: int = 1) -> Run:
    analysis = read_analysis(path)
    if analysis.recalibrates:
        raise SpecError("`recalibrates` names a run in the store. Recalibrate on the Review page.")
    external = analysis.external and open_cohort(analysis.external, path.parent)
    return execute(analysis, open_cohort(analysis.cohort, path.parent), external, workers)


def write_run(run: Run, out: Path) -> None:
    summary, validation = run.fit.summary, run.validation
    tables = {
        "estimates": summary.table(),
        "risks": validation.risks[RISK_COLUMNS] if validation else pd.DataFrame(columns=RISK_COLUMNS),
        "metrics": validation.metrics if validation else pd.DataFrame(columns=METRIC_COLUMNS),
        **(validation.tables if validation else {}),
    }
    if run.comparator:
        tables |= {"comparator_risks": run.comparator.risks[RISK_COLUMNS], "comparator_metrics": run.comparator.metrics}
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        (out / f"{name}.csv").write_bytes(csv_bytes(table, for_excel=False))
    (out / "fit.npz").write_bytes(fit_to_bytes(run.fit))
    record = {
        "converged": True,
        "log_likelihood": summary.log_likelihood,
        "smallest_ess": summary.smallest_ess,
        "subjects": summary.subjects,
        "events": summary.events,
        "diagnostics": summary.diagnostics,
        "validation": validation and validation.method,
        "in_sample": validation and validation.in_sample,
        "notes": [*run.notes, *summary.notes, *(validation.notes if validation else ())],
        "seconds": run.seconds,
        "versions": {"cohortwatch": run.version} | {name: version(name) for name in ("numpy", "scipy", "pandas")},
        "seed": run.analysis.seed,
    }
    (out / "run.json").write_text(json.dumps(record, indent=2), encoding="utf-8")
