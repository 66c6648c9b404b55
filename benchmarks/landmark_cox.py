"""The yardstick for the default model: a Cox model refitted at each landmark, and scoring on shared folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.history import History
from cohortwatch.cohort.question import Question
from cohortwatch.errors import FitError
from cohortwatch.formula.expressions import FUNCTIONS
from cohortwatch.models.baseline.spec import CoxSpec
from cohortwatch.models.contract import Fit
from cohortwatch.models.registry import fit_model
from cohortwatch.numerics.arrays import Ints
from cohortwatch.validation import metrics
from cohortwatch.validation.sample import LandmarkWindow, in_common, samples_at


def landmark_cox(
    cohort: Cohort,
    folds: Ints,
    transforms: Mapping[str, str],
    covariates: str,
    windows: Sequence[LandmarkWindow],
    summaries: Sequence[str],
) -> pd.DataFrame:
    """Out-of-fold risks from `summaries`, "last" or also "mean", of each marker. A missing one gets the median."""
    tables = []
    for as_of, horizon in windows:
        people = _from_landmark(cohort, transforms, as_of, horizon)
        terms = [f"{summary}_{marker}" for summary in summaries for marker in transforms]
        own = folds[cohort.ids.get_indexer(people.ids)]
        for fold in np.unique(own):
            fit = _cox([covariates, *terms], people.take(own != fold))
            held = people.take(own == fold)
            risks = fit.predict(History.of(held.covariates, ids=held.ids), [horizon], bands=False)
            tables.append(risks.assign(as_of=as_of))
    return pd.concat(tables)


def _cox(terms: list[str], people: Cohort) -> Fit:
    """Where the few events of one landmark cannot bear all the terms, the last are dropped."""
    try:
        return fit_model(CoxSpec(covariates=" + ".join(terms) or "1"), people)
    except FitError:
        if not terms:
            raise
        return _cox(terms[:-1], people)


def _from_landmark(cohort: Cohort, transforms: Mapping[str, str], as_of: float, horizon: float) -> Cohort:
    """Those at risk with a value by then, with time counted from the landmark and censored at the horizon."""
    known = cohort.measurements[cohort.measurements["time"] <= as_of]
    columns: dict[str, pd.Series] = {}
    for marker, transform in transforms.items():
        own = known[known["marker"] == marker]
        values = (own["value"] if transform == "none" else FUNCTIONS[transform](own["value"])).groupby(own["id"])
        columns |= {f"last_{marker}": values.last(), f"mean_{marker}": values.mean()}
    summaries = pd.DataFrame(columns)
    people = cohort.take(cohort.ids.isin(summaries.index) & cohort.ids.isin(cohort.at_risk(as_of)))
    time = np.maximum(people.exact_times() - as_of, 1e-6)
    cause = people.outcomes["cause"].where(time <= horizon, NO_EVENT)
    time = np.minimum(time, horizon)
    outcomes = people.outcomes.assign(cause=cause, left=time, right=np.where(cause == NO_EVENT, np.inf, time), end=time)
    return replace(
        people,
        question=Question(events={name: (name,) for name in cohort.causes}),
        covariates=people.covariates.join(summaries.fillna(summaries.median())),
        outcomes=outcomes,
    )


def accuracy(tables: Mapping[str, pd.DataFrame], cohort: Cohort, windows: list[LandmarkWindow]) -> pd.DataFrame:
    """By model, on the people whom all scored: the mean scaled Brier score in points, and observed over expected."""
    by_window = zip(*(samples_at(risks, cohort, windows) for risks in tables.values()), strict=True)
    lines = []
    for samples in map(in_common, map(list, by_window)):
        # Open statuses are settled once for all models, by their mean risk.
        weights = replace(samples[0], risk=np.mean([sample.risk for sample in samples], axis=0)).weights
        observed = weights.case.sum()
        null = metrics.brier(np.full(len(weights), observed / len(weights)), weights).estimate
        lines += [
            (name, 100 * (1 - metrics.brier(sample.risk, weights).estimate / null), observed, sample.risk.sum())
            for name, sample in zip(tables, samples, strict=True)
        ]
    means = pd.DataFrame(lines, columns=["model", "scaled_brier", "observed", "expected"]).groupby("model").mean()
    return means.assign(observed_over_expected=means["observed"] / means["expected"]).loc[list(tables)]
