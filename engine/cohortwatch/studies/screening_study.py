"""The simulation study of Morrell and colleagues: does screening with more markers find cancer better?"""

from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from cohortwatch.base import Frozen, checked
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import FitError
from cohortwatch.models.classifier import fitting as classifier
from cohortwatch.models.classifier.spec import ClassifierSpec
from cohortwatch.models.resampling import Fitted, Request, held_out
from cohortwatch.studies import screening_cohort as design
from cohortwatch.studies.replications import Levels, Replications, Seed, beside_published
from cohortwatch.validation.screening import CaseDefinition, Rule, Screening, screening_of
from cohortwatch.validation.screening_run import subsets_of
from cohortwatch.validation.screening_tables import auc_of, rates
from cohortwatch.validation.training_risks import training_risks

MEN, CASE_SHARE, CUTOFF = 165, 0.455, 0.5
FEWEST_IN_A_CLASS = 5
MOST_SCENARIOS = 48
SETS = ("L", "F", "B", "LF", "LB", "FB", "LFB")
VISIT_COUNTS = range(2, len(design.STUDY_TIMES) + 1)
# The paper's findings, as steps from one set of markers to a better one.
ORDERINGS = {
    "L > F > B": [("B", "F"), ("F", "L")],
    "Adding a marker helps": [(a, b) for a, b in product(SETS, SETS) if set(a) < set(b) and len(b) == len(a) + 1],
}
# The paper's Tables 7a and 7b.
PUBLISHED = Path(__file__).with_name("screening_published.csv")

Courses = Literal["independent", "correlated"]
Visits = Literal["equal", "unequal"]


class ScreeningCell(Frozen):
    courses: Courses
    error_correlation: float
    men: int
    case_share: float
    visits: Visits
    cutoff: float
    held_out_cutoff: bool

    @property
    def cases(self) -> int:
        return round(self.men * self.case_share)

    @property
    def as_published(self) -> bool:
        return (self.men, self.cases, self.visits, self.cutoff) == (MEN, 75, "equal", CUTOFF)

    @property
    def labels(self) -> dict[str, str]:
        parts = [f"{self.courses.capitalize()}, r = {self.error_correlation:g}"]
        parts += [f"{self.men:,} men"] * (self.men != MEN)
        parts += [f"{self.case_share * 100:g}% cases"] * (self.case_share != CASE_SHARE)
        parts += ["unequal visits"] * (self.visits == "unequal")
        return {"scenario": ", ".join(parts)}


class ScreeningStudy(Frozen):
    """Every combination of the levels is a scenario."""

    replications: Replications = 150
    courses: Levels[Courses] = Field(
        default=("independent", "correlated"),
        title="Markers' courses",
        description="Whether a man's random effects go together across the markers.",
    )
    error_correlations: Levels[Annotated[float, Field(ge=-0.4, le=0.95)]] = Field(
        default=(0.0, 0.25, 0.5), title="Error correlations", description="Between the markers' errors at one visit."
    )
    men: Levels[Annotated[int, Field(ge=30, le=2000)]] = Field(
        default=(MEN,), title="Cohort sizes", description="One or several, such as 80, 165, 330."
    )
    case_shares: Levels[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default=(CASE_SHARE,), title="Shares of cases", description="One or several, such as 0.1, 0.25."
    )
    visits: Levels[Visits] = Field(
        default=("equal",),
        title="Visits",
        description="Equal: six, three years apart. Unequal: the first two to six, each up to a year off its time.",
    )
    cutoff: float = Field(
        default=CUTOFF, gt=0, lt=1, title="Fixed cutoff", description="The optimal cutoff is always tried too."
    )
    held_out_cutoff: bool = Field(
        default=False,
        title="Also choose the cutoff out of sample",
        description="The paper chose its optimal cutoff on the men whom it scored. This takes half as long again.",
    )
    seed: Seed = 1

    @property
    def cells(self) -> list[ScreeningCell]:
        levels = product(self.courses, self.error_correlations, self.men, self.case_shares, self.visits)
        shared = (self.cutoff, self.held_out_cutoff)
        return [ScreeningCell(**dict(zip(ScreeningCell.model_fields, one + shared, strict=True))) for one in levels]

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if len(cells := self.cells) > MOST_SCENARIOS:
            raise ValueError(f"these levels make {len(cells)} scenarios; keep them to {MOST_SCENARIOS}")
        if len({cell.labels["scenario"] for cell in cells}) < len(cells):
            raise ValueError("two levels are all but the same; remove one")
        for cell in cells:
            if min(cell.cases, cell.men - cell.cases) < FEWEST_IN_A_CLASS:
                raise ValueError(
                    f"a share of {cell.case_share:g} among {cell.men} men leaves under {FEWEST_IN_A_CLASS} with cancer "
                    "or without; change the size or the share"
                )
        return self


