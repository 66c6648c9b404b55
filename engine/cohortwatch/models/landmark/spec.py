"""The specification of the landmark model."""

from typing import Literal

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.spec import ManyMarkers, ModelSpec


class LandmarkSpec(ModelSpec):
    title = "Landmark model"
    purpose = "Risk by a date, from summaries of each marker so far. Quick, and takes up to 200 markers."
    ratio = "Hazard ratio"
    marker_settings = ("choose", "transform", "floor", "direction")
    plans_biopsies = True
    abilities = ("origin",)

    family: Literal["landmark"] = "landmark"
    inference: Literal["likelihood"] = "likelihood"
    markers: ManyMarkers

    @classmethod
    def usable_markers(cls, cohort: Cohort) -> list[str]:
        return cohort.markers
