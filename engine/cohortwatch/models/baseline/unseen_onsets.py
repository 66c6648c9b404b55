"""Multiple imputation of when an event began that biopsies may miss, for regressions that need a date.

An onset drawn without the covariates pulls every hazard ratio towards one. Here it is drawn from each person's
posterior under an interval-censored Cox model of the same covariates, whose parameters are drawn too (compare Pan,
Biometrics 2000).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.onsets import drawn_among
from cohortwatch.models.baseline.inputs import SurvivalData
from cohortwatch.models.baseline.intervals import Piecewise, biopsy_points
from cohortwatch.models.baseline.regression import (
    MOST_INTERVAL_STRATA,
    Standardised,
    estimable,
    interval_likelihood,
    maximise_over,
)
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.interval_likelihood import Points

_TINY = 1e-300


def onset_draws(cohort: Cohort, sample: SurvivalData, seed: int) -> Iterator[Floats]:
    """Without end: by person, when any event that biopsies find began, on the hazard's clock."""
    names, rng = cohort.observation.found_by_test, np.random.default_rng([seed, 1])
    codes = [sample.causes.index(name) + 1 for name in names]
    sample, points = sample.for_cause(codes[0])[0], biopsy_points(cohort, names)
    sample = replace(sample, causes=names[:1], cause=np.isin(sample.cause, codes).astype(np.intp))
    if len(sample.design.stratum_names) > MOST_INTERVAL_STRATA:
        sample = replace(sample, design=sample.design.model_copy(update={"strata": ()}), strata=None)
    studies = []
    for study in np.unique(sample.study[sample.cause > 0]):
        own = sample.take(sample.study == study)
        assert own.person is not None
        own = replace(own, points={names[0]: points.of(own.person)})
        studies.append((_working_model(own), own))
    while True:
        onsets = np.full(len(cohort), np.inf)
        for model, own in studies:
            onsets[own.person] = _onsets(model.drawn(own.x, rng), own, own.points[names[0]], rng)
        yield onsets


def _working_model(sample: SurvivalData) -> Piecewise:
    """It keeps a term that separates, so that a group without events is given none, and the real fit meets that too."""
    likelihood, columns = interval_likelihood(sample, 1), Standardised.of(sample.x)
    used, null = estimable(likelihood, columns.z)
    return columns.piecewise(likelihood.edges, used, maximise_over(used, likelihood, columns.z, null))


def _onsets(model: Piecewise, sample: SurvivalData, points: Points, rng: np.random.Generator) -> Floats:
    """By row. Σ c S(t) is the integral of the density of onset times the sum of the coefficients before it."""
    starts = np.diff(points.person, prepend=-1) != 0
    first, row = np.flatnonzero(starts), np.cumsum(starts) - 1
    last = np.r_[first[1:], len(row)] - 1
    ratio, stratum = model.ratio(sample.x), np.zeros_like(first) if sample.strata is None else sample.strata
    baseline = model.baseline(points.time[:, None], stratum[row])[:, 0]
    survival = np.exp(-ratio[row] * (baseline - baseline[first][row]))
    fall = -np.diff(survival, append=0)
    fall[last] = survival[last] * (sample.cause == 0)
    total = np.cumsum(points.coefficient)
    mass = np.maximum((total - (total - points.coefficient)[first][row]) * fall, _TINY)
    chance = np.add.reduceat(mass, first)
    # People take their draws in the order of their data, so that those do not depend on how people are numbered.
    rank = np.lexsort([np.log(chance).round(6), *sample.x.T, sample.cause, sample.time]).argsort()
    which, when = rng.random((2, len(first)))[:, rank]
    drawn = drawn_among(mass / chance[row], first, last, which)
    hazard = -np.log(np.maximum(survival[drawn] - when * fall[drawn], _TINY))
    return np.maximum(model.time_of(baseline[first] + hazard / np.maximum(ratio, _TINY), stratum), points.time[drawn])
