"""What a model and a protocol say of one patient."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from cohortwatch.base import DAYS
from cohortwatch.clinic.cautions import old_data, unapproved
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.patient import TYPED, Patient
from cohortwatch.clinic.planning import planning_of
from cohortwatch.clinic.review import review_of
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.rules import Rules
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.records import Records
from cohortwatch.errors import CohortwatchError, SpecError
from cohortwatch.models.contract import Fit, GivesCurves
from cohortwatch.models.misses import refit_cautions
from cohortwatch.models.new_data import check_names_and_units
from cohortwatch.models.registry import inputs_of
from cohortwatch.schedules.applying import compared_with
from cohortwatch.schedules.cohort import next_biopsies
from cohortwatch.schedules.planning import Planning
from cohortwatch.schedules.plans import DecisionState
from cohortwatch.schedules.protocols import TINY, SurveillanceProtocol, biopsies_due, markers_due
from cohortwatch.store.cached import fitted_cohort
from cohortwatch.store.database import Store
from cohortwatch.validation.failed_checks import failures
from cohortwatch.validation.result import Run
from cohortwatch.words import capitalised, percent

CURVE_POINTS = 13
WINDOWS_SHOWN = 5
RARELY_SEEN = 0.005
BORROWED = "This published model was fitted elsewhere, and its risks may be too high or too low for this cohort."


@dataclass(frozen=True, eq=False)
class Assessment:
    """model: None without one, or where it cannot be applied. planning: None where no schedule can be made.

    risks: the risk table: of a class as it stands, of a risk by a date from today on; empty where there is none.
    warnings: why something is missing or doubtful. cautions: why this is not the view to act on.
    to_repeat: results that the model discounts. Unless the risk is high all the same, there is then no model.
    reasons: why the review lists the patient, as `worklist.ordered` gives them.
    """

    patient: Patient
    protocol: SurveillanceProtocol | None = None
    model: RiskModel | None = None
    planning: Planning | None = None
    rules: Rules = field(default_factory=Rules)
    risks: pd.DataFrame = field(default_factory=pd.DataFrame)
    warnings: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    reasons: pd.DataFrame = field(default_factory=pd.DataFrame)
    to_repeat: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def window(self) -> float:
        """The time ahead of the headline risk."""
        return self.rules.horizon

    @property
    def fit(self) -> Fit | None:
        return self.model.fit if self.model else None

    @property
    def by_class(self) -> bool:
        return self.model is not None and self.model.target.by_class

    @property
    def looks_ahead(self) -> bool:
        """Whether there is a risk over the time to come."""
        return not self.by_class and self.patient.followed and self.ahead > 0

    @property
    def ahead(self) -> float:
        return self.model.ahead(self.patient.now, self.window).item() if self.model else np.nan

    def risk(self, horizon: float | None = None) -> pd.Series:
        """The line of `risks` for the event of interest."""
        own = self.risks[self.risks["outcome"] == self.patient.cohort.event]
        return (own if horizon is None else own[own["horizon"] == horizon]).iloc[0]

    def visit_risks(self) -> pd.DataFrame:
        """The headline risk at each visit, from what was known by then. Empty for a model without markers."""
        patient, model = self.patient, self.model
        if model is None:
            return pd.DataFrame()
        visits = patient.cohort.history_at_visits(model.fit.spec.marker_names)
        if not (self.by_class or patient.followed):
            visits = visits.take(visits.rows["as_of"] < patient.now)
        return model.event_risks(visits, self.window, bands=True).dropna(subset="risk")

    @property
    def scheduled(self) -> bool:
        return self.planning is not None and bool(self.planning.has_room_for_biopsy(self.patient.history).item())

    @cached_property
    def decision_state(self) -> DecisionState:
        assert self.planning is not None
        return DecisionState.of(cast(GivesCurves, self.fit), self.patient.history, self.planning)

    @cached_property
    def next_biopsy(self) -> pd.Series:
        assert self.planning is not None
        return next_biopsies(cast(GivesCurves, self.fit), self.patient.history, self.planning).iloc[0]

    @cached_property
    def protocol_biopsy(self) -> pd.Series | None:
        """The line of `biopsies_due`; None if the protocol asks for none of this patient."""
        if not (self.protocol and self.protocol.has_biopsies and self.patient.followed):
            return None
        due = biopsies_due(self.protocol, self.patient.history).iloc[0]
        return due if np.isfinite(due["due"]) else None

    @property
    def biopsy_overdue(self) -> bool:
        """By the worklist's rule."""
        if self.protocol_biopsy is None:
            return False
        days_late = (self.patient.now - self.protocol_biopsy["due"]) * DAYS[self.patient.about.time_unit]
        return round(days_late) > self.rules.biopsy_grace_days

    def marker_due(self, marker: str) -> float:
        """Infinite where the protocol does not say."""
        if self.protocol is None or marker not in self.protocol.visits:
            return np.inf
        return markers_due(self.protocol, self.patient.history).set_index("marker").loc[marker, "due"]

    def due(self, time: float) -> str:
        return capitalised("now" if time <= self.patient.now + TINY else self.patient.when(time))


