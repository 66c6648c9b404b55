"""How a model is to be validated."""

from typing import Annotated, Any, Literal

from pydantic import Field

from engine.analysis.base import Frozen
from engine.analysis.model import Duration


class Plan(Frozen):
    method: Literal["k-fold", "leave-one-out", "bootstrap", "external", "apparent"] = "k-fold"
    folds: int = Field(default=10, ge=2, le=1000)
    resamples: int = Field(default=200, ge=10, le=10_000)
    as_of: tuple[Annotated[float, Field(allow_inf_nan=False)], ...] = Field(default=(), max_length=100)
    horizons: tuple[Duration, ...] = Field(default=(), max_length=100)
    # The keys in which the external cohort differs from the analysis's own.
    cohort: dict[str, Any] | None = None
