"""Multiple imputation of a missing grade and of the time of diagnosis."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import FitError, SpecError, listing
from cohortwatch.models.baseline.inputs import SurvivalData, entry_design, studies_of
from cohortwatch.models.baseline.spec import BaselineSpec
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.logistic import fit_multinomial, probabilities


def grades_of(spec: BaselineSpec, causes: tuple[str, ...]) -> tuple[str, ...]:
    """The events that are graded diagnoses; the event of interest, where the model names none."""
    named = [name for name in (spec.ungraded, *spec.grades) if name]
    if unknown := [name for name in named if name not in causes]:
        raise SpecError(f"The question has no event {listing(unknown)}. Choose among {listing(causes, 20)}.")
    if not spec.ungraded:
        return spec.diagnoses(causes)
    if spec.ungraded == causes[0]:
        raise SpecError(f"'{spec.ungraded}' is the event of interest, so it cannot be `ungraded`. List a grade first.")
    others = tuple(name for name in causes if name != spec.ungraded)
    if len(spec.grades) == 1 or (not spec.grades and len(others) != 2):
        raise SpecError(f"List in `grades` two or more of {listing(others, 20)} that '{spec.ungraded}' may be.")
    return spec.diagnoses(causes)


def completed(
    spec: BaselineSpec,
    sample: SurvivalData,
    seed: int,
    onsets: Iterator[Floats] | None = None,
    by_biopsy: tuple[str, ...] = (),
) -> Iterator[SurvivalData]:
    """A sample for each imputation, without the ungraded event; or the sample itself if nothing is to be imputed.

    `onsets` draws, by person, when one of the events `by_biopsy` began.
    """
    grades = grades_of(spec, sample.causes)
    if not (spec.imputes or onsets):
        yield sample
        return
    sample, rng = sample.in_fixed_order(), np.random.default_rng(seed)
    codes = _codes(sample, grades)
    ungraded = sample.causes.index(spec.ungraded) + 1 if spec.ungraded else len(sample.causes) + 1
    causes = tuple(name for name in sample.causes if name != spec.ungraded)
    entry = 0 if sample.entry is None else sample.entry
    strata = sample.strata
    if strata is not None and spec.ungraded:
        strata = np.delete(strata, ungraded - 1, axis=1)
    for _ in range(spec.imputations):
        cause, time = sample.cause.copy(), sample.time.copy()
        if onsets:
            onset, found = next(onsets)[sample.person], _codes(sample, by_biopsy)
            if len(missed := np.flatnonzero((onset < time) & ~np.isin(cause, found))):
                cause[missed] = _draw_grades(sample, found, missed, rng)
            time = np.minimum(time, onset)
        if (missing := cause == ungraded).any():
            cause[missing] = _draw_grades(sample, codes, np.flatnonzero(missing), rng)
        diagnosed = np.isin(cause, codes)
        time[diagnosed] -= rng.random(diagnosed.sum()) * np.minimum(spec.diagnosis_lag, (time - entry)[diagnosed])
        yield replace(sample, causes=causes, cause=cause - (cause > ungraded), time=time, strata=strata)


def grade_shares(spec: BaselineSpec, cohort: Cohort) -> pd.Series | None:
    """The `case_shares` of these families: an ungraded diagnosis counts by the chance of the grade of interest."""
    if not (ungraded := cohort.outcomes["cause"] == spec.ungraded).any():
        return None
    # An external cohort need not have the column that tells the model's own studies apart.
    study = studies_of(spec.per_study if spec.per_study in ("site", *cohort.covariates) else None, cohort)[0]
    sample = SurvivalData.of(cohort, entry_design(spec.covariates, cohort), study)
    codes, missing = _codes(sample, grades_of(spec, sample.causes)), np.flatnonzero(ungraded)
    shares = np.where(np.isin(sample.cause, codes), sample.cause == 1, np.nan)
    shares[missing] = _grade_chances(sample, codes, missing) @ (codes == 1)
    return pd.Series(shares, cohort.ids)


def _codes(sample: SurvivalData, grades: tuple[str, ...]) -> Ints:
    return np.array([sample.causes.index(name) + 1 for name in grades])


def _draw_grades(sample: SurvivalData, codes: Ints, missing: Ints, rng: np.random.Generator) -> Ints:
    below = _grade_chances(sample, codes, missing, rng).cumsum(axis=1)[:, :-1]
    return codes[(rng.random((len(missing), 1)) > below).sum(axis=1)]


def _grade_chances(sample: SurvivalData, codes: Ints, missing: Ints, rng: np.random.Generator | None = None) -> Floats:
    """From a logistic model of the graded diagnoses. Random weights, from `rng`, carry that model's own uncertainty."""
    known, grade = np.nonzero(sample.cause[:, None] == codes)
    if not len(known):
        raise FitError("No diagnosis has a known grade, so none can be imputed. Treat the grades as one event.")
    x = np.c_[sample.x, sample.time, np.eye(sample.study.max() + 1)[sample.study, 1:]]
    model = fit_multinomial(x[known], grade, len(codes), rng.exponential(size=len(known)) if rng else None)
    return probabilities(x[missing], model)
