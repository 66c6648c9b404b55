"""Fitting a landmark model to a cohort."""

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.contract import Estimate, Fitter, Summary
from cohortwatch.models.landmark.fitted import LandmarkFit, LandmarkHazard
from cohortwatch.models.landmark.spec import LandmarkSpec
from cohortwatch.models.landmark.training import LandmarkData
from cohortwatch.numerics.landmark.summaries import load_kernels
from cohortwatch.parallel import Progress, quiet


def fit(
    spec: LandmarkSpec, cohort: Cohort, seed: int = 1, progress: Progress = quiet, start: LandmarkFit | None = None
) -> LandmarkFit:
    data = LandmarkData.of(spec, cohort, start.layout.covariates if start else None)
    hazards = [
        LandmarkHazard(
            cause=cause,
            found_by_test=cause in cohort.observation.found_by_test,
            coefficients=data.fit(cause).coefficients,
            draws=[],
        )
        for cause in data.outcomes
    ]
    summary = Summary(outcomes=cohort.causes, time_unit=cohort.about.time_unit, subjects=len(cohort), events=1)
    return LandmarkFit(spec=spec, summary=summary, layout=data.layout, hazards=hazards)


FITTER = Fitter(LandmarkFit, fit, load_kernels)
