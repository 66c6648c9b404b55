"""What a meeting does: deciding for a patient, and closing the review."""

from datetime import datetime

from cohortwatch.access.actor import Actor, NotAllowed
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.review import close_review, scored_review
from cohortwatch.errors import SpecError
from cohortwatch.store.audit import record
from cohortwatch.store.cached import records_of
from cohortwatch.store.database import Store
from cohortwatch.store.decisions import Decision, review_date, save_decision
from cohortwatch.store.snapshots import Snapshot


def decide(
    store: Store, actor: Actor, snapshot: Snapshot, patient: str, decision: Decision, at: datetime | None = None
) -> None:
    """Add a decision that was made on the data of `snapshot`, for the patient with this random key."""
    if not actor.reaches(snapshot.cohort) or patient not in actor.visible(records_of(store, snapshot.id).people):
        raise NotAllowed("That patient is not in this cohort, or not among yours. Choose the patient again.")
    if decision.deferred_until and decision.deferred_until <= review_date(snapshot):
        raise SpecError(f"A deferral must end after {review_date(snapshot)}, the date of the data. Choose a later day.")
    signed = decision.model_copy(update={"decided_by": actor.signature(decision.decided_by)})
    with store.transaction():
        save_decision(store, snapshot, patient, signed, at)
        record(store, actor.did("decided", f"{signed.action}, signed {signed.decided_by}", snapshot.cohort, patient))


def close(actor: Actor, inputs: ReviewInputs, by: str | None = None, at: datetime | None = None) -> None:
    store, snapshot, signature = inputs.store, inputs.snapshot, actor.signature(by)
    actor.require_team("close a review", snapshot.cohort)
    # Scoring is slow, so it is done before everyone else is locked out of the store.
    scored_review(inputs)
    with store.transaction():
        close_review(inputs, signature, at)
        record(store, actor.did("closed review", f"snapshot {snapshot.id}, signed {signature}", snapshot.cohort))
