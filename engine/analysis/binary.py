"""The specification of the models for a yes/no outcome."""

from typing import Literal

from engine.analysis.model import ClassSpec, Markers


class BinarySpec(ClassSpec):
    family: Literal["binary"] = "binary"
    markers: Markers
    method: Literal["joint", "two-stage"] = "joint"
    priors: Literal["weak", "tutorial"] = "weak"
