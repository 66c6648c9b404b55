"""Node-positive breast cancer: models developed in Rotterdam and validated in a German trial."""

from cohortwatch.actions.fitting import run_stored
from cohortwatch.analysis.baseline_comparisons import families_beside
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, Records
from cohortwatch.cohort.variables import Variable
from cohortwatch.demos.demo import DEMO_TEAM, Demo, records_in_years
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store
from cohortwatch.store.snapshots import list_snapshots

FORMULA = "age + size + grade3 + log(nodes) + log1p(pgr) + hormon"
TITLES = {"rotterdam": "Rotterdam breast cancer", "gbsg": "German Breast Cancer Study Group"}
LABELS = {
    "age": Variable(label="Age", unit="years"),
    "size": Variable(label="Tumour size", unit="mm"),
    "grade3": Variable(label="Grade 3"),
    "nodes": Variable(label="Positive nodes"),
    "pgr": Variable(label="Progesterone receptor", unit="fmol/L"),
    "hormon": Variable(label="Hormone treatment"),
}
QUESTIONS = {"relapse": Question(title="Relapse or death", events={"relapse or death": (1,)}, no_event=(0,))}


def records(name: str) -> Records:
    source = "Node-positive patients, as in Royston and Altman 2013, from R's survival package."
    return records_in_years(
        f"breast/{name}.csv", "relapse", Metadata(title=TITLES[name], source=source, variables=LABELS)
    )


def install(store: Store) -> None:
    cox, when = {"family": "cox", "covariates": FORMULA}, {"as_of": [0], "horizons": [5]}
    Demo("gbsg", [records("gbsg")], QUESTIONS, [("relapse", {"model": cox, "validate": when})]).save(store)
    external = when | {"method": "external", "cohort": {"snapshot": list_snapshots(store, "gbsg")[-1].id}}
    analyses = [("relapse", {"model": cox, "validate": external})]
    (run,) = Demo("rotterdam", [records("rotterdam")], QUESTIONS, analyses).save(store)
    for analysis in families_beside(run_of(store, run).analysis):
        run_stored(store, DEMO_TEAM, analysis)
