"""The specification of the stack."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.imaging import AccuracySource
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.landmark.spec import LandmarkSpec
from cohortwatch.models.spec import ManyMarkers, Marker, ModelSpec


class StackSpec(ModelSpec):
    title = "Combined model"
    purpose = (
        "Risk by a date, updated at each visit; plans biopsies. Averages a joint and a landmark model by accuracy."
    )
    ratio = "Hazard ratio"
    marker_settings = JointSpec.marker_settings
    choices = JointSpec.choices
    plans_biopsies = True
    simulates = True
    for_names_alone = True
    abilities = tuple(ability for ability in JointSpec.abilities if ability in LandmarkSpec.abilities)

    family: Literal["stack"] = "stack"
    inference: Literal["likelihood"] = "likelihood"
    markers: ManyMarkers
    imaging: tuple[str, ...] = Field(default=(), max_length=4)
    imaging_accuracy: AccuracySource = "cohort"

    @classmethod
    def usable_markers(cls, cohort: Cohort) -> list[str]:
        return cohort.markers

    def landmark(self) -> LandmarkSpec:
        return LandmarkSpec(covariates=self.covariates, markers=self.markers)

    def joint(self, markers: tuple[Marker, ...]) -> JointSpec:
        return JointSpec(
            covariates=self.covariates, markers=markers, imaging=self.imaging, imaging_accuracy=self.imaging_accuracy
        )

    @model_validator(mode="after")
    def _suits_the_joint_model(self) -> Self:
        for marker in self.markers:
            self.joint((marker,))
        return self
