"""The run that a team has approved for each question, and those it approved before."""

from datetime import datetime

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import Frozen
from cohortwatch.cohort.question import Question
from cohortwatch.store.database import Store, insert_row
from cohortwatch.store.decisions import Name, Note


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
        if Analysis.model_validate_json(analysis).cohort.question.asks_the_same(question)
    ]


def approved_run(store: Store, cohort: str, question: Question) -> str | None:
    """The id of the run in force."""
    history = approval_history(store, cohort, question)
    return history[-1].run if history else None


def save_approval(store: Store, cohort: str, approval: Approval) -> None:
    with store.transaction() as con:
        insert_row(con, "approvals", {"cohort": cohort, **dict(approval)})
