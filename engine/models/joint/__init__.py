"""The joint model of markers and time to event."""

from engine.models.joint.result import JointFit

FIT = JointFit
