"""A fitted landmark model, and what can be asked of it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.models.contract import Summary, risk_table
from cohortwatch.models.landmark.features import series_of
from cohortwatch.models.landmark.layout import LandmarkLayout
from cohortwatch.models.landmark.onset import onset_weights
from cohortwatch.models.landmark.spec import LandmarkSpec
from cohortwatch.numerics.arrays import Array, Floats
from cohortwatch.numerics.landmark.hazard import HazardTerms
from cohortwatch.numerics.landmark.incidence import IncidenceGrid

_BATCH = 4000


class LandmarkHazard(Frozen):
    """One cause's coefficients, as `HazardTerms` orders them, and plausible `draws` of them; none in a refit."""

    cause: str
    found_by_test: bool
    coefficients: Array
    draws: Array


class LandmarkFit(Frozen):
    """`hazards` are of the causes that happened to somebody, the event of interest first."""

    spec: LandmarkSpec
    summary: Summary
    layout: LandmarkLayout
    hazards: tuple[LandmarkHazard, ...]

    def predict(self, history: History, horizons: Sequence[float] = (), bands: bool = True) -> pd.DataFrame:
        ahead = np.asarray(horizons, dtype=float)
        if not len(ahead) or not np.isfinite(ahead).all():
            raise SpecError("A landmark model gives the risk within a stated time. Give one or more `horizons`.")
        bands = bands and len(self.hazards[0].draws) > 0
        modelled = [self.summary.outcomes.index(hazard.cause) for hazard in self.hazards]
        risk = np.zeros((len(history), len(ahead), len(self.summary.outcomes)))
        limits = np.zeros((2, *risk.shape))
        for place, terms, grid in self.batches(history, landmarks_of(history)[:, None] + ahead):
            risk[place, :, modelled] = incidence(terms, grid, [hazard.coefficients for hazard in self.hazards])
            if bands:
                drawn = [
                    incidence(terms, grid, draw) for draw in zip(*(one.draws for one in self.hazards), strict=True)
                ]
                limits[:, place, :, modelled] = np.quantile(drawn, [0.025, 0.975], axis=0)
        lower, upper = (np.minimum(limits[0], risk), np.maximum(limits[1], risk)) if bands else (None, None)
        return risk_table(history, ahead, self.summary.outcomes, risk, lower, upper)

    def curves(self, history: History, times: Floats) -> Floats:
        times = np.broadcast_to(np.asarray(times, dtype=float), (len(history), np.shape(times)[-1]))
        risk = np.empty(times.shape)
        for place, terms, grid in self.batches(history, times):
            risk[place] = incidence(terms, grid, [self.hazards[0].coefficients])[..., 0]
        return risk

    def batches(self, history: History, times: Floats) -> Iterator[tuple[slice, HazardTerms, IncidenceGrid]]:
        """Some rows at a time: their place, their terms, and their grid for `times` (rows, k) since entry."""
        for start in range(0, len(history), _BATCH):
            place = slice(start, start + _BATCH)
            part = history if len(history) <= _BATCH else history.take(np.arange(len(history))[place])
            as_of = landmarks_of(part)
            series = series_of(self.spec.markers, part)
            summaries = self.layout.markers.summaries(series, np.arange(len(part)), as_of)
            free = np.minimum(part.free_until, as_of)
            starts = np.array([free if hazard.found_by_test else as_of for hazard in self.hazards])
            onset = None
            if self.hazards[0].found_by_test and part.interval_censored:
                onset, starts[0] = onset_weights(part, 1.0), 0
            grid = IncidenceGrid(self.layout.edges(as_of), times[place], starts, onset)
            yield place, self.layout.terms(part.covariates, as_of, summaries), grid


def incidence(terms: HazardTerms, grid: IncidenceGrid, coefficients: Sequence[Floats]) -> Floats:
    return grid.incidence(np.array([terms.rates(own) for own in coefficients]))


def landmarks_of(history: History) -> Floats:
    """Each row's `as_of`. An infinite one asks for everything known, which reaches to the last value or test."""
    last = np.zeros(len(history))
    if not np.isfinite(history.as_of).all():
        for table in (history.measurements, history.tests):
            np.maximum.at(last, table["row"].to_numpy(np.intp), table["time"].to_numpy(float))
    return np.where(np.isfinite(history.as_of), history.as_of, last).clip(0)
