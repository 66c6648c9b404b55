"""The checks of a fitted model."""

from importlib import import_module

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.contract import Fit, Imputes, members_of
from cohortwatch.present.section import Section

# By a specification's `checks`, the module that has `sections(fit, cohort)`. Each imports a family's slow kernels.
CHECKS = {
    "simulation": "cohortwatch.present.diagnostics.joint",
    "courses by class": "cohortwatch.present.diagnostics.classifier",
    "courses by outcome": "cohortwatch.present.diagnostics.binary",
    "proportional hazards": "cohortwatch.present.diagnostics.cox",
    "importance": "cohortwatch.present.diagnostics.forest",
    "selection": "cohortwatch.present.diagnostics.lda",
}


def diagnostic_sections(fit: Fit, cohort: Cohort) -> list[Section]:
    """Of a model that combines others, they are its members'."""
    if isinstance(fit, Imputes):
        fit, cohort = fit.one_imputation(cohort)
    checked = [(member, member.spec.checks) for member in members_of(fit) if member.spec.checks]
    return [section for member, kind in checked for section in import_module(CHECKS[kind]).sections(member, cohort)]
