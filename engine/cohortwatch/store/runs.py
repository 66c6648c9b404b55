"""Finished runs: an analysis with its fit and validation."""

import json
from dataclasses import dataclass
from datetime import datetime

from cohortwatch.analysis.file import Analysis
from cohortwatch.errors import SpecError
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes
from cohortwatch.store.database import Store, insert_row, now
from cohortwatch.store.frames import load_frames, write_frames
from cohortwatch.validation.result import Run, Validation

_PARTS = ("validation", "comparator")


@dataclass(frozen=True)
class RunEntry:
    """What a list of runs shows, without loading any."""

    id: str
    made_at: datetime
    analysis: Analysis


def list_runs(store: Store, cohort: str) -> list[RunEntry]:
    """The runs on any of a cohort's snapshots, oldest first."""
    rows = store.rows(
        "SELECT r.id, made_at, analysis FROM runs r JOIN snapshots s ON s.id = snapshot WHERE cohort = ? ORDER BY 2",
        cohort,
    )
    return [RunEntry(id, made_at, Analysis.model_validate_json(text)) for id, made_at, text in rows]


def has_run(store: Store, run_id: str) -> bool:
    return bool(store.rows("SELECT 1 FROM runs WHERE id = ?", run_id))


def save_run(store: Store, run: Run) -> None:
    """A run is frozen: saving its id again changes nothing."""
    parts: dict[str, Validation] = {name: part for name in _PARTS if (part := getattr(run, name))}
    details = {
        "version": run.version,
        "seconds": run.seconds,
        "notes": run.notes,
        "parts": {name: {"method": part.method, "notes": part.notes} for name, part in parts.items()},
    }
    row = {
        "id": run.id,
        "snapshot": run.analysis.cohort.snapshot,
        "made_at": now(),
        "analysis": run.analysis.model_dump_json(),
        "details": json.dumps(details),
        "fit": fit_to_bytes(run.fit),
    }
    with store.transaction() as con:
        if insert_row(con, "runs", row, "IGNORE"):
            for name, part in parts.items():
                frames = part.tables | {"risks": part.risks, "visit_risks": part.visit_risks, "metrics": part.metrics}
                write_frames(con, f"{run.id}/{name}", frames)


def load_run(store: Store, run_id: str) -> Run:
    rows = store.rows("SELECT analysis, details, fit FROM runs WHERE id = ?", run_id)
    if not rows:
        raise SpecError(f"The store has no run '{run_id}'. Fit a model on the Models page.")
    analysis, text, fit = rows[0]
    details = json.loads(text)
    parts = {}
    for name, part in details["parts"].items():
        frames = load_frames(store, f"{run_id}/{name}")
        main = (frames.pop("risks"), frames.pop("visit_risks"), frames.pop("metrics"))
        parts[name] = Validation(part["method"], *main, tables=frames, notes=tuple(part["notes"]))
    return Run(
        id=run_id,
        analysis=Analysis.model_validate_json(analysis),
        fit=fit_from_bytes(fit),
        validation=parts.get("validation"),
        comparator=parts.get("comparator"),
        seconds=details["seconds"],
        notes=tuple(details["notes"]),
        version=details["version"],
    )
