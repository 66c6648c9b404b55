"""What a model and a protocol say of one patient."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import CohortwatchError, SpecError
from cohortwatch.models.contract import Fit, GivesCurves
from cohortwatch.models.reach import reach
from cohortwatch.models.registry import covariates_of
from cohortwatch.models.spec import ClassSpec
from cohortwatch.present.patient.person import TYPED, Patient
from cohortwatch.schedules.cohort import compared_with, next_biopsies, time_ahead
from cohortwatch.schedules.policies import DecisionState, Planning
from cohortwatch.schedules.protocols import TINY, SurveillanceProtocol, markers_due
from cohortwatch.store.cached import fitted_cohort
from cohortwatch.store.database import Store
from cohortwatch.store.planning import planning_of
from cohortwatch.validation.result import Run

CURVE_POINTS = 13
WINDOWS_SHOWN = 5
BORROWED = "This published model was fitted elsewhere, and its risks may be too high or too low for this cohort."


@dataclass(frozen=True, eq=False)
class Assessment:
    """fit: None without a model, or where it cannot be applied. planning: None where no schedule can be made.

    window: the time ahead of the headline risk. reach: the time since entry up to which the model has seen events.
    risks: the risk table: of a class family as it stands, of any other from today on; empty where there is none.
    warnings: why something is missing or doubtful.
    """

    patient: Patient
    protocol: SurveillanceProtocol | None = None
    fit: Fit | None = None
    planning: Planning | None = None
    window: float = np.nan
    reach: float = 0.0
    risks: pd.DataFrame = field(default_factory=pd.DataFrame)
    warnings: tuple[str, ...] = ()

    @property
    def by_class(self) -> bool:
        return self.fit is not None and isinstance(self.fit.spec, ClassSpec)

    @property
    def looks_ahead(self) -> bool:
        """Whether there is a risk over the time to come."""
        return self.fit is not None and not self.by_class and self.patient.followed and self.ahead > 0

    @property
    def ahead(self) -> float:
        return time_ahead(self.patient.now, self.window, self.reach).item()

    def risk(self, horizon: float | None = None) -> pd.Series:
        """The line of `risks` for the event of interest."""
        own = self.risks[self.risks["outcome"] == self.patient.cohort.event]
        return (own if horizon is None else own[own["horizon"] == horizon]).iloc[0]

    @property
    def scheduled(self) -> bool:
        return self.planning is not None and bool(self.planning.reaches(self.patient.history).item())

    @cached_property
    def situation(self) -> DecisionState:
        assert self.planning is not None
        return DecisionState.of(cast(GivesCurves, self.fit), self.patient.history, self.planning)

    @cached_property
    def next_biopsy(self) -> pd.Series:
        assert self.planning is not None
        return next_biopsies(cast(GivesCurves, self.fit), self.patient.history, self.planning).iloc[0]

    def marker_due(self, marker: str) -> float:
        """Infinite where the protocol does not say."""
        if self.protocol is None or marker not in self.protocol.visits:
            return np.inf
        return markers_due(self.protocol, self.patient.history).set_index("marker").loc[marker, "due"]

    def due(self, time: float) -> str:
        when = "now" if time <= self.patient.now + TINY else self.patient.when(time)
        return when[0].upper() + when[1:]


def assess(
    store: Store, patient: Patient, run: Run | None, protocol: SurveillanceProtocol | None, window: float
) -> Assessment:
    """With the run's default schedule settings. `protocol` is the cohort's, in its time unit."""
    if run is None:
        return Assessment(patient, protocol)
    about, fit, fitted = patient.about, run.fit, fitted_cohort(store, run)
    needed = sorted(covariates_of(fit.spec) & set(fitted.covariates))
    known = patient.history.covariates.reindex(columns=needed).iloc[0]
    if missing := [about.name(name) for name in needed if pd.isna(known[name])]:
        return Assessment(patient, protocol, warnings=(f"No risk is shown: the model needs {', '.join(missing)}.",))

    warnings = _doubts(patient, fit, fitted, needed)
    limit = reach(fit, fitted) if fitted.timed else 0.0
    found, planning = Assessment(patient, protocol, fit, window=window, reach=limit), None
    try:
        found = replace(found, risks=_risks(found, fit))
    except CohortwatchError as error:
        return Assessment(patient, protocol, warnings=(f"No risk is shown. {error}",))
    if patient.followed and patient.cohort.by_biopsy and isinstance(fit, GivesCurves):
        try:
            planning = planning_of(store, run.id, compared_with(protocol))
        except SpecError as error:
            warnings.append(str(error))
    if patient.followed and found.risks.empty:
        warnings.append("No risk is shown: the model has seen too few events this long after entry.")
    return replace(found, planning=planning, warnings=tuple(warnings))


def _risks(assessment: Assessment, fit: Fit) -> pd.DataFrame:
    patient = assessment.patient
    if not assessment.looks_ahead:
        return fit.predict(patient.history) if assessment.by_class else pd.DataFrame()
    furthest = min(assessment.reach - patient.now, WINDOWS_SHOWN * assessment.window)
    return fit.predict(patient.history, np.union1d(np.linspace(0, furthest, CURVE_POINTS), [assessment.ahead]).tolist())


def _doubts(patient: Patient, fit: Fit, fitted: Cohort, covariates: list[str]) -> list[str]:
    doubts = []
    markers = [marker.name for marker in fit.spec.markers]
    if markers and not patient.history.has_values(markers).item():
        doubts.append("None of the model's markers has been measured, so the risk rests on the values at entry alone.")
    if fit.summary.borrowed:
        doubts.append(f"{BORROWED} Its bands show the uncertainty about the patient only.")
    if patient.key == TYPED:
        values = fitted.measurements
        pairs = {name: (patient.history.covariates[name], fitted.covariates[name]) for name in covariates}
        pairs |= {name: (patient.values(name)["value"], values["value"][values["marker"] == name]) for name in markers}
        doubts += [
            f"{patient.about.name(name)} lies outside what the model was fitted to. Check the value and its unit."
            for name, (own, seen) in pairs.items()
            if seen.dtype == float and not own.between(seen.min(), seen.max()).all()
        ]
    return doubts
