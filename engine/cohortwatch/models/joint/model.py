"""What is saved of a fitted joint model."""

from cohortwatch.base import Frozen
from cohortwatch.models.contract import Summary
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.joint.structure import Parameters, Structure
from cohortwatch.numerics.arrays import Array


class WarmStart(Frozen):
    """Where a fit's search ended, for a refit to start from."""

    position: Array
    points: int
    nodes: int


class JointModel(Frozen):
    """draws: for each cause, posterior draws of its coefficients; without them, bands take the estimates as known."""

    spec: JointSpec
    summary: Summary
    structure: Structure
    parameters: Parameters
    draws: tuple[Array, ...] = ()
    search: WarmStart | None = None
