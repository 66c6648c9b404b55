"""The model families by name, and reading the specification or the fit of any of them."""

from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import PlainValidator, SerializeAsAny, ValidationInfo

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError, listing
from cohortwatch.formula import formulas
from cohortwatch.formula.expressions import carried_column
from cohortwatch.models.abilities import check_abilities
from cohortwatch.models.baseline.spec import CoxSpec, FineGraySpec, ForestSpec, LdaSpec, NeuralSpec
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.models.classifier.spec import ClassifierSpec
from cohortwatch.models.contract import Fit, Fitter
from cohortwatch.models.copies import refuse_copies
from cohortwatch.models.direction_check import broken_directions
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.landmark.spec import LandmarkSpec
from cohortwatch.models.misses import for_model, with_sensitivity
from cohortwatch.models.needs import Need, needs_of
from cohortwatch.models.scans import prompting_scans
from cohortwatch.models.spec import ModelSpec
from cohortwatch.models.stack.spec import StackSpec
from cohortwatch.models.transforms import choice_notes, with_chosen_transforms
from cohortwatch.numerics.arrays import Mask
from cohortwatch.parallel import Progress, quiet

MOST_LOST_QUIETLY = 0.05


@dataclass(frozen=True)
class Family:
    """`module` defines `FITTER`. It is imported when first needed, since some take seconds to load their kernels."""

    spec: type[ModelSpec]
    module: str

    @property
    def fitter(self) -> Fitter:
        return import_module(self.module).FITTER

    def load(self) -> None:
        self.fitter.load_kernels()


# In the order of the Models menu, whose first suitable family is the one proposed.
FAMILIES = {
    "stack": Family(StackSpec, "cohortwatch.models.stack.fitting"),
    "joint": Family(JointSpec, "cohortwatch.models.joint.fitting"),
    "landmark": Family(LandmarkSpec, "cohortwatch.models.landmark.fitting"),
    "classifier": Family(ClassifierSpec, "cohortwatch.models.classifier.fitting"),
    "binary": Family(BinarySpec, "cohortwatch.models.binary.fitting"),
    "cox": Family(CoxSpec, "cohortwatch.models.cox"),
    "fine-gray": Family(FineGraySpec, "cohortwatch.models.fine_gray"),
    "forest": Family(ForestSpec, "cohortwatch.models.forest"),
    "neural": Family(NeuralSpec, "cohortwatch.models.neural"),
    "lda": Family(LdaSpec, "cohortwatch.models.lda"),
}
# Of a `[model]` table that names none.
UNNAMED_FAMILY = "joint"


def suitable_families(cohort: Cohort) -> list[str]:
    """The families that the cohort's data allow, the one proposed first."""
    return [name for name, family in FAMILIES.items() if family.spec.suits(cohort)]


def proposed_model(cohort: Cohort, settings: dict[str, Any]) -> dict[str, Any]:
    """A `[model]` table with a family, and with that family's proposal for each marker that is given by name alone."""
    markers = settings.get("markers", [])
    name = settings.get("family") or (_first_able(cohort, settings) if markers or "published" in settings else "cox")
    if name not in FAMILIES:
        raise SpecError(f"There is no family '{name}'. Choose among {listing(FAMILIES, 20)}.")
    proposed = [FAMILIES[name].spec.propose_marker(cohort, one) if isinstance(one, str) else one for one in markers]
    if "imaging" not in settings and FAMILIES[name].spec.takes_imaging():
        # Without the scans that decide who is biopsied, the risks would be far too high.
        named = [one.get("name") if isinstance(one, dict) else getattr(one, "name", None) for one in proposed]
        settings = settings | {"imaging": [scans for scans in prompting_scans(cohort) if scans not in named]}
    return settings | {"family": name, "markers": proposed}


def _first_able(cohort: Cohort, settings: dict[str, Any]) -> str:
    """A family `for_names_alone` is passed over for specified markers, and for settings or terms that it lacks."""
    formula = str(settings.get("covariates", "1"))
    special = any(map(formulas.is_strata, formulas.terms(formula))) or any(
        map(carried_column, formulas.variables(formula))
    )
    plain = not special and settings.get("inference", "likelihood") == "likelihood"
    plain &= all(isinstance(marker, str) for marker in settings.get("markers", []))
    kinds = {name: FAMILIES[name].spec for name in suitable_families(cohort)}
    return next(
        name
        for name, kind in kinds.items()
        if not kind.for_names_alone or (plain and set(settings) <= set(kind.model_fields))
    )


def check_model(spec: ModelSpec, cohort: Cohort) -> None:
    """Refuse at once what no fit could bear."""
    check_abilities(spec, cohort, [family.spec for family in FAMILIES.values()])
    refuse_copies([marker.name for marker in spec.markers], cohort)


