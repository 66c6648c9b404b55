"""The specification of the joint model of markers and time to event."""

from typing import Literal

from engine.analysis.model import Markers, ModelSpec


class JointSpec(ModelSpec):
    family: Literal["joint"] = "joint"
    markers: Markers
