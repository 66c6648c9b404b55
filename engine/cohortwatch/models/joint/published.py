"""The published PRIAS model, in a cohort's own time unit and names."""

import json
from typing import Any

import numpy as np
import pandas as pd

from cohortwatch.base import TimeUnit, per_year
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.variables import Variable
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.formula.design import Design, learn_design
from cohortwatch.formula.formulas import quoted
from cohortwatch.models.contract import Estimate, Summary
from cohortwatch.models.joint.estimates import is_spread, labels, reported
from cohortwatch.models.joint.learning import competing_causes
from cohortwatch.models.joint.recalibration import check_markers, recalibrate, with_baselines
from cohortwatch.models.joint.result import JointFit
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.joint.structure import Cause, Parameters, Structure
from cohortwatch.models.markers import MarkerDesign
from cohortwatch.models.misses import for_model
from cohortwatch.models.needs import Need, check_need
from cohortwatch.models.spec import Marker
from cohortwatch.parallel import Progress
from cohortwatch.presets.prias import BORROWED, CREDIT, PARAMETERS

# No marker of a cohort has this name, so a DRE that is not recorded stays unobserved.
UNRECORDED = "DRE, not recorded"
# About as in the men whom it was fitted to.
_PSA = Need(variable=Variable(unit="ng/mL", kind="number"), measured=True, range=(0.5, 50), median=5.6)
_ADULT_YEARS = (18, 110)
_PANEL_YEARS = (0, 0.5, 1.2, 2, 3, 4, 5.2, 7, 9.5, 12.5)


def prias(spec: JointSpec | None = None, time_unit: TimeUnit = "years", event: str = "progression") -> JointFit:
    """The model as published, with perfect biopsies. Without `spec`, it reads `psa`, `dre` and `age`."""
    spec = spec or JointSpec.model_validate({"published": "prias"})
    given, year = json.loads(PARAMETERS.read_text(encoding="utf-8")), per_year(time_unit)
    structure = _structure(given, spec, year, event)
    parameters = _parameters(given, "coefficients", year)
    errors = reported(structure, _parameters(given, "sd", year))
    estimates = [
        Estimate(part=part, term=term, estimate=value) if is_spread(term) else Estimate.wald(part, term, value, error)
        for (part, term), value, error in zip(labels(structure), reported(structure, parameters), errors, strict=True)
    ]
    summary = Summary(
        outcomes=(event,),
        time_unit=time_unit,
        subjects=0,
        events=0,
        estimates=tuple(estimates),
        borrowed=True,
        notes=(CREDIT, *BORROWED),
    )
    return JointFit(spec=spec, summary=summary, structure=structure, parameters=parameters)


def adopt(spec: JointSpec, cohort: Cohort, seed: int, progress: Progress) -> JointFit:
    """The published model for this cohort. It has no competing exits of its own, so their rates are the cohort's."""
    cohort = for_model(spec, cohort)
    if cohort.question.origin:
        raise SpecError("The published model runs on the time since entry. Remove `origin`.")
    model = prias(spec, cohort.about.time_unit, cohort.event)
    check_markers(model, cohort)
    _check_age(spec, cohort)
    check_need(spec.markers[0].name, _PSA, cohort)
    if spec.recalibrate:
        return recalibrate(model, cohort, seed, progress)
    cohort.require_times("A joint model")
    first = model.structure.causes[0].model_copy(update={"by_biopsy": cohort.observation.interval_censored})
    adopted = with_baselines(
        model, cohort, [first, *competing_causes(cohort, model.structure.designs)], True, seed, progress
    )
    return adopted.model_copy(update={"draws": ()})


def _check_age(spec: JointSpec, cohort: Cohort) -> None:
    if spec.age not in cohort.covariates or cohort.covariates[spec.age].dtype.kind != "f":
        raise SpecError(
            f"The published model needs age at entry, and '{spec.age}' is no column of numbers. Set `age` to one of "
            f"{listing(cohort.covariates.select_dtypes('number'), 20) or 'the columns'}."
        )
    if not (adult := cohort.covariates[spec.age].between(*_ADULT_YEARS)).all():
        raise DataError(
            f"The published model needs age at entry in years, but '{spec.age}' is not between {_ADULT_YEARS[0]} and "
            f"{_ADULT_YEARS[1]} for {(~adult).sum()} people. Correct it, or set `age` to another column."
        )


def _structure(given: dict[str, Any], spec: JointSpec, year: float, event: str) -> Structure:
    column = quoted(spec.age)
    age = f"I({column} - {given['age_centre']}) + I(({column} - {given['age_centre']}) ** 2)"
    knots, bounds = ([time * year for time in given["psa"][key]] for key in ("knots", "bounds"))
    trend = f"ns(time, knots={knots}, bounds={bounds})"
    # These formulas state their knots and centres, so any values serve to learn them from.
    anyone = pd.DataFrame({spec.age: [60.0, 70.0], "time": [0.0, year]})

    def design(formula: str) -> Design:
        return learn_design(formula, anyone, len(anyone))

    def modelled(marker: Marker, course: str) -> MarkerDesign:
        marker = marker.model_copy(update={"fixed": f"{age} + {course}", "random": course})
        return MarkerDesign(marker=marker, fixed=design(marker.fixed), random=design(course))

    psa, dre, *_ = *spec.markers, Marker(name=UNRECORDED, distribution="binary")
    breaks, panels = (tuple(time * year for time in years) for years in (given["log_baseline"]["knots"], _PANEL_YEARS))
    return Structure(
        markers=(modelled(psa.model_copy(update={"df": given["psa"]["df"]}), trend), modelled(dre, "time")),
        covariates=design(age).without_intercept(),
        causes=(Cause(name=event, by_biopsy=True, breaks=breaks, panels=panels),),
    )


def _parameters(given: dict[str, Any], key: str, year: float) -> Parameters:
    """Rates are published by the year: the DRE's trend, the baseline hazard and the slope of PSA."""
    by_unit = np.array([1, 1, 1, 1, 1, 1 / year])
    baseline = np.array(given["log_baseline"]["coefficients"]) - np.log(year)
    return Parameters(
        fixed=np.r_[given["psa"][key], given["dre"][key] * by_unit[-4:]],
        scales=np.array([given["psa"]["scale"], 1.0]),
        covariance=given["effects"]["covariance"] * np.outer(by_unit, by_unit),
        hazards=(np.r_[baseline, given["hazard"][key] * np.array([1, 1, 1, year, 1])],),
    )
