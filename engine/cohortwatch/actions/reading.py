"""Taking a stored cohort into an analysis file or Python, under the hospital's ids."""

from cohortwatch.access.actor import Actor
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.store.audit import record
from cohortwatch.store.cached import cohort_of
from cohortwatch.store.database import Store
from cohortwatch.store.snapshots import find_snapshot


def read_cohort(store: Store, actor: Actor, snapshot: str, question: Question) -> Cohort:
    name = find_snapshot(store, snapshot).cohort
    actor.require_team("take its data", name)
    record(store, actor.did("read", f"snapshot {snapshot}", name))
    return cohort_of(store, snapshot, question).by_label()
