"""The specification of the joint model of markers and time to event."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.observation import Sensitivity
from cohortwatch.models.distributions import distribution_of
from cohortwatch.models.imaging import AccuracySource
from cohortwatch.models.spec import CauseCovariates, Marker, Markers, ModelSpec
from cohortwatch.presets import gleason, prias

# The markers of the published model.
PRESETS = {name: Marker(name=name, **settings) for name, settings in prias.MARKERS.items()}


class JointSpec(ModelSpec):
    title = "Joint model"
    purpose = "Risk by a date, updated at each visit; plans biopsies."
    ratio = "Hazard ratio"
    checks = "simulation"
    marker_settings = (
        "choose",
        "direction",
        "transform",
        "floor",
        "distribution",
        "df",
        "fixed",
        "random",
        "association",
        "association_by",
    )
    choices = ("transform", "trend", "distribution")
    abilities = ("origin", "strata", "last", "cause_covariates")
    plans_biopsies = True
    simulates = True

    family: Literal["joint"] = "joint"
    markers: Markers
    cause_covariates: CauseCovariates = {}
    published: Literal["prias"] | None = Field(
        default=None,
        title="Published model",
        description="Use the published PRIAS model instead of fitting one. The first marker is PSA in ng/mL and the "
        "second, if any, is DRE (1 if palpable). Formulas and other covariates are not used.",
    )
    recalibrate: bool = Field(
        default=False,
        title="Recalibrate the published model",
        description="Estimate the published model's baseline risk from this cohort, and keep the rest.",
    )
    imaging: tuple[str, ...] = Field(
        default=(),
        max_length=4,
        description="Ordered or yes/no results, such as an MRI's score, that shift once the event has happened.",
    )
    imaging_accuracy: AccuracySource = Field(
        default="cohort",
        title="Accuracy of imaging",
        description="Learned from this cohort or, with too few scans, as published for prostate MRI: pooled over 15 "
        "studies, or at an expert centre.",
    )
    age: str = Field(
        default="age",
        title="Age column",
        description="For the published model: the column that holds age at entry, in years.",
    )

    @classmethod
    def usable_markers(cls, cohort: Cohort) -> list[str]:
        return cohort.markers

    @property
    def published_names(self) -> dict[str, str]:
        return dict(zip(PRESETS, self.marker_names, strict=False)) if self.published else {}

    @property
    def hazard_formulas(self) -> dict[str, str]:
        return {**self.cause_covariates, "": self.covariates}

    @property
    def variant_words(self) -> list[str]:
        options = [word for word, holds in (("published", self.published), ("recalibrated", self.recalibrate)) if holds]
        return [*super().variant_words, *options]

    @property
    def usual_sensitivity(self) -> Sensitivity | None:
        return Sensitivity(**gleason.SENSITIVITY) if self.published else None

    @property
    def rests_on_priors(self) -> bool:
        return bool(self.published)

    def idle_settings(self) -> dict[str, str]:
        return super().idle_settings() | ({} if self.published else {"age": 'it is for published = "prias"'})

    @model_validator(mode="before")
    @classmethod
    def _published_inputs(cls, given: Any) -> Any:
        """A published model fixes everything but the names, so that equal models have equal specifications."""
        if not isinstance(given, dict) or not given.get("published"):
            return given
        listed = given.get("markers") or list(PRESETS.values())
        if not isinstance(listed, list | tuple):
            return given
        markers = sorted(map(Marker.model_validate, listed), key=_is_dre)
        if len(markers) > 2 or _is_dre(markers[0]):
            raise ValueError("the published model takes PSA and, if it is recorded, DRE; list those markers only")
        named = [
            preset.model_copy(update={"name": marker.name})
            for marker, preset in zip(markers, PRESETS.values(), strict=False)
        ]
        return given | {"markers": named, "covariates": f"`{given.get('age', 'age')}`"}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.recalibrate and not self.published:
            raise ValueError('`recalibrate` is for a published model; add published = "prias" or remove it')
        if self.published and self.inference == "bayes":
            raise ValueError('a published model is not fitted again; remove inference = "bayes"')
        if self.published and (self.cause_covariates or self.impute):
            raise ValueError("a published model is not fitted again; remove `cause_covariates` and `impute`")
        if self.imaging_accuracy != "cohort" and not self.imaging:
            raise ValueError("`imaging_accuracy` is for the results that `imaging` names; add that key or remove it")
        if len({*self.imaging, *self.marker_names}) < len(self.imaging) + len(self.marker_names):
            raise ValueError("a result is listed twice among `imaging` and `markers`; keep one")
        for marker in self.markers:
            if marker.association_by and marker.direction:
                raise ValueError(f"'{marker.name}' cannot have both a `direction` and an `association_by`; remove one")
            if len(set(marker.association)) < len(marker.association):
                raise ValueError(f"an association of '{marker.name}' is listed twice; keep one")
            if not distribution_of(marker).continuous and marker.transform != "none":
                raise ValueError(f"the {marker.distribution} marker '{marker.name}' cannot have a transform; remove it")
        return self


def _is_dre(marker: Marker) -> bool:
    return marker.distribution == PRESETS["dre"].distribution or marker.name.lower() == "dre"
