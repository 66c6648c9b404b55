"""The joint model of markers and time to event."""

from engine.models.joint.fitting import fit
from engine.models.joint.result import JointFit

__all__ = ["FIT", "JointFit", "fit"]

FIT = JointFit
