"""A fitted landmark model, and what can be asked of it."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.models.contract import Z95, Summary, risk_table
from cohortwatch.models.known_accuracy import KnownAccuracy
from cohortwatch.models.landmark.features import series_of
from cohortwatch.models.landmark.layout import LandmarkLayout
from cohortwatch.models.landmark.spec import LandmarkSpec
from cohortwatch.models.landmark.training import LandmarkData
from cohortwatch.models.markers import untransformed
from cohortwatch.models.misses import as_fitted, holding_sensitivity, with_sensitivity
from cohortwatch.models.mixed_markers import course_grid
from cohortwatch.models.spec import Marker
from cohortwatch.numerics.arrays import Array, Floats
from cohortwatch.numerics.landmark.hazard import HazardEstimate, HazardTerms
from cohortwatch.numerics.landmark.incidence import IncidenceGrid

DRAWS = 100
_BATCH = 4000
_RECALIBRATED = "The baseline risk was estimated from this cohort; the effects of the markers and covariates were kept."


class LandmarkHazard(Frozen):
    """One cause's coefficients, as `HazardTerms` orders them, and plausible `draws` of them; none in a refit."""

    cause: str
    found_by_test: bool
    coefficients: Array
    draws: Array

    @classmethod
    def of(cls, cause: str, cohort: Cohort, estimate: HazardEstimate, seed: int | None) -> Self:
        """Without a `seed`, there are no draws."""
        draws, free = np.empty((0, len(estimate.coefficients))), estimate.covariance.diagonal() > 0
        if seed is not None:
            half = np.zeros((DRAWS // 2, len(free)))
            root = np.linalg.cholesky(estimate.covariance[np.ix_(free, free)])
            half[:, free] = np.random.default_rng(seed).standard_normal((len(half), len(root))) @ root.T
            draws = estimate.coefficients + np.r_[half, -half]
        tested = cause in cohort.observation.found_by_test
        return cls(cause=cause, found_by_test=tested, coefficients=estimate.coefficients, draws=draws)


class LandmarkModel(Frozen):
    """`hazards` are of the causes that happened to somebody, the event of interest first."""

    spec: LandmarkSpec
    layout: LandmarkLayout
    hazards: tuple[LandmarkHazard, ...]
    tests: KnownAccuracy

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
                onset, starts[0] = self.tests.weights(part.at(as_of)), 0
            grid = IncidenceGrid(self.layout.edges(as_of), times[place], starts, onset)
            yield place, self.layout.terms(part.covariates, as_of, summaries), grid


class LandmarkFit(LandmarkModel):
    """sensitivity_slopes: how the event's coefficients move with the log of the biopsy's sensitivity."""

    summary: Summary
    sensitivity_slopes: Array | None = None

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
                limits[:, place, :, modelled] = _band(np.array(drawn))
        lower, upper = (np.minimum(limits[0], risk), np.maximum(limits[1], risk)) if bands else (None, None)
        return risk_table(history, ahead, self.summary.outcomes, risk, lower, upper)

    def curves(self, history: History, times: Floats) -> Floats:
        times = np.broadcast_to(np.asarray(times, dtype=float), (len(history), np.shape(times)[-1]))
        risk = np.empty(times.shape)
        for place, terms, grid in self.batches(history, times):
            risk[place] = incidence(terms, grid, [self.hazards[0].coefficients])[..., 0]
        return risk

    def trajectories(self, history: History, times: Floats) -> pd.DataFrame:
        """Each person's straight line in the marker's mixed model."""
        row, time = course_grid(len(history), times)
        mean, variance = self.layout.markers.lines(series_of(self.spec.markers, history), len(history), row, time)
        tables = []
        for position, marker in enumerate(self.spec.markers):
            limits = mean[:, position] + Z95 * np.sqrt(variance[:, position]) * np.array([[0], [-1], [1]])
            values = untransformed(marker, limits.clip(0, 1) if self.layout.markers.yes_no[position] else limits)
            curves = dict(zip(("fitted", "lower", "upper"), values, strict=True))
            tables.append(pd.DataFrame({"row": row, "marker": marker.name, "time": time, **curves}))
        return pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)

    def strengths(self) -> dict[Marker, float]:
        """About how far the log hazard of the event moves with one SD of each marker's features."""
        spread = self.layout.features.spread
        beta = np.abs(self.hazards[0].coefficients[-spread.size :].reshape(spread.shape))
        return dict(zip(self.spec.markers, beta.sum(axis=1).tolist(), strict=True))

    def at_sensitivity(self, sensitivity: float) -> "LandmarkFit":
        summary, event = holding_sensitivity(self.summary, sensitivity), self.hazards[0]
        if self.sensitivity_slopes is not None:
            step = self.sensitivity_slopes * np.log(summary.sensitivity / self.tests.sensitivity)
            event = event.model_copy(update={"coefficients": event.coefficients + step, "draws": event.draws + step})
        return self.model_copy(
            update={
                "hazards": (event, *self.hazards[1:]),
                "tests": self.tests.model_copy(update={"sensitivity": summary.sensitivity}),
                "summary": summary,
            }
        )

    def recalibrated(self, cohort: Cohort, tests: KnownAccuracy | None = None) -> "LandmarkFit":
        """With this cohort's baseline hazards. Its bands show the uncertainty about those alone."""
        if cohort.about.time_unit != self.summary.time_unit or cohort.by_biopsy != self.layout.looks_back:
            raise SpecError("This cohort has another unit of time, or finds its event another way. Fit the model anew.")
        cohort = as_fitted(self.summary, cohort)
        tests = tests or self.tests.model_copy(update={"sensitivity": cohort.observation.detection_chance})
        data = LandmarkData.laid_out(self.spec, cohort, tests, self.layout)
        held = {hazard.cause: hazard.coefficients for hazard in self.hazards[1:]}
        held[cohort.event] = self.hazards[0].coefficients
        hazards = [
            LandmarkHazard.of(cause, cohort, data.with_new_baseline(cause, held.get(cause)), seed=1)
            for cause in data.outcomes
        ]
        events = cohort.count_events()
        facts = {"outcomes": cohort.causes, "subjects": len(cohort), "events": events, "notes": (_RECALIBRATED,)}
        summary = with_sensitivity(self.summary.model_copy(update=facts), cohort, tests.sensitivity)
        return self.model_copy(update={"summary": summary, "hazards": tuple(hazards), "tests": tests})


def incidence(terms: HazardTerms, grid: IncidenceGrid, coefficients: Sequence[Floats]) -> Floats:
    return grid.incidence(np.array([terms.rates(own) for own in coefficients]))


def _band(drawn: Floats) -> Floats:
    """95% limits from the mean and SD of the draws on the complementary log-log scale, which few draws pin down."""
    scaled = np.log(-np.log1p(-drawn.clip(1e-300, 1 - 1e-12)))
    centre, margin = scaled.mean(axis=0), Z95 * scaled.std(axis=0)
    return np.where(drawn.any(axis=0), -np.expm1(-np.exp([centre - margin, centre + margin])), 0)


def landmarks_of(history: History) -> Floats:
    """Each row's `as_of`. An infinite one asks for everything known, which reaches to the last value or test."""
    last = np.zeros(len(history))
    if not np.isfinite(history.as_of).all():
        for table in (history.measurements, history.tests):
            np.maximum.at(last, table["row"].to_numpy(np.intp), table["time"].to_numpy(float))
    return np.where(np.isfinite(history.as_of), history.as_of, last).clip(0)
