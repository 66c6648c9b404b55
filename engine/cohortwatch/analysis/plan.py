"""How a model is to be validated."""

from typing import Annotated, Any, Literal

from pydantic import Field

from cohortwatch.base import Frozen
from cohortwatch.models.spec import Duration

Method = Literal["k-fold", "leave-one-out", "bootstrap", "split", "by-site", "external", "apparent"]

METHOD_TITLES: dict[str, str] = {
    "k-fold": "Cross-validation",
    "leave-one-out": "Leave-one-out",
    "bootstrap": "Bootstrap, corrected for optimism",
    "split": "Train/test split",
    "by-site": "Each site held out in turn",
    "external": "External cohort",
    "apparent": "In sample, uncorrected",
}


class Plan(Frozen):
    """What is left unset is chosen to suit the model and the cohort."""

    method: Method | None = Field(default=None, title="Validation", description="Who is kept from the model.")
    folds: int = Field(default=10, ge=2, le=1000, title="Folds", description="Of cross-validation.")
    resamples: int = Field(default=200, ge=10, le=10_000, title="Resamples", description="Of the bootstrap.")
    test_share: float = Field(default=0.3, gt=0, lt=1, title="Share held out", description="Of a train/test split.")
    site: str = Field(
        default="site",
        title="Site or study",
        description="The column that by-site holds out, and that folds are balanced by.",
    )
    as_of: tuple[Annotated[float, Field(allow_inf_nan=False)], ...] = Field(
        default=(), max_length=100, title="Predict at", description="Times since entry at which risks are given."
    )
    horizons: tuple[Duration, ...] = Field(
        default=(), max_length=100, title="Looking ahead", description="How far each risk looks ahead."
    )
    cutoff: float | None = Field(
        default=None, gt=0, lt=1, title="Alarm cutoff", description="A risk at or above this raises the alarm."
    )
    specificity: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        title="Specificity to hold",
        description="Choose the cutoff, inside the folds, so that this share of those without the event has no alarm.",
    )
    alarm_for: tuple[str, ...] = Field(
        default=(),
        title="Alarm for",
        description="What counts as a case: by default every class of the classifier, else the event of interest.",
    )
    subsets: bool = Field(
        default=False,
        title="Every subset of the markers",
        description="Also fit each subset on the same folds, for the Lead time page.",
    )
    # The keys in which the external cohort differs from the analysis's own.
    cohort: dict[str, Any] | None = None
