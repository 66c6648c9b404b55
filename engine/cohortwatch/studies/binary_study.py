"""The simulation study of Dandis and colleagues: four ways to predict a yes/no outcome as the variances grow."""

from dataclasses import replace
from itertools import product
from typing import Literal

import pandas as pd
from pydantic import Field

from cohortwatch.base import Frozen, checked
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.models.contract import Fit
from cohortwatch.models.registry import fit_model
from cohortwatch.studies import hcg_cohort as design
from cohortwatch.studies.replications import Levels, Replications, Seed, beside_published
from cohortwatch.validation import metrics
from cohortwatch.validation.ipcw import known_status

Number = Literal[1, 2, 3, 4]
Method = Literal["two-stage likelihood", "two-stage bayes", "joint likelihood", "joint bayes"]
METHODS: dict[Method, str] = {
    "two-stage likelihood": "Two-stage, likelihood",
    "two-stage bayes": "Two-stage, Bayes",
    "joint likelihood": "Joint, likelihood",
    "joint bayes": "Joint, Bayes",
}
# The paper's Table 4, by scenario and in the order of METHODS.
PUBLISHED = {
    "auc": {
        1: (0.96, 0.96, 0.99, 0.98),
        2: (0.80, 0.80, 0.85, 0.83),
        3: (0.81, 0.80, 0.98, 0.99),
        4: (0.72, 0.72, 0.91, 0.90),
    },
    "brier": {
        1: (0.07, 0.07, 0.04, 0.04),
        2: (0.15, 0.15, 0.13, 0.14),
        3: (0.16, 0.16, 0.06, 0.05),
        4: (0.19, 0.19, 0.12, 0.13),
    },
}
# Added to a replication's seed for its test women. No replication's own seed is as large.
TEST_SEEDS = 2**31


class BinaryDesign(Frozen):
    women: int = Field(default=design.WOMEN, ge=60, le=20_000, title="Women to fit to")
    test_women: int = Field(
        default=2000, ge=100, le=50_000, title="New women to score", description="No model has seen them."
    )
    week: int = Field(default=7, ge=2, le=7, title="Predict at week", description="From the hCG values up to then.")
    within: float = Field(
        default=1, ge=0.1, le=10, title="Variation within women, times", description="Multiplies the residual SD."
    )
    between: float = Field(
        default=1, ge=0.1, le=10, title="Variation between women, times", description="Multiplies the other SDs."
    )
    penalised: bool = Field(
        default=True,
        title="Penalise the likelihood fits",
        description="Without a weak penalty, scenarios 3 and 4 often have no finite estimate.",
    )


class BinaryCell(BinaryDesign):
    scenario: Number
    method: Method

    @property
    def as_published(self) -> bool:
        return (self.women, self.week, self.within, self.between) == (design.WOMEN, 7, 1, 1)

    @property
    def labels(self) -> dict[str, str]:
        return {"scenario": f"{self.scenario}. {design.SCENARIOS[self.scenario].title}", "method": METHODS[self.method]}

    @property
    def truth(self) -> design.HcgScenario:
        scenario = design.SCENARIOS[self.scenario]
        uneventful, gtn = (
            replace(
                group,
                residual_sd=group.residual_sd * self.within,
                intercept_sd=group.intercept_sd * self.between,
                slope_sd=group.slope_sd * self.between,
                covariance=group.covariance * self.between**2,
            )
            for group in (scenario.uneventful, scenario.gtn)
        )
        return replace(scenario, uneventful=uneventful, gtn=gtn)


class BinaryStudy(BinaryDesign):
    replications: Replications = 10
    scenarios: Levels[Number] = Field(
        default=(1, 2, 3, 4),
        title="Scenarios",
        description=" ".join(f"{number}: {one.title}." for number, one in design.SCENARIOS.items()),
    )
    methods: Levels[Method] = Field(default=tuple(METHODS), title="Methods")
    seed: Seed = 1

    @property
    def cells(self) -> list[BinaryCell]:
        shared = {name: getattr(self, name) for name in BinaryDesign.model_fields}
        return [BinaryCell(scenario=one, method=way, **shared) for one, way in product(self.scenarios, self.methods)]


PRESETS = {
    "paper": ("The paper's design: four scenarios, four methods", {}),
    "likelihood": (
        "The two likelihood methods, which are quick",
        {"methods": ("two-stage likelihood", "joint likelihood"), "replications": 100},
    ),
}


def replication(cell: BinaryCell, seed: int) -> pd.DataFrame:
    """One line: `auc` and `brier` on new women, with `_best` for Bayes's rule under the true parameters on the same
    women, and with `_in_sample` on those who were fitted to."""
    training, test = (
        ask(design.simulate(*drawn, cell.truth), design.QUESTION)
        for drawn in ((seed, cell.women), (seed + TEST_SEEDS, cell.test_women))
    )
    method, inference = cell.method.split()
    model = {"method": method, "inference": inference, "penalised": cell.penalised and inference == "likelihood"}
    fit = fit_model(checked(BinarySpec, model | {"markers": [design.MARKER], "covariates": "age"}), training, seed)
    scored = {"": (fit, test), "_best": (None, test), "_in_sample": (fit, training)}
    line = {name + suffix: value for suffix, one in scored.items() for name, value in _scores(cell, *one).items()}
    return pd.DataFrame([line])


def _scores(cell: BinaryCell, fit: Fit | None, cohort: Cohort) -> dict[str, float]:
    history = cohort.history(cell.week, cohort.ids)
    history = history.take(history.has_values([design.MARKER["name"]]))
    if fit is None:
        risk = design.best_risk(history, cell.truth, with_age=True)
    else:
        risk = fit.predict(history, (), bands=False)["risk"].to_numpy()
    truth = known_status(cohort.classes(None)[history.rows["id"]] == cohort.event)
    return {"auc": metrics.auc(risk, truth).estimate, "brier": metrics.brier(risk, truth).estimate}


def summary(study: BinaryStudy, results: pd.DataFrame) -> pd.DataFrame:
    """By `scenario` and `method`."""
    published = pd.DataFrame(
        cell.labels
        | {
            name: figures[cell.scenario][list(METHODS).index(cell.method)] if cell.as_published else None
            for name, figures in PUBLISHED.items()
        }
        for cell in study.cells
    )
    return beside_published(results, published, ["scenario", "method"], 2)
