"""A simulated cohort with weekly hCG, and the four methods for a yes/no outcome validated on the same folds."""

from cohortwatch.demos.demo import Demo
from cohortwatch.schedules.protocols import PRESETS
from cohortwatch.store.database import Store
from cohortwatch.store.settings import save_setting
from cohortwatch.studies.hcg_cohort import MARKER, QUESTION, WEEKS, simulate

SEED = 1
MODEL = {"family": "binary", "markers": [MARKER], "covariates": "age"}
PLAN = {"method": "k-fold", "as_of": WEEKS.tolist()}


def install(store: Store) -> None:
    analyses = [
        ("gtn", {"model": MODEL | {"method": method, "inference": inference}, "validate": PLAN})
        for method in ("joint", "two-stage")
        for inference in ("likelihood", "bayes")
    ]
    Demo("hcg", [simulate(SEED)], {"gtn": QUESTION}, analyses).save(store)
    save_setting(store, "hcg", "protocol", PRESETS["weekly-hcg"].model_dump(mode="json"))
