"""A whole family in one module: everyone has the cohort's one constant hazard, times two if older than most."""

from typing import Literal

import numpy as np

from cohortwatch.base import Frozen
from cohortwatch.models.contract import Fitter, Summary, risk_table
from cohortwatch.models.spec import ModelSpec


class RateSpec(ModelSpec):
    title = "Constant rate"
    purpose = "One rate, doubled for the older half."

    family: Literal["rate"] = "rate"


class RateFit(Frozen):
    spec: RateSpec
    summary: Summary
    rate: float
    middle_age: float

    def predict(self, history, horizons=(), bands=True):
        rate = self.rate * (1 + (history.covariates["age"].to_numpy() > self.middle_age))
        return risk_table(history, horizons, self.summary.outcomes, -np.expm1(-np.outer(rate, horizons))[..., None])


def fit(spec, cohort, seed, progress, start):
    age, events = cohort.covariates["age"], (cohort.outcomes["cause"] == cohort.event).sum()
    summary = Summary(outcomes=(cohort.event,), time_unit=cohort.about.time_unit, subjects=len(cohort), events=events)
    rate = events / (cohort.exact_times() * (1 + (age > age.median()))).sum()
    return RateFit(spec=spec, summary=summary, rate=rate, middle_age=age.median())


FITTER = Fitter(RateFit, fit)
