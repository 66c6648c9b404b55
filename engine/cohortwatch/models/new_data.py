"""Refusing data that are unlike those which a model was fitted to: other names, kinds or units."""

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.records import Metadata
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.models.contract import Fit
from cohortwatch.models.needs import Need, check_need, check_unit, values_of_need
from cohortwatch.models.registry import needs_for
from cohortwatch.models.spec import ModelSpec


def check_new_data(fit: Fit, cohort: Cohort, fitted: Cohort | None = None, few: bool = False) -> None:
    """`fitted`, the people whom it was fitted to, stand in for what a fit of format 1 does not record.

    A `few` new patients may lack one of several markers, as long as they have none that could be it misnamed.
    """
    unit = fit.summary.time_unit
    if cohort.about.time_unit != unit:
        raise SpecError(f"The model counts time in {unit}. Load the cohort with that `time_unit`.")
    check_against(fit.summary.needs or needs_for(fit.spec, cohort if fitted is None else fitted), fit.spec, cohort, few)


def check_names_and_units(fit: Fit, about: Metadata, fitted: Cohort) -> None:
    """For later data of the same cohort, where one patient's odd value costs only that patient their risk."""
    for name, need in (fit.summary.needs or needs_for(fit.spec, fitted)).items():
        if name not in about.variables and name in fitted.about.variables:
            raise DataError(
                f"The model needs '{name}', which these data lack. Load it under that name, or fit another model."
            )
        check_unit(name, need, about.variable(name))


def check_against(needs: dict[str, Need], spec: ModelSpec, cohort: Cohort, few: bool = False) -> None:
    absent = [name for name in (*spec.marker_names, *spec.imaging) if name not in cohort.markers]
    others = set(cohort.markers) - set(needs)
    if absent and (others or not few):
        raise DataError(
            f"The model reads the marker {listing(absent)}, and this cohort has {listing(cohort.markers, 20) or 'none'}"
            ". If it goes by another name here, give it the model's with `rename`."
        )
    for name, need in needs.items():
        if not need.measured and name not in cohort.covariates:
            raise DataError(
                f"The model needs '{name}', and this cohort has {listing(cohort.covariates, 20) or 'no covariates'}. "
                "If it goes by another name here, give it the model's with `rename`."
            )
        check_need(name, need, cohort)


def outside_range(fit: Fit, cohort: Cohort) -> list[str]:
    """The variables that have a value well beyond those that the model saw."""

    def is_beyond(name: str, need: Need) -> bool:
        if need.range is None:
            return False
        low, high = need.range
        values = values_of_need(name, need.measured, cohort).astype(float)
        return not values.between(low - (high - low), high + (high - low)).all()

    return [name for name, need in fit.summary.needs.items() if is_beyond(name, need)]
