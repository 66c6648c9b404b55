"""What the specifications of all model families share."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, field_validator

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.cohort.observation import Sensitivity
from cohortwatch.cohort.question import Question
from cohortwatch.errors import listing
from cohortwatch.formula.expressions import carried_column
from cohortwatch.formula.formulas import is_strata, terms, variables
from cohortwatch.models.target import Target
from cohortwatch.numerics.arrays import Mask
from cohortwatch.presets import markers as presets

MOST_MARKERS = 12
MOST_SUMMARISED_MARKERS = 200
USUAL_MARKERS = ("psa", "dre")

Transform = Literal["none", "log", "log1p", "log2p1", "log10", "sqrt"]
Association = Literal["value", "slope", "area"]
Choice = Literal["transform", "trend", "distribution"]
# The fields of a Marker that each choice sets.
CHOICE_SETTINGS: dict[Choice, tuple[str, ...]] = {
    "transform": ("transform", "floor"),
    "trend": ("fixed", "random"),
    "distribution": ("distribution", "df"),
}
# Delayed entry, `strata(x)`, `last(x)`, and a formula for each cause.
Ability = Literal["origin", "strata", "last", "cause_covariates"]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Marker(Frozen):
    name: str
    transform: Transform = "none"
    distribution: Literal["normal", "logistic", "t", "binary", "ordinal", "count"] = Field(
        default="normal",
        description="With logistic errors, one stray value moves the risk only so far. With t errors it is discounted.",
    )
    df: float = Field(default=3, gt=2, le=100, title="Degrees of freedom of t")
    fixed: str = Field(
        default="time", title="Fixed terms", description="The average course, such as age + ns(time, 3)."
    )
    random: str = Field(default="time", title="Random terms", description="How one person's course may differ.")
    association: tuple[Association, ...] = Field(default=("value",), description="What the hazard depends on.")
    association_by: str = Field(
        default="",
        title="Association by group",
        description="A value at entry, such as sex, with which the strength of each association differs.",
    )
    direction: Literal["rising", "falling"] | None = Field(
        default=None, title="Harmful when", description="The risk is then never allowed to move the other way."
    )
    floor: float | None = Field(
        default=None, allow_inf_nan=False, title="Lowest value", description="Lower values count as this one."
    )
    choose: tuple[Choice, ...] = Field(
        default=(),
        title="Chosen from the data",
        description="These are chosen afresh in each fit and fold, in place of the settings beside them.",
    )

    @property
    def sign(self) -> int:
        """1 if a rise is declared harmful, -1 if a fall is, and otherwise 0."""
        return {"rising": 1, "falling": -1, None: 0}[self.direction]

    @property
    def label(self) -> str:
        """For a table. A scale that the data chose is shown, since the user did not write it."""
        return self.scale if self.choose else self.name

    @property
    def scale(self) -> str:
        """The values as the model takes them, such as log(psa)."""
        return self.name if self.transform == "none" else f"{self.transform}({self.name})"


CauseCovariates = Annotated[
    dict[str, str],
    Field(
        title="Formulas for single causes",
        description='In place of the covariate formula, for the events named, such as: death = "age + sex".',
    ),
]


def _distinct(markers: tuple[Marker, ...]) -> tuple[Marker, ...]:
    names = [marker.name for marker in markers]
    if not names:
        raise ValueError('this family needs a marker; for values at entry alone, set family = "cox"')
    if len(set(names)) < len(names):
        raise ValueError(f"a marker is listed twice among {listing(names)}")
    return markers


Markers = Annotated[tuple[Marker, ...], Field(max_length=MOST_MARKERS), AfterValidator(_distinct)]
ManyMarkers = Annotated[tuple[Marker, ...], Field(max_length=MOST_SUMMARISED_MARKERS), AfterValidator(_distinct)]


class ModelSpec(Frozen):
    """A model's settings. Its class describes the family, so that no other code has to know one by name."""

    title: ClassVar[str]
    purpose: ClassVar[str]
    # What the exponential of a coefficient of the event is.
    ratio: ClassVar[str] = ""
    # Which checks its fit can be put to: a key of the table in present/diagnostics.
    checks: ClassVar[str | None] = None
    # The fields of a Marker that it reads, besides the name. None for a family of the values at entry.
    marker_settings: ClassVar[tuple[str, ...]] = ()
    # What it can choose from the data for a marker.
    choices: ClassVar[tuple[Choice, ...]] = ("transform",)
    # It is proposed only where no marker is specified beyond its name.
    for_names_alone: ClassVar[bool] = False
    # Covariates that are proposed where the cohort has them, in lower case.
    usual_covariates: ClassVar[tuple[str, ...]] = ("age",)
    # Its fit GivesCurves.
    plans_biopsies: ClassVar[bool] = False
    # New cohorts can be simulated from its fit, or from a member of it.
    simulates: ClassVar[bool] = False
    # Its events are all kinds of one disease. It is judged at every visit, and leave-one-out is quick.
    screens: ClassVar[bool] = False
    # It has the settings `per_study` and `recalibrate`, to combine several studies.
    combines_studies: ClassVar[bool] = False
    # What its hazard can have. Anything else is refused.
    abilities: ClassVar[tuple[Ability, ...]] = ()

    # The columns that it gives its markers' formulas, whatever the cohort has of those names.
    supplied: ClassVar[tuple[str, ...]] = ("time",)

    family: str
    covariates: str = Field(default="1", title="Covariate formula", description="Such as age + log(volume) + age:sex.")
    markers: tuple[Marker, ...] = Field(default=(), max_length=0)
    imaging: tuple[str, ...] = ()
    inference: Literal["likelihood", "bayes"] = "likelihood"
    impute: bool = Field(
        default=False,
        title="Impute missing covariates",
        description="Otherwise whoever lacks one is left out and gets no risk. Repeated inside every fold.",
    )
    imputations: int = Field(
        default=10,
        ge=2,
        le=100,
        title="Imputations",
        description="How many times whatever is imputed is drawn. The fits are pooled by Rubin's rules.",
    )

    @classmethod
    def takes_imaging(cls) -> bool:
        return "imaging_accuracy" in cls.model_fields

    @field_validator("imaging")
    @classmethod
    def _can_be_read(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if names and not cls.takes_imaging():
            raise ValueError("this kind of model cannot update a risk by scans; remove it, or choose the joint model")
        return names

    @classmethod
    def suits(cls, cohort: Cohort) -> bool:
        """A risk by a date needs follow-up times, and people who were not sampled by their outcome."""
        return cls._has_inputs(cohort) and cohort.timed and cohort.question.sampling == "cohort"

    @classmethod
    def _has_inputs(cls, cohort: Cohort) -> bool:
        on_its_clock = "origin" in cls.abilities or not cohort.question.origin
        return on_its_clock and bool(cohort.markers or not cls.marker_settings)

    @classmethod
    def rivals_at_entry(cls, competing: bool) -> bool:
        """Whether it is among the families that are compared on one model's values at entry."""
        return False

    @classmethod
    def usable_markers(cls, cohort: Cohort) -> list[str]:
        return [name for name in cohort.markers if not cohort.about.variable(name).is_yes_no]

    @classmethod
    def usual_markers(cls, cohort: Cohort) -> list[str]:
        """Those that the Models page starts from."""
        usable = cls.usable_markers(cohort)
        return usable if len(usable) == 1 else [name for one in USUAL_MARKERS for name in usable if name.lower() == one]

    @classmethod
    def propose_marker(cls, cohort: Cohort, name: str) -> Marker:
        """Any preset of that name, as far as the family reads it. The rest is left to be chosen from the data."""
        variable = cohort.about.variable(name)
        settings: dict[str, Any] = {"choose": cls.choices} | presets.MARKERS.get(name.lower(), {})
        if variable.is_yes_no:
            settings = {"direction": settings.get("direction"), "distribution": "binary", "random": "1", "choose": ()}
        elif variable.kind in ("ordered", "count") and "distribution" in cls.choices:
            settings = {"distribution": "count" if variable.kind == "count" else "ordinal", "random": "1", "choose": ()}
        settings["choose"] = [one for one in settings["choose"] if one in cls.choices]
        return Marker(name=name, **{key: value for key, value in settings.items() if key in cls.marker_settings})

    @property
    def published_names(self) -> dict[str, str]:
        """For a published model, the cohort's name for each marker that it reads, by the publication's."""
        return {}

    @property
    def variant_words(self) -> list[str]:
        """What sets this model apart from others of its family, for its title."""
        return ["Bayes"] if self.inference == "bayes" else []

    def alternatives(self) -> dict[str, list[Self]]:
        """Other ways to fit this model that are worth a button, by its label."""
        return {}

    @property
    def usual_sensitivity(self) -> Sensitivity | None:
        """Of the biopsies of the disease that the model is of, for a question that gives none."""
        return None

    @property
    def linked(self) -> bool:
        """Whether the markers' `association` says how they enter the risk."""
        return "association" in self.marker_settings

    @property
    def selects_terms(self) -> bool:
        return False

    @property
    def imputed_event(self) -> str | None:
        """The event that stands for a missing grade. A model that imputes it counts more people as cases."""
        return None

    def diagnoses(self, causes: tuple[str, ...]) -> tuple[str, ...]:
        """Those of a question's events that are grades of one disease."""
        return causes[:1]

    @property
    def at_entry_by_date(self) -> bool:
        """Whether it gives a risk by any date from the values at entry alone."""
        return not (self.updates or self.by_class)

    @property
    def marker_names(self) -> list[str]:
        """The columns of visits that update the risk: its markers or, without any, those that it carries."""
        return [marker.name for marker in self.markers] or self.carried

    @property
    def hazard_formulas(self) -> dict[str, str]:
        """By cause. The one under "" is for every cause that has none of its own."""
        return {"": self.covariates}

    @property
    def formulas(self) -> list[str]:
        of_markers = [text for marker in self.markers for text in (marker.fixed, marker.random, marker.association_by)]
        return [*self.hazard_formulas.values(), *of_markers]

    @property
    def columns(self) -> set[str]:
        """The values at entry that its formulas read."""
        of_hazard = set().union(*map(variables, self.hazard_formulas.values()))
        names = of_hazard | (set().union(*map(variables, self.formulas)) - set(self.supplied))
        return {name for name in names if not carried_column(name)}

    def idle_settings(self) -> dict[str, str]:
        """The settings that would do nothing, given the others, each with the reason."""
        return {} if self.impute else {"imputations": "nothing is imputed without impute = true"}

    def draws_onsets(self, cohort: Cohort) -> bool:
        """Whether the date of an event that biopsies may miss is drawn `imputations` times, given the covariates."""
        return False

    @property
    def rests_on_priors(self) -> bool:
        """Whether its estimates mean something however few the events are, and however well they are separated."""
        return False

    @property
    def keeps_every_term(self) -> bool:
        """Whether a term that the data cannot estimate has to be refused, and is not simply left out."""
        return not self.selects_terms

    @property
    def likelihood_of(self) -> tuple[object, ...]:
        """Equal for two models whose likelihoods on one cohort are of the same thing, so that AIC compares them."""
        values = sorted((marker.scale, marker.floor, marker.distribution == "binary") for marker in self.markers)
        return self.family, values, self.imaging, self.target(Question()).horizon, self._strata

    @property
    def tests_by_likelihood(self) -> bool:
        """Whether twice the gain in its log-likelihood is chi-squared."""
        return not self.selects_terms

    @property
    def _strata(self) -> list[str]:
        return sorted(label for text in self.formulas for term in terms(text) if is_strata(term) for label in term)

    @property
    def carried(self) -> list[str]:
        """The columns of visits that its formulas take as `last(x)`."""
        names = set().union(*map(variables, self.formulas))
        return sorted(column for name in names if (column := carried_column(name)))

    def has_values(self, history: History) -> Mask:
        """Which rows have what it needs from visits: a value of one of its markers, and of each column it carries."""
        markers = [name for name in self.marker_names if name not in self.carried]
        known = history.has_values(markers) if markers else np.ones(len(history), dtype=bool)
        for name in self.carried:
            known &= np.isfinite(history.first_seen([name]))
        return known

    @property
    def updates(self) -> bool:
        """Whether the prediction changes as marker values come in."""
        return bool(self.marker_names)

    @property
    def by_class(self) -> bool:
        """As the `target` has it, under any question."""
        return self.target(Question()).by_class

    def target(self, question: Question) -> Target:
        return Target(score=question.sampling == "case-control")


class ClassSpec(ModelSpec):
    """A family that predicts a class: "event by `horizon`", or without one "diagnosed during follow-up"."""

    horizon: Duration | None = Field(default=None, description="Predict the event by this time since entry.")

    @classmethod
    def suits(cls, cohort: Cohort) -> bool:
        return cls._has_inputs(cohort)

    def target(self, question: Question) -> Target:
        return Target(by_class=True, horizon=self.horizon, score=question.sampling == "case-control")
