"""The adjuvant colon cancer trial: Cox and discriminant analysis as classifiers of five-year survival."""

from engine.analysis.baseline_comparisons import cox_beside
from engine.analysis.question import Question
from engine.cohort.records import About, Label, Records
from engine.demos.demo import Demo
from engine.demos.in_years import records_in_years
from engine.jobs.fitting import run_stored
from engine.store.cached import run_of
from engine.store.database import Store

LABELS = {
    "age": Label(name="Age", unit="years"),
    "node4": Label(name="Over four positive nodes"),
    "poor": Label(name="Poorly differentiated"),
    "obstruct": Label(name="Bowel obstructed"),
}
QUESTIONS = {"death": Question(title="Death", events={"death": (1,)}, no_event=(0,))}


def records() -> Records:
    source = "Trial of adjuvant levamisole and fluorouracil (Moertel et al. 1990), from R's survival package."
    return records_in_years("colon/colon.csv", "died", About(title="Colon cancer trial", source=source, labels=LABELS))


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
