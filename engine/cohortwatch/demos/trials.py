"""Three simulated prostate screening studies, for the calculator and for combining studies."""

from cohortwatch.actions.fitting import run_stored
from cohortwatch.analysis.baseline_comparisons import across_studies
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, Records, make_records
from cohortwatch.cohort.variables import Variable
from cohortwatch.demos.demo import DEMO_TEAM, Demo
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store
from cohortwatch.studies.trials_cohort import simulate

SIZES = {"A": 3150, "B": 3550, "C": 1790}
FORMULA = "I(age - 62) * log(psa) + bmi + african_american + family_history + dre + bph + finasteride"
LABELS = {
    "age": Variable(label="Age", unit="years"),
    "psa": Variable(label="PSA", unit="ng/mL"),
    "bmi": Variable(label="BMI", unit="kg/m²"),
    "african_american": Variable(label="African American"),
    "family_history": Variable(label="Family history"),
    "dre": Variable(label="Suspicious rectal examination"),
    "bph": Variable(label="Benign enlargement"),
    "finasteride": Variable(label="Finasteride"),
}
QUESTIONS = {
    "grade": Question(
        title="Cancer by grade",
        caveat="Three in ten cancers have no grade. Theirs is imputed from the graded ones.",
        events={"high-grade cancer": ("high",), "low-grade cancer": ("low",), "ungraded cancer": ("ungraded",)},
        no_event=("none",),
    ),
    "any": Question(title="Any cancer", events={"prostate cancer": ("high", "low", "ungraded")}, no_event=("none",)),
}


def records() -> Records:
    about = Metadata(
        title="Three screening studies (simulated)",
        simulated=True,
        source="Simulated. Hazard ratios for yes/no factors are from Gelfond et al. 2022; the rest is assumed.",
        variables=LABELS,
    )
    return make_records(about, simulate(SIZES))


def install(store: Store) -> None:
    cox = {"family": "cox", "covariates": FORMULA}
    plan = {"method": "split", "test_share": 0.5, "as_of": [0], "horizons": [5]}
    analyses: list[tuple[str, dict]] = [
        ("any", {"model": cox, "validate": plan}),
        ("grade", {"model": cox | {"ungraded": "ungraded cancer", "diagnosis_lag": 0.5}, "validate": plan}),
    ]
    pooled, _ = Demo("trials", [records()], QUESTIONS, analyses).save(store)
    for analysis in across_studies(run_of(store, pooled).analysis, "site", 5).values():
        run_stored(store, DEMO_TEAM, analysis)
