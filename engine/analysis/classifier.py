"""The specification of the sequential mixed-model classifier."""

from typing import Literal

from engine.analysis.model import ClassSpec, Markers


class ClassifierSpec(ClassSpec):
    family: Literal["classifier"] = "classifier"
    inference: Literal["likelihood"] = "likelihood"
    markers: Markers
    errors: Literal["independent", "correlated"] = "independent"
    prior: dict[str, float] | None = None
