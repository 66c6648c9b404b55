"""Running an analysis file, and writing a run as files."""

import json
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from cohortwatch.analysis.file import CohortSpec, read_analysis
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import SpecError
from cohortwatch.files import write_whole
from cohortwatch.importing.account import QUERIES, Account
from cohortwatch.importing.load import read_files, spellings_of
from cohortwatch.models.contract import RISK_COLUMNS
from cohortwatch.models.fit_file import fit_to_bytes
from cohortwatch.present.spreadsheets import csv_bytes
from cohortwatch.validation.failed_checks import failures
from cohortwatch.validation.result import METRIC_COLUMNS, Run
from cohortwatch.validation.run import execute

# The tables that release 0.1.0 could write. Its run.json does not list them.
_UNLISTED = (
    "alarms calibration calibration_curve comparator_metrics comparator_risks lead_time lead_time_curve marker_added "
    "optimism queries roc screening screening_auc screening_classes screening_roc subset_risks training_risks transfer"
)


def open_cohort(spec: CohortSpec, folder: Path, spellings: Iterable[str] = ()) -> tuple[Cohort, Account | None]:
    """The cohort of a `[cohort]` table and, if it came from files (relative to `folder`), the account of their rows."""
    if spec.snapshot is None:
        reading = read_files(spec.beside(folder), question=spec.question, spellings=spellings)
        return ask(reading.records, spec.question), reading.account
    # An analysis of files needs no store, and is spared the time that importing it takes.
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.reading import read_cohort
    from cohortwatch.store.database import Store

    return read_cohort(Store(), local_actor(), spec.snapshot, spec.question), None


def run_file(path: Path, workers: int = 1) -> tuple[Run, Cohort, pd.DataFrame]:
    """The run, its cohort, and the rows of the files that were set aside or are in doubt."""
    analysis = read_analysis(path)
    if analysis.recalibrates:
        raise SpecError("`recalibrates` names a run in the store. Recalibrate on the Review page.")
    specs = filter(None, (analysis.cohort, analysis.external))
    cohorts, accounts = zip(*(open_cohort(spec, path.parent, spellings_of(analysis)) for spec in specs), strict=True)
    run = execute(analysis, cohorts[0], cohorts[1] if analysis.external else None, workers)
    read = [account for account in accounts if account]
    notes = [sentence for account in read for sentence in account.sentences()]
    queries = pd.concat([account.queries[QUERIES] for account in read]) if read else pd.DataFrame()
    return replace(run, notes=(*notes, *run.notes)), cohorts[0], queries


def all_notes(run: Run) -> list[str]:
    """Any failed check, who was left out, and what else to know of the fit and its validation."""
    of_validation = run.validation.notes if run.validation else ()
    return [*failures(run.validation), *run.notes, *run.fit.summary.notes, *of_validation]


def write_run(run: Run, queries: pd.DataFrame, out: Path) -> None:
    summary, validation = run.fit.summary, run.validation
    tables = {
        "estimates": summary.table(),
        "risks": validation.risks[RISK_COLUMNS] if validation else pd.DataFrame(columns=RISK_COLUMNS),
        "metrics": validation.metrics if validation else pd.DataFrame(columns=METRIC_COLUMNS),
        **(validation.tables if validation else {}),
    }
    if len(queries.columns):
        tables["queries"] = queries
    if run.comparator:
        tables |= {"comparator_risks": run.comparator.risks[RISK_COLUMNS], "comparator_metrics": run.comparator.metrics}
    files = {f"{name}.csv": csv_bytes(table, for_excel=False) for name, table in tables.items()}
    files["fit.npz"] = fit_to_bytes(run.fit)
    record = {
        "converged": True,
        "log_likelihood": summary.log_likelihood,
        "smallest_ess": summary.smallest_ess,
        "subjects": summary.subjects,
        "events": summary.events,
        "diagnostics": summary.diagnostics,
        "validation": validation and validation.method,
        "in_sample": validation and validation.in_sample,
        "notes": all_notes(run),
        "seconds": run.seconds,
        "versions": {"cohortwatch": run.version} | {name: version(name) for name in ("numpy", "scipy", "pandas")},
        "seed": run.analysis.seed,
        "files": list(files),
    }
    files["run.json"] = json.dumps(record, indent=2).encode()
    write_whole({out / name: data for name, data in files.items()}, _earlier_results(out))


def _earlier_results(out: Path) -> list[Path]:
    """The files that the last run wrote to this folder, which may hold the user's own too."""
    try:
        names = json.loads((out / "run.json").read_bytes()).get("files", [f"{name}.csv" for name in _UNLISTED.split()])
    except (FileNotFoundError, ValueError, AttributeError):
        return []
    return [path for path in out.iterdir() if path.name in names]
