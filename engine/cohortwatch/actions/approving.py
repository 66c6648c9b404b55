"""Putting a run in force for the worklist."""

from datetime import datetime

from cohortwatch.access.actor import Actor
from cohortwatch.base import checked
from cohortwatch.errors import SpecError
from cohortwatch.store.approvals import Approval, save_approval
from cohortwatch.store.audit import record
from cohortwatch.store.database import Store, now
from cohortwatch.store.snapshots import find_snapshot
from cohortwatch.validation.failed_checks import failures
from cohortwatch.validation.result import Run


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


def approve(
    store: Store, actor: Actor, run: Run, by: str | None = None, note: str = "", at: datetime | None = None
) -> None:
    """Put a stored run in force for its cohort and question."""
    cohort = find_snapshot(store, str(run.analysis.cohort.snapshot)).cohort
    actor.require_team("approve a model", cohort)
    if reason := objection(run):
        raise SpecError(reason)
    if (failed := failures(run.validation)) and not note.strip():
        raise SpecError(f"{failed[0]} To approve it all the same, give the reason, which is recorded.")
    values = {"run": run.id, "approved_at": at or now(), "approved_by": actor.signature(by), "note": note}
    approval = checked(Approval, values, "The approval")
    with store.transaction():
        save_approval(store, cohort, approval)
        what = f"model {run.id}, signed {approval.approved_by}" + (", though it failed its check" if failed else "")
        record(store, actor.did("approved", what, cohort))
