"""Snapshots, cohorts and runs kept in memory. They are immutable, so their ids and the store's generation key them."""

from functools import lru_cache

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Records
from cohortwatch.models.misses import as_fitted, for_model
from cohortwatch.models.registry import complete_cases
from cohortwatch.store.database import Store
from cohortwatch.store.runs import load_run
from cohortwatch.store.snapshots import load_records
from cohortwatch.validation.result import Run


def records_of(store: Store, snapshot: str) -> Records:
    return _records(store, store.generation(), snapshot)


def cohort_of(store: Store, snapshot: str, question: Question) -> Cohort:
    return _cohort(store, store.generation(), snapshot, question.model_dump_json())


def run_of(store: Store, run_id: str) -> Run:
    return _run(store, store.generation(), run_id)


def fitted_cohort(store: Store, run: Run) -> Cohort:
    """The people whom a stored run was fitted to."""
    spec = run.analysis.cohort
    cohort = complete_cases(run.analysis.model, cohort_of(store, str(spec.snapshot), spec.question))
    return as_fitted(run.fit.summary, cohort)


def scored_cohort(store: Store, run: Run) -> Cohort:
    """The cohort that a stored run was validated on: the external one, or else everyone eligible in its own."""
    spec = run.analysis.external or run.analysis.cohort
    return for_model(run.fit.spec, as_fitted(run.fit.summary, cohort_of(store, str(spec.snapshot), spec.question)))


@lru_cache(maxsize=6)
def _records(store: Store, generation: int, snapshot: str) -> Records:
    return load_records(store, snapshot)


@lru_cache(maxsize=8)
def _cohort(store: Store, generation: int, snapshot: str, question: str) -> Cohort:
    return ask(_records(store, generation, snapshot), Question.model_validate_json(question))


@lru_cache(maxsize=32)
def _run(store: Store, generation: int, run_id: str) -> Run:
    return load_run(store, run_id)
