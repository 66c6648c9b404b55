"""Refusing a time scale or a term that a family cannot honour, before anything is fitted."""

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.records import AT_ENTRY
from cohortwatch.cohort.time_scale import check_times, refuse_ages_as_times
from cohortwatch.errors import SpecError, listing
from cohortwatch.formula import formulas
from cohortwatch.models.spec import Ability, ModelSpec

_WORDS: dict[Ability, str] = {
    "origin": "delayed entry (`origin`)",
    "strata": "strata(x)",
    "last": "a covariate that changes, last(x)",
    "cause_covariates": "a formula for each cause",
}


def check_abilities(spec: ModelSpec, cohort: Cohort, families: list[type[ModelSpec]]) -> None:
    by_cause = set(spec.hazard_formulas) - {""}
    stratified = [text for text in spec.formulas if any(map(formulas.is_strata, formulas.terms(text)))]
    asked: dict[Ability, object] = {
        "origin": cohort.question.origin,
        "strata": stratified,
        "last": spec.carried,
        "cause_covariates": by_cause,
    }
    for ability, wanted in asked.items():
        if wanted and ability not in spec.abilities:
            able = listing([family.title for family in families if ability in family.abilities])
            raise SpecError(f"The {spec.title} cannot allow for {_WORDS[ability]}. Remove it, or choose among {able}.")
    if misplaced := [text for text in stratified if text not in spec.hazard_formulas.values()]:
        raise SpecError(f"strata(x) is for a hazard, so it cannot be in '{misplaced[0]}'. Use the plain column there.")
    if unknown := sorted(by_cause - set(cohort.causes)):
        raise SpecError(
            f"`cause_covariates` names {listing(unknown)}, which is no event. Choose among {listing(cohort.causes)}."
        )
    if "association_by" not in spec.marker_settings and any(marker.association_by for marker in spec.markers):
        raise SpecError(f"The {spec.title} has no `association_by`. Remove it, or choose the joint model.")
    for name in spec.carried:
        if name not in cohort.markers and name + AT_ENTRY not in cohort.covariates:
            raise SpecError(
                f"last({name}) needs a column of visits that holds numbers, and the cohort's are "
                f"{listing(cohort.markers, 20) or 'none'}. A value at entry is written without last."
            )
        if name in [marker.name for marker in spec.markers]:
            raise SpecError(f"'{name}' is both a marker of the model and in last({name}). Keep one of the two.")
    check_times_for(spec, cohort)


def check_times_for(spec: ModelSpec, cohort: Cohort) -> None:
    if not spec.by_class:
        check_times(cohort)
    elif spec.target(cohort.question).horizon:
        refuse_ages_as_times(cohort)
