"""The adjuvant colon cancer trial: Cox and discriminant analysis as classifiers of five-year survival."""

from cohortwatch.actions.fitting import run_stored
from cohortwatch.analysis.baseline_comparisons import cox_beside
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, Records
from cohortwatch.cohort.variables import Variable
from cohortwatch.demos.demo import DEMO_TEAM, Demo, records_in_years
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store

LABELS = {
    "age": Variable(label="Age", unit="years"),
    "node4": Variable(label="Over four positive nodes"),
    "poor": Variable(label="Poorly differentiated"),
    "obstruct": Variable(label="Bowel obstructed"),
}
QUESTIONS = {"death": Question(title="Death", events={"death": (1,)}, no_event=(0,))}


def records() -> Records:
    source = "Trial of adjuvant levamisole and fluorouracil (Moertel et al. 1990), from R's survival package."
    return records_in_years(
        "colon/colon.csv", "died", Metadata(title="Colon cancer trial", source=source, variables=LABELS)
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
    run_stored(store, DEMO_TEAM, cox_beside(run_of(store, run).analysis))
