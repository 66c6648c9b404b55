"""Simulated weekly hCG after a molar pregnancy, and whether gestational trophoblastic neoplasia (GTN) followed.

The design, ages and variance scenarios are those of Dandis et al. (2020). The groups' trends and missing weeks are
R. de la Cruz's fit to the same study (dynamic-discriminant, CC BY 4.0).
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import multivariate_normal, norm

from cohortwatch.cohort.history import History
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, Records, make_records
from cohortwatch.cohort.variables import Variable
from cohortwatch.numerics.arrays import Floats, Mask

WEEKS = np.arange(2.0, 8.0)
WOMEN = 439
GTN_SHARE = 140 / WOMEN
MARKER = {"name": "hcg", "transform": "log10"}
QUESTION = Question(title="Gestational trophoblastic neoplasia (GTN)", events={"GTN": ("GTN",)}, no_event=("none",))
ABOUT = Metadata(
    title="hCG after molar pregnancy",
    time_unit="weeks",
    simulated=True,
    source=(
        "Simulated. The design follows Dandis et al. (2020), Biometrical Journal, doi 10.1002/bimj.201900044; the "
        "trends in each group are R. de la Cruz's estimates for that study (dynamic-discriminant, CC BY 4.0)."
    ),
    variables={"hcg": Variable(label="hCG", unit="ng/mL"), "age": Variable(label="Age", unit="years")},
)


@dataclass(frozen=True)
class HcgGroup:
    """log10 hCG is a straight line in the week number, with each woman's own intercept and slope, plus noise."""

    intercept: float
    slope: float
    intercept_sd: float
    slope_sd: float
    covariance: float
    residual_sd: float
    missing: tuple[float, ...]
    age: float
    age_sd: float

    def moments(self, weeks: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of log10 hCG at these weeks."""
        line = np.column_stack([np.ones(len(weeks)), weeks])
        between = np.array([[self.intercept_sd**2, self.covariance], [self.covariance, self.slope_sd**2]])
        return line @ (self.intercept, self.slope), line @ between @ line.T + self.residual_sd**2 * np.eye(len(weeks))


@dataclass(frozen=True)
class HcgScenario:
    title: str
    uneventful: HcgGroup
    gtn: HcgGroup


OBSERVED = HcgScenario(
    "As in the study",
    HcgGroup(2.4446, -0.3131, 0.576, 0.080, -0.0145, 0.181, (0.44, 0.33, 0.31, 0.33, 0.31, 0.36), 30.0, 6.9),
    HcgGroup(2.5795, 0.0077, 0.641, 0.152, -0.0340, 0.203, (0.39, 0.31, 0.29, 0.36, 0.47, 0.61), 31.2, 7.0),
)


def _scenario(title: str, residual_sd: float, spreads: tuple[tuple[float, float, float], ...]) -> HcgScenario:
    uneventful, gtn = (
        replace(group, intercept_sd=level, slope_sd=slope, covariance=both, residual_sd=residual_sd)
        for group, (level, slope, both) in zip((OBSERVED.uneventful, OBSERVED.gtn), spreads, strict=True)
    )
    return HcgScenario(title, uneventful, gtn)


# The tutorial's Table 3, with its two group headings exchanged: the smaller spread is that of the women without GTN.
_NARROW = ((0.57, 0.08, -0.01), (0.63, 0.15, -0.01))
_WIDE = ((1.14, 0.16, -0.02), (1.26, 0.30, -0.04))
SCENARIOS = {
    1: _scenario("Like the study", 0.2, _NARROW),
    2: _scenario("More variation between women", 0.2, _WIDE),
    3: _scenario("More variation within women", 2.0, _NARROW),
    4: _scenario("More of both", 2.0, _WIDE),
}


def simulate(seed: int, women: int = WOMEN, scenario: HcgScenario = OBSERVED) -> Records:
    """A cohort with the study's share of GTN, in which every woman has at least one value."""
    rng = np.random.default_rng(seed)
    gtn = rng.permutation(women) < round(women * GTN_SHARE)
    age, log_hcg = np.empty(women), np.empty((women, len(WEEKS)))
    for group, members in ((scenario.uneventful, ~gtn), (scenario.gtn, gtn)):
        count = int(members.sum())
        age[members] = rng.normal(group.age, group.age_sd, count).clip(15, 55).round()
        values = rng.multivariate_normal(*group.moments(WEEKS), count, method="cholesky")
        log_hcg[members] = np.where(_measured(group, count, rng), values, np.nan)
    ids = np.array([f"M{number:0{len(str(women))}}" for number in range(1, women + 1)])
    subjects = pd.DataFrame({"id": ids, "status": np.where(gtn, "GTN", "none"), "age": age})
    visits = pd.DataFrame({"id": ids.repeat(len(WEEKS)), "time": np.tile(WEEKS, women), "hcg": 10 ** log_hcg.ravel()})
    return make_records(ABOUT, subjects, visits)


def _measured(group: HcgGroup, count: int, rng: np.random.Generator) -> Mask:
    measured = np.zeros((count, len(WEEKS)), dtype=bool)
    while (never := ~measured.any(axis=1)).any():
        measured[never] = rng.random((never.sum(), len(WEEKS))) >= group.missing
    return measured


def best_risk(history: History, scenario: HcgScenario = OBSERVED, with_age: bool = False) -> Floats:
    """Each row's chance of GTN by Bayes's rule under the true parameters: the ceiling for a model of the hCG values.

    Like those models, it draws no conclusion from which weeks are missing.
    """
    table = history.measurements.pivot(index="row", columns="time", values="value").reindex(range(len(history)))
    weeks, values = table.columns.to_numpy(float), np.log10(table.to_numpy(float))
    patterns, pattern_of = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    log_odds = np.full(len(history), np.log(GTN_SHARE / (1 - GTN_SHARE)))
    for sign, group in ((1, scenario.gtn), (-1, scenario.uneventful)):
        if with_age:
            log_odds += sign * norm.logpdf(history.covariates["age"], group.age, group.age_sd)
        for number in np.flatnonzero(patterns.any(axis=1)):
            rows, seen = pattern_of.ravel() == number, patterns[number]
            log_odds[rows] += sign * multivariate_normal.logpdf(values[rows][:, seen], *group.moments(weeks[seen]))
    return expit(log_odds)
