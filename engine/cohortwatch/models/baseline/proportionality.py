"""Whether the hazard ratios for the event of interest stay the same over time: Grambsch and Therneau's score test."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.formula.formulas import term_name
from cohortwatch.models.baseline.imputation import completed
from cohortwatch.models.baseline.inputs import SurvivalData, studies_of
from cohortwatch.models.baseline.regression import Regression, Standardised, risk_sets
from cohortwatch.models.baseline.selection import term_columns
from cohortwatch.models.baseline.timed import TimedFit
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.numerics.linear_algebra import independent
from cohortwatch.numerics.partial_likelihood import Maximum, PartialLikelihood, drift, maximise
from cohortwatch.numerics.survival import life_table

ALL_TERMS = "All terms"
MOST_PERIODS = 8
EVENTS_A_PERIOD = 20


@dataclass(frozen=True, eq=False)
class Check:
    """tests: `term`, `chi_squared`, `df`, `p`, ending with ALL_TERMS.

    periods: `term`, `column`, `time`, `estimate`, `se`, `overall`: log hazard ratios in stretches of follow-up with
    equal numbers of events, from the scaled Schoenfeld residuals.
    """

    study: str
    tests: pd.DataFrame
    periods: pd.DataFrame


def check_proportionality(fit: TimedFit[Any, Regression], cohort: Cohort) -> Iterator[Check]:
    """A check of each study's model that has a term. A model with imputation is checked on one imputation."""
    study, names = studies_of(fit.spec.per_study, cohort)
    whole = next(completed(fit.spec, SurvivalData.of(cohort, fit.design, study), seed=1))
    for name, models in zip(fit.studies, fit.models, strict=True):
        if name in names and (used := models[0].causes[0].used).any():
            sample = whole.take(whole.study == names.index(name)).for_cause(1)[0]
            overall = np.mean([model.causes[0].coefficients for model in models], axis=0)[used]
            yield _check(name, sample, risk_sets(sample, 1, models[0].subdistribution), used, overall)


def _check(study: str, sample: SurvivalData, sets: PartialLikelihood, used: Mask, overall: Floats) -> Check:
    columns = Standardised.of(sample.x[:, used])
    z, scale = columns.z, columns.scale
    best = maximise(sets, z)
    # Time runs on the Kaplan-Meier scale, on which a few late events do not dominate.
    clock = 1 - life_table(sample.time, sets.event, sample.entry).kaplan_meier(
        sample.time[sets.cases], just_before=True
    )
    score, covariance = drift(sets, z, best.at, clock - clock.mean())
    terms = {term_name(term): own[used] for term, own in term_columns(sample.design, used).items()}
    tests = []
    for term, own in (terms | {ALL_TERMS: used[used]}).items():
        tested = np.flatnonzero(own)[independent(covariance[np.ix_(own, own)])]
        statistic = score[tested] @ np.linalg.solve(covariance[np.ix_(tested, tested)], score[tested])
        tests.append((term, statistic, len(tested), chdtrc(len(tested), statistic) if len(tested) else np.nan))
    periods = _periods(sets, sample.time[sets.cases], z, best, scale, overall)
    column = periods.pop("position").to_numpy()
    owner = np.array(list(terms))[np.argmax(list(terms.values()), axis=0)]
    periods = periods.assign(term=owner[column], column=np.array(sample.design.names)[used][column])
    return Check(study, pd.DataFrame(tests, columns=["term", "chi_squared", "df", "p"]), periods)


def _periods(
    sets: PartialLikelihood, times: Floats, z: Floats, best: Maximum, scale: Floats, overall: Floats
) -> pd.DataFrame:
    """About the fit's own `overall` coefficients, which differ from `best` where the check's dates are imputed."""
    events, covariance = len(sets.cases), np.linalg.pinv(best.at.information)
    scaled = overall + events * (z[sets.cases] - best.at.mean) @ covariance / scale
    parts = np.array_split(np.argsort(times, kind="stable"), np.clip(events // EVENTS_A_PERIOD, 1, MOST_PERIODS))
    return pd.concat(
        pd.DataFrame(
            {
                "position": np.arange(len(scale)),
                "time": np.median(times[part]),
                "estimate": scaled[part].mean(axis=0),
                "se": np.sqrt(covariance.diagonal() * events / len(part)) / scale,
                "overall": overall,
            }
        )
        for part in parts
    )
