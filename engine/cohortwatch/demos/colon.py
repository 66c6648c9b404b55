"""The adjuvant colon cancer trial: Cox and discriminant analysis as classifiers of five-year survival."""

from cohortwatch.analysis.baseline_comparisons import cox_beside
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Label, Metadata, Records
from cohortwatch.demos.demo import Demo
from cohortwatch.demos.in_years import records_in_years
from cohortwatch.jobs.fitting import run_stored
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store

LABELS = {
    "age": Label(name="Age", unit="years"),
    "node4": Label(name="Over four positive nodes"),
    "poor": Label(name="Poorly differentiated"),
    "obstruct": Label(name="Bowel obstructed"),
}
QUESTIONS = {"death": Question(title="Death", events={"death": (1,)}, no_event=(0,))}


def records() -> Records:
    source = "Trial of adjuvant levamisole and fluorouracil (Moertel et al. 1990), from R's survival package."
    return records_in_years(
        "colon/colon.csv", "died", Metadata(title="Colon cancer trial", source=source, labels=LABELS)
    )


def install(store: Store) -> None:
    lda = {
        "family": "lda",
        "covariates": "I(age >= 65) + node4 + poor + obstruct",
        "horizon": 5,
        "selection": "bootstrap",
    }
    analyses = [("death", {"model": lda, "validate": {"method": "k-fold", "as_of": [0]}})]
    (run,) = Demo("colon", [records()], QUESTIONS, analyses).save(store)
    run_stored(store, cox_beside(run_of(store, run).analysis))
