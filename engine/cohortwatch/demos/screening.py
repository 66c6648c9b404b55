"""A simulated screening cohort with three classes, and every subset of its three markers compared."""

from cohortwatch.demos.demo import Demo
from cohortwatch.store.database import Store
from cohortwatch.studies.screening_cohort import COHORT_MARKERS, COHORT_QUESTION, simulate_cohort

SEED = 1
QUESTIONS = {
    "any-cancer": COHORT_QUESTION.model_copy(
        update={"title": "Any prostate cancer", "events": {"prostate cancer": ("high risk", "low risk")}}
    ),
}


def install(store: Store) -> None:
    questions = {"grades": COHORT_QUESTION} | QUESTIONS
    tables = {"model": {"family": "classifier", "markers": COHORT_MARKERS}, "validate": {"subsets": True}}
    Demo("screening", [simulate_cohort(SEED)], questions, [(name, tables) for name in questions]).save(store)
