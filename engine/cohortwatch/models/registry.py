"""The model families by name, and fitting any of them."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.formula import formulas
from cohortwatch.models.contract import Fit
from cohortwatch.models.spec import ModelSpec
from cohortwatch.parallel import Progress, quiet

_HAZARD, _ODDS = "Hazard ratio", "Odds ratio"


@dataclass(frozen=True)
class Family:
    """Its module defines `fit(spec, cohort, seed, progress, start)` and `FIT`, the type that it returns."""

    module: str
    title: str
    uses_markers: bool
    purpose: str
    # What the exponential of a coefficient of the event is.
    ratio: str = ""

    def code(self) -> ModuleType:
        return import_module(f"cohortwatch.models.{self.module}")

    def load(self) -> None:
        """Get ready to fit. A module whose kernels are slow to compile defines `load_kernels`."""
        getattr(self.code(), "load_kernels", lambda: None)()


FAMILIES = {
    "joint": Family("joint", "Joint model", True, "Risk by a date, updated at each visit; plans biopsies.", _HAZARD),
    "classifier": Family("classifier", "Screening classifier", True, "Which diagnosis the markers so far point to."),
    "binary": Family("binary", "Yes/no model", True, "The chance of one outcome, updated at each visit.", _ODDS),
    "cox": Family("cox", "Cox model", False, "Risk by a date, from values at entry.", _HAZARD),
    "fine-gray": Family("fine_gray", "Fine-Gray model", False, "Risk by a date where events compete.", _HAZARD),
    "forest": Family("forest", "Survival forest", False, "Risk by a date, allowing any shape of effect."),
    "neural": Family("neural", "Neural network", False, "Risk by a date, allowing smooth effects of any shape."),
    "lda": Family("lda", "Discriminant analysis", False, "The chance of each outcome, from values at entry."),
}


def fit_model(
    spec: ModelSpec, cohort: Cohort, seed: int = 1, progress: Progress = quiet, start: Fit | None = None
) -> Fit:
    """Fit a model, or raise FitError.

    `start`, a fit of the same specification to similar data, marks a refit for validation: the family may start its
    search there and skip what only bands and standard errors need, but learns everything again from `cohort`.
    """
    return FAMILIES[spec.family].code().fit(spec, cohort, seed, progress, start)


def covariates_of(spec: ModelSpec) -> set[str]:
    """The columns that a model's formulas read."""
    texts = [spec.covariates, *(text for marker in spec.markers for text in (marker.fixed, marker.random))]
    return set().union(*map(formulas.variables, texts))


def complete_cases(spec: ModelSpec, cohort: Cohort) -> Cohort:
    """Leave out, and count, those who lack a covariate of the model."""
    for name in sorted(covariates_of(spec) & set(cohort.covariates)):
        cohort = cohort.without(cohort.covariates[name].isna(), f"{name} missing")
    return cohort
