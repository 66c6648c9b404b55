"""Cohorts with known parameters, to test and time competing exits, discrete markers, imputation and intervals."""

import numpy as np
import pandas as pd

import cohortwatch as cw
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.demos.prostate import DESIGN
from cohortwatch.studies.surveillance import SurveillanceDesign

DATED = Question(events={"relapse": (1,)}, no_event=(0,))
_COMMON = {"x": 0.5, "value(y)": 0.4, "Intercept": 0.5, "time": 0.2}
DISCRETE = {
    "ordinal": _COMMON | {"cut 2|3": 1.5, "cut 3|4": 3.0, "sd(Intercept)": 1.5},
    "count": _COMMON | {"residual dispersion": 0.4, "sd(Intercept)": 0.8},
}
REGRESSION = {"x": 0.5, "z": -0.4, "group[b]": 0.3, "group[c]": 0.6}
TWO_EXITS = {
    "y": {"x": 0.3, "time": 0.2, "sd(Intercept)": 0.8, "sd(time)": 0.25, "residual sd": 0.6},
    "event": {"x": 0.4, "group": -0.5, "value(y)": 0.6},
    "death": {"x": 0.2, "group": 0.3, "value(y)": 0.3},
}
# About as many values a man, and as many treated, as PRIAS had in 2019.
PRIAS_SIZED = SurveillanceDesign(
    men=7813, follow_up=(0.1, 9), treatment_rate=0.09, death_rate=0.005, loss_rate=0.02, missed_visits=0.08
)
PRIAS_SIZED_WITH_MRI = PRIAS_SIZED.model_copy(
    update={
        name: getattr(DESIGN, name) for name in ("protocol", "sensitivity", "mri", "graded", "as_reported", "sites")
    }
)


def discrete_marker(distribution: str, people: int, seed: int) -> cw.Cohort:
    """Yearly values of a marker `y` with a random level, whose hazard rises with it."""
    rng, true = np.random.default_rng(seed), DISCRETE[distribution]
    x, level = rng.normal(size=people), rng.normal(true["Intercept"], true["sd(Intercept)"], people)
    rate, growth = 0.05 * np.exp(true["x"] * x + true["value(y)"] * level), true["value(y)"] * true["time"]
    onset, lost = np.log1p(growth * rng.exponential(size=people) / rate) / growth, rng.uniform(3, 9, people)
    subjects = pd.DataFrame({"id": range(people), "x": x, "end": np.minimum(onset, lost), "status": 1 * (onset < lost)})
    person, time = np.nonzero(np.arange(9) < subjects[["end"]].to_numpy())
    linear_predictor = level[person] + true["time"] * time
    if distribution == "ordinal":
        y = 1 + np.digitize(rng.logistic(linear_predictor), [0, true["cut 2|3"], true["cut 3|4"]])
    else:
        dispersion = true["residual dispersion"]
        y = rng.poisson(rng.gamma(1 / dispersion, dispersion * np.exp(linear_predictor)))
    return ask(make_records(Metadata(), subjects, pd.DataFrame({"id": person, "time": time, "y": y})), DATED)


def two_exits(people: int, seed: int, gap: float = 1.0) -> cw.Cohort:
    """A marker `y` with a straight line for each person, measured every `gap`, whose value hastens two exits."""
    rng, true = np.random.default_rng(seed), TWO_EXITS
    x, group = rng.normal(size=people), rng.integers(2, size=people)
    level = true["y"]["x"] * x + rng.normal(0, true["y"]["sd(Intercept)"], people)
    slope = rng.normal(true["y"]["time"], true["y"]["sd(time)"], people)
    times = [rng.uniform(4, 10, people)]
    for exit_, baseline in ((true["event"], 0.03), (true["death"], 0.02)):
        rate = baseline * np.exp(exit_["x"] * x + exit_["group"] * group + exit_["value(y)"] * level)
        growth = exit_["value(y)"] * slope
        reach = growth * rng.exponential(size=people) / rate
        times.append(np.where(reach > -1, np.log1p(reach.clip(-1 + 1e-9)) / growth, np.inf))
    end, status = np.min(times, axis=0), np.argmin(times, axis=0)
    subjects = pd.DataFrame({"id": range(people), "x": x, "group": group, "end": end, "status": status})
    person, visit = np.nonzero(np.arange(0, 10, gap) < end[:, None])
    y = rng.normal(level[person] + slope[person] * visit * gap, true["y"]["residual sd"])
    visits = pd.DataFrame({"id": person, "time": visit * gap, "y": y})
    question = Question(events={"relapse": (1,), "death": (2,)}, no_event=(0,))
    return ask(make_records(Metadata(), subjects, visits), question)


def _regression(people: int, rng: np.random.Generator) -> pd.DataFrame:
    """Correlated covariates, and a Weibull `onset`."""
    x = rng.normal(size=people)
    z, group = 0.6 * x + 0.8 * rng.normal(size=people), np.digitize(rng.logistic(x / 2), [-0.7, 0.7])
    log_ratio = REGRESSION["x"] * x + REGRESSION["z"] * z + REGRESSION["group[b]"] * group
    onset = 9 * (rng.exponential(size=people) * np.exp(-log_ratio)) ** (1 / 1.3)
    return pd.DataFrame({"id": range(people), "x": x, "z": z, "group": np.array(list("abc"))[group], "onset": onset})


def missing_covariates(people: int, seed: int) -> cw.Cohort:
    """`x` is missing at random, far more often given an event and a high `z`, which biases complete cases."""
    rng = np.random.default_rng(seed)
    table, lost = _regression(people, rng), rng.uniform(2, 10, people)
    onset = table.pop("onset")
    table = table.assign(end=np.minimum(onset, lost), status=1 * (onset < lost))
    table["x"] = table["x"].mask(rng.random(people) < 0.15 + 0.5 * table["status"] * (table["z"] > 0))
    table["group"] = table["group"].mask(rng.random(people) < 0.15)
    return ask(make_records(Metadata(), table), DATED)


def biopsied(people: int, seed: int, sensitivity: float = 1.0, scanned: bool = False) -> cw.Cohort:
    """Biopsies about every three years, at which midpoints are poor dates; or only after a suspicious yearly `mri`."""
    rng = np.random.default_rng(seed)
    table, end = _regression(people, rng), rng.uniform(4, 14, people)
    when = np.cumsum(rng.uniform(0.8 if scanned else 1, 1.2 if scanned else 5, (people, 10)), axis=1)
    begun = when >= table.pop("onset").to_numpy()[:, None]
    finds, done, scans = rng.random(when.shape) < sensitivity, np.ones_like(begun), None
    if scanned:
        score = 1 + np.digitize(rng.normal(1.6 * begun + rng.normal(0, 0.55, (people, 1)), 0.84), [-1, 0, 1.1, 1.9])
        done = score >= 4
    positive = begun & finds & done
    followed = (when < end[:, None]) & (positive.cumsum(axis=1) - positive == 0)
    if scanned:
        scans = pd.DataFrame({"id": np.nonzero(followed)[0], "time": when[followed], "mri": score[followed]})
    person, number = np.nonzero(followed & done)
    biopsies = pd.DataFrame({"id": person, "time": when[person, number], "result": 1 * positive[person, number]})
    keys = {"biopsy_events": {"progression": (1,)}, "biopsy_no_event": (0,), "biopsy_sensitivity": sensitivity}
    return ask(make_records(Metadata(), table.assign(end=end), scans, biopsies), Question.model_validate(keys))
