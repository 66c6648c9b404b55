"""The Mayo Clinic cohort of primary biliary cholangitis, with two questions."""

from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.cohort.observation import PERFECT
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, Records
from cohortwatch.cohort.variables import Variable
from cohortwatch.demos.demo import Demo
from cohortwatch.importing.load import read_records
from cohortwatch.paths import ROOT
from cohortwatch.store.database import Store

MAPPING = ColumnMapping(
    subjects="subjects.csv",
    visits="visits.csv",
    biopsies="visits.csv",
    time="year",
    end="years",
    outcome="status",
    biopsy_result="stage",
)
LABELS = {
    "age": ("Age", "years"),
    "sex": ("Sex", ""),
    "bili": ("Bilirubin", "mg/dL"),
    "albumin": ("Albumin", "g/dL"),
    "protime": ("Prothrombin time", "s"),
    "platelet": ("Platelets", "10⁹/L"),
    "chol": ("Cholesterol", "mg/dL"),
    "ast": ("AST", "U/L"),
    "hepato": ("Enlarged liver", ""),
    "ascites": ("Ascites", ""),
    "spiders": ("Spider angiomas", ""),
    "stage": ("Histologic stage", ""),
}
QUESTIONS = {
    "survival": Question(
        title="Death or transplant", events={"death or transplant": ("death", "transplant")}, no_event=("alive",)
    ),
    "stage-4": Question(
        title="Progression to stage 4",
        caveat=(
            "The source does not say which visits had a fresh biopsy, and some stages fall back. Every recorded stage "
            "is taken as a biopsy, and progression lies between the first stage 4 and the staging before it."
        ),
        biopsy_events={"stage 4": (4,)},
        # The event is the stage as it was read. How often a liver biopsy understages is not known here.
        biopsy_sensitivity=PERFECT,
        biopsy_no_event=(1, 2, 3),
        events={"death or transplant": ("death", "transplant")},
        no_event=("alive",),
        include=("stage < 4",),
    ),
}


def records() -> Records:
    about = Metadata(
        title="Mayo Clinic PBC",
        source="Mayo Clinic trial in primary biliary cholangitis (Murtaugh et al. 1994), from R's survival package.",
        variables={column: Variable(label=name, unit=unit) for column, (name, unit) in LABELS.items()},
    )
    return read_records(MAPPING.beside(ROOT / "data" / "pbc"), about)


def install(store: Store) -> None:
    bilirubin, albumin = {"name": "bili", "transform": "log"}, {"name": "albumin"}
    plan = {"as_of": [1, 3, 5], "horizons": [3]}
    analyses = [
        (question, {"model": {"covariates": "age", "markers": markers}, "validate": plan})
        for question, markers in (
            ("survival", [bilirubin, albumin]),
            ("survival", [bilirubin]),
            ("stage-4", [bilirubin]),
        )
    ]
    Demo("pbc", [records()], QUESTIONS, analyses).save(store)