def assess(
    store: Store, patient: Patient, run: Run | None, protocol: SurveillanceProtocol | None, rules: Rules
) -> Assessment:
    """With the run's default schedule settings. `protocol` is the cohort's, in its time unit."""
    if run is None:
        return Assessment(patient, protocol, rules=rules)
    fit, fitted = run.fit, fitted_cohort(store, run)
    model = RiskModel.of(fit, fitted)
    needed = sorted(inputs_of(fit) & set(fitted.covariates))
    if lacking := _lacking(patient, model, needed):
        return Assessment(patient, protocol, rules=rules, warnings=(f"No risk is shown: the model needs {lacking}.",))

    known = patient.history.covariates.reindex(columns=needed).iloc[0].notna()
    warnings = failures(run.validation) + _doubts(patient, fit, fitted, known.index[known].tolist())
    if not known.all():
        blank = ", ".join(map(patient.about.name, known.index[~known]))
        warnings.append(f"Not recorded: {blank}. This risk rests on imputed values, and its band is wider for that.")
    if held := fit.spec.carried:
        warnings.append(f"This risk takes the last {' and '.join(map(patient.about.name, held))} to stay as it is.")
    found, planning = Assessment(patient, protocol, model, rules=rules), None
    try:
        check_names_and_units(fit, patient.about, fitted)
        with patient.cohort.labels_in_errors():
            found = replace(found, risks=_risks(found, model))
    except CohortwatchError as error:
        return Assessment(patient, protocol, rules=rules, warnings=(f"No risk is shown. {error}",))
    if patient.followed and len(to_repeat := model.to_repeat(patient.history)):
        if not (found.looks_ahead and found.risk(found.ahead)["risk"] >= rules.threshold):
            return Assessment(patient, protocol, rules=rules, to_repeat=to_repeat)
        found = replace(found, to_repeat=to_repeat)
    if patient.followed and patient.cohort.by_biopsy and isinstance(fit, GivesCurves):
        try:
            planning = planning_of(store, run.id, compared_with(protocol, fitted, fit))
        except SpecError as error:
            warnings.append(str(error))
    if found.looks_ahead and len(found.risks) and (line := found.risk(found.ahead))["risk"] == 0 < line["upper"]:
        warnings.append(
            "This risk is zero only because nobody among the model's people had the event over the same stretch. "
            f"It could be as high as {percent(line['upper'])}."
        )
    if patient.followed and found.risks.empty:
        warnings.append("No risk is shown: too few of the model's people were followed this long.")
    return replace(found, planning=planning, warnings=tuple(warnings))


def assess_on_record(inputs: ReviewInputs, patient: Patient, run: Run | None) -> Assessment:
    """Of someone in the cohort, as the worklist, the Patient page and the PDF all show them."""
    found = assess(inputs.store, patient, run, inputs.protocol, inputs.rules)
    reasons = review_of(inputs).reasons
    return replace(
        found,
        warnings=(*awaited_biopsies(inputs.records(), patient), *found.warnings),
        cautions=(*old_data(inputs, patient.key), *unapproved(inputs.run, run.id if run else None)),
        reasons=reasons[(reasons["id"] == patient.key) & (not patient.earlier)],
    )


def awaited_biopsies(records: Records, patient: Patient) -> list[str]:
    """A warning for each biopsy since the last negative one that has no result, and so does not count yet."""
    own = records.biopsies[records.biopsies["id"] == patient.key]
    awaited = (own["result"].str.strip() == "") & (own["time"] > patient.history.free_until.item())
    times = own["time"][awaited] if patient.followed and patient.cohort.by_biopsy and not patient.earlier else []
    return [f"The biopsy {patient.on(time)} has no result. Risks and dates here leave it out." for time in times]


def _lacking(patient: Patient, model: RiskModel, covariates: list[str]) -> str:
    """What the model needs and the patient has not, in words."""
    known = patient.history.covariates.reindex(columns=covariates).iloc[0]
    if (missing := known.index[known.isna()].tolist()) and not model.fit.spec.impute:
        return ", ".join(map(patient.about.name, missing))
    if model.has_inputs(patient.history).item():
        return ""
    if unseen := [name for name in model.fit.spec.carried if np.isinf(patient.history.first_seen([name]).item())]:
        return f"a result of {' and '.join(map(patient.about.name, unseen))}"
    return f"a result of {' or '.join(map(patient.about.name, model.fit.spec.marker_names))}"


def _risks(assessment: Assessment, model: RiskModel) -> pd.DataFrame:
    patient = assessment.patient
    if not assessment.looks_ahead:
        return model.risks(patient.history, bands=True).dropna(subset="risk") if assessment.by_class else pd.DataFrame()
    furthest = min(model.reach - patient.now, WINDOWS_SHOWN * assessment.window)
    horizons = np.setdiff1d(np.linspace(0, furthest, CURVE_POINTS), [assessment.ahead])
    # The headline is asked for alone, as the worklist asks for it, so that the two agree to the last digit.
    tables = [model.risks(patient.history, list(asked), bands=True) for asked in (horizons, [assessment.window])]
    return pd.concat(tables).sort_values("horizon", kind="stable", ignore_index=True)


def _doubts(patient: Patient, fit: Fit, fitted: Cohort, covariates: list[str]) -> list[str]:
    # The sensitivity may have been stated since the fit.
    asked = replace(fitted, sensitivity=patient.cohort.question.biopsy_sensitivity)
    doubts, markers = refit_cautions(fit, asked), fit.spec.marker_names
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
    return [*doubts, *(_rarely_seen(patient, fit, fitted) if patient.followed else ())]


def _rarely_seen(patient: Patient, fit: Fit, fitted: Cohort) -> Iterator[str]:
    """A model says little of values that few of its people had, and may have found no effect of a marker's level."""
    values = fitted.measurements
    for marker in fit.spec.markers:
        if marker.sign and len(own := patient.values(marker.name)["value"]):
            seen = values["value"][values["marker"] == marker.name]
            if (marker.sign * seen >= marker.sign * own.iloc[-1]).mean() < RARELY_SEEN:
                yield (
                    f"The latest {patient.about.name(marker.name)} is {'higher' if marker.sign > 0 else 'lower'} than "
                    f"{1 - RARELY_SEEN:.1%} of the cohort's values. The model may understate such a risk, so "
                    "judge this result on its own as well."
                )
