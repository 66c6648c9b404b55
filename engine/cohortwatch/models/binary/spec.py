"""The specification of the models for a yes/no outcome."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cohortwatch.base import Frozen
from cohortwatch.models.spec import ClassSpec, Markers


class NormalPrior(Frozen):
    mean: float = Field(default=0, gt=-1e12, lt=1e12)
    sd: float = Field(gt=1e-12, lt=1e12)


class BinarySpec(ClassSpec):
    title = "Yes/no model"
    purpose = "The chance of one outcome, updated at each visit."
    ratio = "Odds ratio"
    checks = "courses by outcome"
    marker_settings = ("choose", "direction", "transform", "floor", "fixed", "random")

    family: Literal["binary"] = "binary"
    markers: Markers
    method: Literal["joint", "two-stage"] = Field(
        default="joint",
        title="Method",
        description="Joint: the markers and the outcome in one model. Two-stage: the markers first, then the outcome.",
    )
    priors: Literal["weak", "tutorial"] = Field(
        default="weak",
        title="Priors",
        description="For Bayesian and penalised fits. Weak priors follow the data's scale, so units do not matter.",
    )
    coefficient_priors: dict[str, dict[str, NormalPrior]] = Field(
        default={},
        title="Priors of single coefficients",
        description="Normal priors by part and term, in the units of the estimates: event.age = {mean = 0, sd = 0.05}",
    )
    bootstrap: Literal["quick", "refit"] = Field(
        default="quick",
        title="Bootstrap for the bands",
        description="Quick approximates the fit to each resample of people; refit fits each in full.",
    )
    draws: int = Field(
        default=500,
        ge=100,
        le=10_000,
        title="Draws for the bands",
        description="The bootstrap resamples or posterior draws that a risk's 95% band comes from.",
    )
    penalised: bool = Field(
        default=False,
        title="Penalised fit",
        description="Maximise the likelihood times the priors, which copes with separation and few events.",
    )
    plug_in: bool = Field(
        default=False,
        title="Plug-in risks",
        description="Treat each person's estimated trend as exact, as the two-stage method always does.",
    )

    @property
    def variant_words(self) -> list[str]:
        options = [word for word, holds in (("penalised", self.penalised), ("plug-in", self.plug_in)) if holds]
        return [self.method, *super().variant_words, *options]

    def alternatives(self) -> dict[str, list[Self]]:
        methods = [
            self.model_copy(update={"method": method, "inference": inference})
            for method in ("joint", "two-stage")
            for inference in ("likelihood", "bayes")
        ]
        return {"Fit with a penalty": [self.model_copy(update={"penalised": True})], "Fit all four methods": methods}

    @property
    def uses_priors(self) -> bool:
        return self.penalised or self.inference == "bayes"

    @property
    def rests_on_priors(self) -> bool:
        return self.uses_priors

    def idle_settings(self) -> dict[str, str]:
        keys = () if self.uses_priors else ("priors", "coefficient_priors")
        idle = dict.fromkeys(keys, 'priors are for inference = "bayes" or penalised = true')
        if self.inference == "bayes":
            idle["bootstrap"] = "a Bayesian fit's bands come from its posterior"
        return super().idle_settings() | idle

    @model_validator(mode="after")
    def _markers_are_normal(self) -> Self:
        for marker in self.markers:
            if marker.distribution != "normal" or marker.association != ("value",):
                raise ValueError(
                    f"the binary family takes normal markers, linked to the outcome by their random terms; remove "
                    f"`distribution` and `association` from '{marker.name}', or use the joint family"
                )
        return self
