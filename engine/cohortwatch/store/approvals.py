"""The run that a team has approved for each question, and those it approved before."""

from datetime import datetime

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import Frozen, checked
from cohortwatch.cohort.question import Question
from cohortwatch.errors import SpecError
from cohortwatch.store.database import Store, insert_row, now
from cohortwatch.store.decisions import Name, Note
from cohortwatch.store.snapshots import find_snapshot
from cohortwatch.validation.result import Run


class Approval(Frozen):
    run: str
    approved_at: datetime
    approved_by: Name
    note: Note = ""


def approval_history(store: Store, cohort: str, question: Question) -> list[Approval]:
    """Oldest first. The last is in force."""
    rows = store.rows(
        "SELECT analysis, run, approved_at, approved_by, note FROM approvals a JOIN runs r ON r.id = a.run "
        "WHERE cohort = ? ORDER BY approved_at, a.rowid",
        cohort,
    )
    return [
        Approval(**dict(zip(Approval.model_fields, values, strict=True)))
        for analysis, *values in rows
        if Analysis.model_validate_json(analysis).cohort.question == question
    ]


def approved_run(store: Store, cohort: str, question: Question) -> str | None:
    """The id of the run in force."""
    history = approval_history(store, cohort, question)
    return history[-1].run if history else None


def objection(run: Run) -> str | None:
    """Why a run cannot be approved, if it cannot."""
    validation = run.validation
    local = validation.metrics if validation and validation.method != "external" else None
    checked_here = local is not None and local.loc[local["metric"] == "enough", "estimate"].any()
    if run.fit.summary.borrowed and not checked_here:
        return (
            "This is a published model whose risks have not been checked on this cohort, and elsewhere they were often "
            "too high or too low. Validate it here, with enough events to judge it by, or recalibrate it."
        )
    return None


def approve(store: Store, run: Run, by: str, note: str = "", at: datetime | None = None) -> None:
    """Put a stored run in force for its cohort and question."""
    if reason := objection(run):
        raise SpecError(reason)
    values = {"run": run.id, "approved_at": at or now(), "approved_by": by, "note": note}
    approval = checked(Approval, values, "The approval")
    cohort = find_snapshot(store, str(run.analysis.cohort.snapshot)).cohort
    with store.transaction() as con:
        insert_row(con, "approvals", {"cohort": cohort, **dict(approval)})
