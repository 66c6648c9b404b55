"""A fitted joint model, and what can be asked of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.models.contract import risk_table
from cohortwatch.models.imaging import Imaging
from cohortwatch.models.joint.discounting import discounted_values
from cohortwatch.models.joint.model import JointModel
from cohortwatch.models.joint.monotone import monotone_incidence
from cohortwatch.models.joint.prediction import SurvivalGrid, TrajectoryPosterior, batches, marker_trajectories
from cohortwatch.models.joint.recalibration import recalibrate
from cohortwatch.models.known_accuracy import KnownAccuracy
from cohortwatch.models.misses import holding_sensitivity
from cohortwatch.models.mixed_markers import course_table
from cohortwatch.models.onset import Detection
from cohortwatch.numerics.arrays import Floats

TRAJECTORY_COLUMNS = ["row", "marker", "time", "fitted", "lower", "upper"]


class JointFit(JointModel):
    """Gives dynamic predictions: risks that are updated with each person's values and tests so far."""

    def predict(self, history: History, horizons: Sequence[float] = (), bands: bool = True) -> pd.DataFrame:
        ahead = np.asarray(horizons, dtype=float)
        if not len(ahead) or not np.isfinite(ahead).all():
            raise SpecError("A joint model gives the risk within a stated time. Give one or more `horizons`.")
        modelled = [self.summary.outcomes.index(cause.name) for cause in self.structure.causes]
        draws = self.draws or [hazard[None] for hazard in self.parameters.hazards]
        detection = Detection(**dict(self.detection_draws)) if self.detection_draws else None
        risk = np.zeros((len(history), len(ahead), len(self.summary.outcomes)))
        limits = np.zeros((2, *risk.shape))
        for batch in batches(history, len(ahead)):
            posterior = TrajectoryPosterior(self.structure, self.parameters, batch, self.is_refit)
            future = SurvivalGrid(posterior, batch.seen[:, None] + ahead, len(modelled))
            risk[batch.place, :, modelled] = monotone_incidence(future)
            if bands:
                limits[:, batch.place, :, modelled] = future.band(draws, detection)
        if self.structure.clock.origin:
            # Mostly before or after all that was observed on the clock, the baseline hazard is unknown.
            middle = (self.structure.clock.origins(history.covariates) + history.as_of)[:, None] + ahead / 2
            breaks = self.structure.causes[0].breaks
            risk[np.isfinite(middle) & ((middle < breaks[0]) | (middle > breaks[-1]))] = np.nan
        lower, upper = (np.minimum(limits[0], risk), np.maximum(limits[1], risk)) if bands else (None, None)
        return risk_table(history, ahead, self.summary.outcomes, risk, lower, upper)

    def curves(self, history: History, times: Floats) -> Floats:
        times = _for_each_row(history, times)
        risk = np.empty(times.shape)
        for batch in batches(history, times.shape[1]):
            posterior = TrajectoryPosterior(self.structure, self.parameters, batch, self.is_refit)
            risk[batch.place] = monotone_incidence(SurvivalGrid(posterior, times[batch.place], causes=1))[..., 0]
        return risk

    def trajectories(self, history: History, times: Floats) -> pd.DataFrame:
        times = _for_each_row(history, times)
        row = np.indices(times.shape)[0]
        parts = []
        for batch in batches(history, times.shape[1]):
            posterior = TrajectoryPosterior(self.structure, self.parameters, batch)
            where = row[batch.place].ravel(), times[batch.place].ravel()
            tables = {
                design.marker.name: course_table(design, *where, mean.ravel(), variance.ravel())
                for design, mean, variance in marker_trajectories(posterior, times[batch.place])
            }
            parts += [tables[name] for name in self.spec.marker_names]
        if not parts:
            return pd.DataFrame(columns=TRAJECTORY_COLUMNS)
        return pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)

    def discounted(self, history: History) -> pd.DataFrame:
        return discounted_values(self, history)

    def at_sensitivity(self, sensitivity: float) -> "JointFit":
        """Its bands take the parameters as known."""
        summary, parameters = holding_sensitivity(self.summary, sensitivity), self.parameters
        moved: dict[str, Any] = {"sensitivity": summary.sensitivity}
        step = np.log(summary.sensitivity / parameters.sensitivity)
        for name, slopes in dict(self.sensitivity_slopes or {}).items():
            pairs = zip(getattr(parameters, name), slopes, strict=True)
            moved[name] = tuple(value + step * slope for value, slope in pairs)
        return JointFit(
            spec=self.spec,
            summary=summary,
            structure=self.structure.model_copy(update={"sensitivity": summary.assumed_sensitivity}),
            parameters=parameters.model_copy(update=moved),
            sensitivity_slopes=self.sensitivity_slopes,
        )

    @property
    def tests(self) -> KnownAccuracy:
        """What it took, or learned, of the biopsy and the scans."""
        sensitivity, accuracies = self.parameters.sensitivity, self.parameters.accuracies
        return KnownAccuracy(sensitivity=sensitivity, imaging=self.structure.imaging, accuracies=accuracies)

    def imaging_of(self, name: str) -> Imaging:
        return self.tests.imaging_of(name)

    def score_chances(self, history: History, name: str) -> Floats:
        return self.tests.score_chances(self, history, name)

    def recalibrated(self, cohort: Cohort) -> "JointFit":
        return recalibrate(self, cohort)


def _for_each_row(history: History, times: Floats) -> Floats:
    times = np.asarray(times, dtype=float)
    if not np.isfinite(times).all():
        raise SpecError("The times to predict for must be finite numbers. Check the horizon.")
    return np.broadcast_to(times, (len(history), times.shape[-1]))