_FIRST = {"courses": ("independent",), "error_correlations": (0.0,)}
PRESETS = {
    "paper": ("The paper's design: six scenarios", {}),
    "one-scenario": ("The paper's first scenario", _FIRST),
    "cohort-size": (
        "What does the cohort's size change?",
        _FIRST | {"men": (60, MEN, 500), "replications": 50, "held_out_cutoff": True},
    ),
    "case-share": (
        "What does the share of cases change?",
        _FIRST | {"case_shares": (0.1, 0.25, CASE_SHARE), "replications": 50},
    ),
    "unequal-visits": (
        "What do unequal numbers of visits change?",
        _FIRST | {"visits": ("equal", "unequal"), "replications": 50},
    ),
}


def replication(cell: ScreeningCell, seed: int) -> pd.DataFrame:
    """A line for each set of `markers`, scored by exact leave-one-out.

    The rates are at the fixed cutoff; `_optimal` at the cutoff nearest the ROC curve's corner, in sample as in the
    paper; `_held_out` at that cutoff chosen without the man. `false_alarms_N` is among men without cancer and N visits.
    """
    scenario = design.ScreeningScenario(cell.courses == "correlated", cell.error_correlation)
    records = design.simulate_study(seed, scenario, cell.men, cell.case_share, cell.visits == "unequal")
    # The design fixes the number of cases, so, as in the paper, no probability is conditioned on follow-up.
    cohort, lines = ask(records, design.STUDY_QUESTION.model_copy(update={"sampling": "case-control"})), {}
    whole = checked(ClassifierSpec, {"markers": design.STUDY_MARKERS, "errors": "correlated"})
    visits = Request(cohort.history_at_visits(marker.name for marker in whole.markers), ())
    for spec in subsets_of(whole).values():
        letters = "".join(marker.name[0].upper() for marker in spec.markers)
        lines[letters] = _scores(_left_out(spec, cohort, visits, cell.held_out_cutoff), cell)
    return pd.DataFrame({"markers": letters, **lines[letters]} for letters in SETS)


def _left_out(spec: ClassifierSpec, cohort: Cohort, visits: Request, learn_cutoff: bool) -> Screening:
    fitted = Fitted(classifier.fit(spec, cohort, lean=True), cohort)
    folds, target = np.arange(len(cohort)), CaseDefinition(cohort.causes)
    tables, failures = held_out(fitted, folds, {"visits": visits})
    training, more = training_risks(fitted, folds, visits, [target]) if learn_cutoff else (None, [])
    if failures or more:
        raise FitError([*failures, *more][0])
    return screening_of(tables["visits"], cohort, target, training=training)


def _scores(screening: Screening, cell: ScreeningCell) -> dict[str, float]:
    rules = {"": Rule("cutoff", cell.cutoff), "_optimal": Rule("corner in sample")}
    rules |= {"_held_out": Rule("corner")} if cell.held_out_cutoff else {}
    alarms = {suffix: screening.alarms(screening.cutoffs(rule)) for suffix, rule in rules.items()}
    scores = {name + suffix: rate for suffix, one in alarms.items() for name, rate in rates(one).items()}
    scores["auc"] = auc_of(screening).estimate
    if cell.visits == "unequal":
        false = pd.Series(alarms[""].raised).groupby(np.where(screening.case, 0, np.bincount(screening.person))).mean()
        scores |= {f"false_alarms_{count}": false.get(count, np.nan) for count in VISIT_COUNTS}
    return scores


def summary(study: ScreeningStudy, results: pd.DataFrame) -> pd.DataFrame:
    """By `scenario` and `markers`. Only the paper's own scenarios have published figures."""
    keys = ["courses", "error_correlation", "markers"]
    lines = pd.DataFrame(
        dict(cell) | cell.labels | {"markers": markers, "same": cell.as_published}
        for cell in study.cells
        for markers in SETS
    )
    figures = lines[keys].merge(pd.read_csv(PUBLISHED), how="left").drop(columns=keys).where(lines["same"], axis=0)
    by = ["scenario", "markers"]
    return beside_published(results, lines[by].join(figures), by, 3)


def gains(values: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A line for each `scenario` and each `step` of an `ordering`: the measure's mean `gain`, and its paired `se`.

    `values` has a line for each `scenario`, `replication` and set of `markers`.
    """
    wide = values.pivot(index=["scenario", "replication"], columns="markers", values=measure)
    steps = {
        (ordering, f"{lower} to {higher}"): (wide[higher] - wide[lower]).groupby("scenario").agg(gain="mean", se="sem")
        for ordering, pairs in ORDERINGS.items()
        for lower, higher in pairs
    }
    return pd.concat(steps, names=["ordering", "step"]).reset_index()
