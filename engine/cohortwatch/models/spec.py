"""What the specifications of all model families share."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cohortwatch.base import Frozen
from cohortwatch.cohort.question import Question
from cohortwatch.errors import listing
from cohortwatch.models.target import Target

MOST_MARKERS = 12

Transform = Literal["none", "log", "log1p", "log2p1", "log10"]
Association = Literal["value", "slope", "area"]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Marker(Frozen):
    name: str
    transform: Transform = "none"
    distribution: Literal["normal", "t", "binary"] = Field(
        default="normal", description="With t errors, one stray value moves the risk little."
    )
    df: float = Field(default=3, gt=2, le=100, title="Degrees of freedom of t")
    fixed: str = Field(
        default="time", title="Fixed terms", description="The average course, such as age + ns(time, 3)."
    )
    random: str = Field(default="time", title="Random terms", description="How one person's course may differ.")
    association: tuple[Association, ...] = Field(default=("value",), description="What the hazard depends on.")


def _distinct(markers: tuple[Marker, ...]) -> tuple[Marker, ...]:
    names = [marker.name for marker in markers]
    if len(set(names)) < len(names):
        raise ValueError(f"a marker is listed twice among {listing(names)}")
    return markers


Markers = Annotated[tuple[Marker, ...], Field(min_length=1, max_length=MOST_MARKERS), AfterValidator(_distinct)]


class ModelSpec(Frozen):
    family: str
    covariates: str = Field(default="1", title="Covariate formula", description="Such as age + log(volume) + age:sex.")
    markers: tuple[Marker, ...] = Field(default=(), max_length=0)
    inference: Literal["likelihood", "bayes"] = "likelihood"

    @property
    def marker_names(self) -> list[str]:
        return [marker.name for marker in self.markers]

    @property
    def updates(self) -> bool:
        """Whether the prediction changes as marker values come in."""
        return bool(self.markers)

    @property
    def by_class(self) -> bool:
        """As the `target` has it, under any question."""
        return self.target(Question()).by_class

    def target(self, question: Question) -> Target:
        return Target(score=question.sampling == "case-control")


class ClassSpec(ModelSpec):
    """A family that predicts a class: "event by `horizon`", or without one "diagnosed during follow-up"."""

    horizon: Duration | None = Field(default=None, description="Predict the event by this time since entry.")

    def target(self, question: Question) -> Target:
        return Target(by_class=True, horizon=self.horizon, score=question.sampling == "case-control")
