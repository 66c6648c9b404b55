"""A fitted stack, and what can be asked of it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.models.contract import Fit, Summary
from cohortwatch.models.imaging import Imaging
from cohortwatch.models.joint.discounting import NONE_DISCOUNTED, TOO_OLD, directed_values
from cohortwatch.models.joint.result import JointFit
from cohortwatch.models.landmark.fitted import LandmarkFit
from cohortwatch.models.stack.spec import StackSpec
from cohortwatch.numerics.arrays import Floats

_LIMITS = ["risk", "lower", "upper"]
# In shares of follow-up: the ages of a value between which the joint model's weight falls to zero.
_STALE = (TOO_OLD / 2, TOO_OLD)
_OF_THE_COHORT = ("outcomes", "subjects", "events", "sensitivity", "assumed_sensitivity", "sensitivity_unstated")


class StackFit(Frozen):
    """A mixture: every risk, and each limit of its band, is the weighted mean of the members'."""

    spec: StackSpec
    summary: Summary
    landmark: LandmarkFit
    joint: JointFit | None = None
    joint_weight: float = 0.0

    @property
    def members(self) -> tuple[Fit, ...]:
        return (self.joint, self.landmark) if self.joint else (self.landmark,)

    @property
    def weights(self) -> tuple[float, ...]:
        return (self.joint_weight, 1 - self.joint_weight) if self.joint else (1.0,)

    def predict(self, history: History, horizons: Sequence[float] = (), bands: bool = True) -> pd.DataFrame:
        table = self.landmark.predict(history, horizons, bands)
        if self.joint:
            other = self.joint.predict(history, horizons, bands)
            weight = self._joint_weights(self.joint, history).repeat(len(table) // max(len(history), 1))
            table[_LIMITS] = _mixed(table[_LIMITS].to_numpy(float), other[_LIMITS].to_numpy(float), weight)
        return table

    def curves(self, history: History, times: Floats) -> Floats:
        risk = self.landmark.curves(history, times)
        if self.joint is None:
            return risk
        return _mixed(risk, self.joint.curves(history, times), self._joint_weights(self.joint, history))

    def trajectories(self, history: History, times: Floats) -> pd.DataFrame:
        """The joint model's where it has the marker, since those allow for who leaves follow-up."""
        lines = self.landmark.trajectories(history, times)
        if self.joint is None:
            return lines
        others = lines[~lines["marker"].isin(self.joint.spec.marker_names)]
        courses = self.joint.trajectories(history, times)
        return (
            pd.concat([courses, others]).sort_values("row", kind="stable", ignore_index=True)
            if len(others)
            else courses
        )

    def discounted(self, history: History) -> pd.DataFrame:
        """An old value is not: the joint model has no weight then."""
        values = self.joint.discounted(history) if self.joint else NONE_DISCOUNTED
        return values[~values["old"]]

    def imaging_of(self, name: str) -> Imaging:
        return self.landmark.tests.imaging_of(name)

    def score_chances(self, history: History, name: str) -> Floats:
        return self.landmark.tests.score_chances(self, history, name)

    def at_sensitivity(self, sensitivity: float) -> "StackFit":
        joint = self.joint and self.joint.at_sensitivity(sensitivity)
        landmark = self.landmark.at_sensitivity(sensitivity)
        if joint:
            landmark = landmark.model_copy(update={"tests": joint.tests})
        return self._with(landmark, joint)

    def recalibrated(self, cohort: Cohort) -> "StackFit":
        """Each member's baseline risk is estimated again. The weights are kept."""
        joint = self.joint and self.joint.recalibrated(cohort)
        landmark = self.landmark.recalibrated(cohort, joint.tests if joint else None)
        notes = [note for member in (joint, landmark) if member for note in member.summary.notes]
        return self._with(landmark, joint, notes=tuple(dict.fromkeys(notes)))

    def _with(self, landmark: LandmarkFit, joint: JointFit | None, **more: object) -> "StackFit":
        told = {name: getattr((joint or landmark).summary, name) for name in _OF_THE_COHORT}
        summary = self.summary.model_copy(update=told | more)
        return self.model_copy(update={"landmark": landmark, "joint": joint, "summary": summary})

    def _joint_weights(self, joint: JointFit, history: History) -> Floats:
        """By row. They fade for whoever is known to have stayed free long after a directed marker's last value.

        The joint model takes that to mean that a high value has since fallen, and the more so the higher it was.
        """
        age, values = np.zeros(len(history)), directed_values(joint, history)
        np.maximum.at(age, values["row"].to_numpy(np.intp), values["age"].to_numpy(float))
        return np.interp(age, _STALE, (self.joint_weight, 0))


def _mixed(landmark: Floats, joint: Floats, weight: Floats) -> Floats:
    return ((1 - weight[:, None]) * landmark + weight[:, None] * joint).clip(0, 1)
