"""The simulated hCG and screening cohorts, with the models that their papers compare."""

from cohortwatch.demos.demo import Demo
from cohortwatch.schedules.protocols import PRESETS
from cohortwatch.store.database import Store
from cohortwatch.store.settings import save_setting
from cohortwatch.studies.hcg_cohort import MARKER, QUESTION, WEEKS, simulate
from cohortwatch.studies.screening_cohort import COHORT_MARKERS, COHORT_QUESTION, simulate_cohort

SEED = 1
HCG_MODEL = {"family": "binary", "markers": [MARKER], "covariates": "age"}


def install_hcg(store: Store) -> None:
    """Weekly hCG, and the four methods for a yes/no outcome validated on the same folds."""
    plan = {"method": "k-fold", "as_of": WEEKS.tolist()}
    analyses = [
        ("gtn", {"model": HCG_MODEL | {"method": method, "inference": inference}, "validate": plan})
        for method in ("joint", "two-stage")
        for inference in ("likelihood", "bayes")
    ]
    Demo("hcg", [simulate(SEED)], {"gtn": QUESTION}, analyses).save(store)
    save_setting(store, "hcg", "protocol", PRESETS["weekly-hcg"].model_dump(mode="json"))


def install_screening(store: Store) -> None:
    """Three classes, and every subset of three markers compared."""
    any_cancer = {"title": "Any prostate cancer", "events": {"prostate cancer": ("high risk", "low risk")}}
    questions = {"grades": COHORT_QUESTION, "any-cancer": COHORT_QUESTION.model_copy(update=any_cancer)}
    tables = {"model": {"family": "classifier", "markers": COHORT_MARKERS}, "validate": {"subsets": True}}
    Demo("screening", [simulate_cohort(SEED)], questions, [(name, tables) for name in questions]).save(store)