def fitter_of(family: str, imputed: bool) -> Fitter:
    """Imputation wraps the fits of any family, and so is imported when first needed, as a family is."""
    return import_module("cohortwatch.models.imputed").fitter_for(family) if imputed else FAMILIES[family].fitter


def fit_model(
    spec: ModelSpec, cohort: Cohort, seed: int = 1, progress: Progress = quiet, start: Fit | None = None
) -> Fit:
    """Fit a model, or raise FitError.

    `start`, a fit of the same specification to similar data, marks a refit for validation: the family may start its
    search there and skip what only bands and standard errors need, but learns everything again from `cohort`.
    """
    cohort = for_model(spec, cohort)
    if start is None:
        check_model(spec, cohort)
    with cohort.labels_in_errors():
        spec = spec.model_copy(update={"markers": with_chosen_transforms(spec.markers, cohort)})
        fit: Any = fitter_of(spec.family, spec.impute).fit(spec, cohort, seed, progress, start)
    if not fit.summary.assumed_sensitivity:
        fit = fit.model_copy(update={"summary": with_sensitivity(fit.summary, cohort)})
    if start is not None:
        return fit
    notes = (*broken_directions(fit, cohort), *choice_notes(fit, cohort), *fit.summary.notes)
    notes += tuple(_offer_to_impute(spec, cohort))
    told = {"needs": needs_for(spec, cohort), "clock": cohort.clock, "notes": notes}
    return fit.model_copy(update={"summary": fit.summary.model_copy(update=told)})


def case_shares(spec: ModelSpec, cohort: Cohort) -> pd.Series | None:
    """By id, how far a diagnosis is the event of interest: 1 or 0 if graded, else the chance of it; NaN without one.

    A model that imputes grades predicts the ungraded cases too, so they have to count when it is scored. For any other
    model, or a cohort with every grade known, there are no shares.
    """
    return FAMILIES[spec.family].fitter.case_shares(spec, cohort) if spec.imputed_event else None


def _offer_to_impute(spec: ModelSpec, cohort: Cohort) -> list[str]:
    lost = sum(cohort.excluded.get(f"{name} missing", 0) for name in spec.columns - {cohort.question.origin})
    if lost <= MOST_LOST_QUIETLY * (len(cohort) + lost):
        return []
    return ["Leaving out so many for a missing covariate may bias the model. `impute = true` keeps them."]


def needs_for(spec: ModelSpec, cohort: Cohort) -> dict[str, Need]:
    return needs_of(cohort, spec.columns | {cohort.question.origin}, [*spec.marker_names, *spec.carried, *spec.imaging])


def inputs_of(fit: Fit) -> set[str]:
    """The values at entry that a prediction needs: the formulas', and the origin of the hazard's clock."""
    return (fit.spec.columns | {fit.summary.clock.origin}) - {""}


def complete_cases(spec: ModelSpec, cohort: Cohort) -> Cohort:
    """Leave out, and count, those who lack a covariate that the model does not impute."""
    if "site" in spec.columns:
        cohort = cohort.with_site()
    for name in () if spec.impute else sorted(spec.columns & set(cohort.covariates)):
        cohort = cohort.without(cohort.covariates[name].isna(), f"{name} missing")
    for name in sorted(set(spec.carried) & set(cohort.markers)):
        cohort = cohort.without(_recorded_too_late(spec, cohort.history(), name), f"{name} missing")
    return cohort


def _recorded_too_late(spec: ModelSpec, history: History, name: str) -> Mask:
    """Who has no value of a carried column; with markers, none by the first visit, which stands for the time before."""
    recorded = history.first_seen([name])
    return np.isinf(recorded) | (recorded > history.first_seen(marker.name for marker in spec.markers))


def _any_spec(given: Any) -> ModelSpec:
    if isinstance(given, ModelSpec):
        return given
    if not isinstance(given, dict):
        raise ValueError("a model is a table of settings")
    name = given.get("family", UNNAMED_FAMILY)
    if not (isinstance(name, str) and name in FAMILIES):
        raise ValueError(f"there is no family '{name}'; choose among {listing(FAMILIES, 20)}")
    return FAMILIES[name].spec.model_validate(given)


def _any_fit(given: Any, info: ValidationInfo) -> Any:
    if not isinstance(given, dict):
        return given
    return fitter_of(given["spec"]["family"], "imputer" in given).kind.model_validate(given, context=info.context)


# Fields that hold a specification, or a fit, of any family. By the second, a fit can hold fits.
AnySpec = SerializeAsAny[Annotated[ModelSpec, PlainValidator(_any_spec)]]
AnyFit = Annotated[Any, PlainValidator(_any_fit)]
