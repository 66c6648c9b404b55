"""What is saved of a fitted joint model."""

from cohortwatch.base import Frozen
from cohortwatch.models.contract import Summary
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.joint.structure import Parameters, Structure
from cohortwatch.numerics.arrays import Array


class DetectionDraws(Frozen):
    """Posterior draws of the sensitivity and of each imaging's accuracy, which go with those of the hazards."""

    sensitivity: Array
    accuracies: tuple[Array, ...]


class SensitivitySlopes(Frozen):
    """How the estimates move with the log of the sensitivity, were it held fixed."""

    hazards: tuple[Array, ...]
    accuracies: tuple[Array, ...]


class JointModel(Frozen):
    """draws: for each cause, posterior draws of its coefficients; without them, bands take the estimates as known."""

    spec: JointSpec
    summary: Summary
    structure: Structure
    parameters: Parameters
    draws: tuple[Array, ...] = ()
    detection_draws: DetectionDraws | None = None
    sensitivity_slopes: SensitivitySlopes | None = None
    # Fitted only to be scored, so its risks are integrated roughly.
    is_refit: bool = False
