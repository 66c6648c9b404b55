"""The specifications of the families that use values at entry alone."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.spec import CauseCovariates, ClassSpec, Duration, ModelSpec


class BaselineSpec(ModelSpec):
    """A model of the time to each event."""

    inference: Literal["likelihood"] = "likelihood"
    per_study: str | None = Field(
        default=None,
        title="One model per study",
        description="The column that names each person's study, or 'site'. Risks are the studies' models averaged "
        "by how likely the person is to belong to each.",
    )
    ungraded: str | None = Field(
        default=None,
        title="Event with an unknown grade",
        description="The name of an event that stands for a diagnosis whose grade is missing. Its grade is imputed.",
    )
    grades: tuple[str, ...] = Field(
        default=(),
        title="Grades",
        description="The events that an ungraded diagnosis may be. Needed if the question has over two other events.",
    )
    diagnosis_lag: float = Field(
        default=0,
        ge=0,
        allow_inf_nan=False,
        title="Longest lag before diagnosis",
        description="Each diagnosis is moved back by a random time up to this, in the cohort's unit. 0 for none.",
    )

    @classmethod
    def rivals_at_entry(cls, competing: bool) -> bool:
        return True

    @property
    def variant_words(self) -> list[str]:
        return [word for word, holds in (("per study", self.per_study), ("imputed", self.imputes)) if holds]

    def idle_settings(self) -> dict[str, str]:
        idle = {} if self.ungraded else {"grades": "it is for the event that `ungraded` names"}
        shared = super().idle_settings()
        if self.imputes:
            shared.pop("imputations", None)
        return shared | idle

    @property
    def keeps_every_term(self) -> bool:
        return super().keeps_every_term and not self.per_study

    @property
    def likelihood_of(self) -> tuple[object, ...]:
        return *super().likelihood_of, self.per_study

    @property
    def imputed_event(self) -> str | None:
        return self.ungraded

    def diagnoses(self, causes: tuple[str, ...]) -> tuple[str, ...]:
        return self.grades or (tuple(name for name in causes if name != self.ungraded) if self.ungraded else causes[:1])

    def fits_intervals(self, cohort: Cohort) -> bool:
        """Whether an event that biopsies find is fitted as interval-censored. Otherwise it is given a date."""
        return False

    @property
    def imputes(self) -> bool:
        return bool(self.ungraded or self.diagnosis_lag)

    @model_validator(mode="after")
    def _grades_differ(self) -> Self:
        if self.ungraded in self.grades or len(set(self.grades)) < len(self.grades):
            raise ValueError("list each of `grades` once, and not the `ungraded` event among them")
        return self


class RegressionSpec(BaselineSpec):
    ratio = "Hazard ratio"
    checks = "proportional hazards"
    combines_studies = True
    # What the test of proportional hazards leaves out.
    check_notes: ClassVar[tuple[str, ...]] = ()

    selection: Literal["none", "aic", "backward"] = Field(
        default="none",
        title="Selection of terms",
        description="Drop terms one at a time while AIC falls, or (backward) while one has p above 0.05. "
        "Repeated inside every fold.",
    )
    recalibrate: Duration | None = Field(
        default=None,
        title="Logistic recalibration at",
        description="A time since entry, at which risks are corrected by a logistic regression with linear and "
        "quadratic terms.",
    )
    cause_covariates: CauseCovariates = {}

    @property
    def hazard_formulas(self) -> dict[str, str]:
        return {**self.cause_covariates, "": self.covariates}

    def draws_onsets(self, cohort: Cohort) -> bool:
        return bool(cohort.observation.misses or cohort.scans) and not self.fits_intervals(cohort)

    @property
    def selects_terms(self) -> bool:
        return self.selection != "none"

    @property
    def variant_words(self) -> list[str]:
        before = ["recalibrated"] if self.recalibrate else []
        after = ["terms selected"] if self.selects_terms else []
        return [*before, *super().variant_words, *after]


class CoxSpec(RegressionSpec):
    title = "Cox model"
    purpose = "Risk by a date, from values at entry or the latest ones."
    abilities = ("origin", "strata", "last", "cause_covariates")

    family: Literal["cox"] = "cox"

    def fits_intervals(self, cohort: Cohort) -> bool:
        needs_dates = self.imputes or self.per_study or self.recalibrate
        return cohort.observation.interval_censored and not needs_dates


class FineGraySpec(RegressionSpec):
    title = "Fine-Gray model"
    purpose = "Risk by a date where events compete."
    abilities = ("origin", "strata", "cause_covariates")
    check_notes = ("The test leaves out the error in the censoring weights.",)

    family: Literal["fine-gray"] = "fine-gray"

    @property
    def tests_by_likelihood(self) -> bool:
        """Its likelihood is weighted."""
        return False

    @classmethod
    def rivals_at_entry(cls, competing: bool) -> bool:
        """With one event, it is the Cox model."""
        return competing


class ForestSpec(BaselineSpec):
    title = "Survival forest"
    purpose = "Risk by a date, allowing any shape of effect."
    checks = "importance"

    family: Literal["forest"] = "forest"
    trees: int = Field(default=500, ge=1, le=5000, title="Trees", description="More trees give steadier risks.")
    min_leaf: int = Field(
        default=15, ge=1, title="Smallest leaf", description="The fewest people whose outcomes make up one curve."
    )


class NeuralSpec(BaselineSpec):
    title = "Neural network"
    purpose = "Risk by a date, allowing smooth effects of any shape."

    family: Literal["neural"] = "neural"
    units: int = Field(default=8, ge=1, le=64, title="Hidden units", description="The width of the one hidden layer.")
    weight_decay: float = Field(
        default=4.0,
        gt=0,
        le=1e4,
        title="Weight decay",
        description="The penalty on large weights. More gives a smoother model.",
    )


class LdaSpec(ClassSpec):
    title = "Discriminant analysis"
    purpose = "The chance of each outcome, from values at entry."
    checks = "selection"

    family: Literal["lda"] = "lda"
    inference: Literal["likelihood"] = "likelihood"
    selection: Literal["none", "stepwise", "bootstrap"] = Field(
        default="none",
        title="Selection of terms",
        description="Stepwise discriminant selection, once or (bootstrap) on many samples, keeping the terms that "
        "are often chosen. Repeated inside every fold.",
    )
    samples: int = Field(
        default=1000, ge=10, le=10_000, title="Samples", description="How often bootstrap selection is repeated."
    )
    sample_share: float = Field(
        default=0.75, ge=0.1, lt=1, title="Size of a sample", description="As a share of the people fitted on."
    )
    keep_share: float = Field(
        default=0.5, gt=0, le=1, title="Keep a term chosen in", description="This share of the samples, or more."
    )

    def idle_settings(self) -> dict[str, str]:
        keys = () if self.selection == "bootstrap" else ("samples", "sample_share", "keep_share")
        return super().idle_settings() | dict.fromkeys(keys, 'it is for selection = "bootstrap"')

    @property
    def selects_terms(self) -> bool:
        return self.selection != "none"

    @property
    def variant_words(self) -> list[str]:
        return ["terms selected"] if self.selects_terms else []
