"""What a next marker value, or a negative biopsy today, would change."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.clinic.assessment import Assessment
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.worklist import REPEAT_TEST
from cohortwatch.present.patient.markers import reading
from cohortwatch.present.patient.risk import POSITIVE_TODAY, risk_name
from cohortwatch.present.section import Section, Table
from cohortwatch.schedules.protocols import TINY

VISITS_MOVE = (
    "Biopsies are planned on visits, and visits are counted from the last biopsy. That, and not a higher risk, is why "
    "a negative biopsy today brings the next date forward."
)


def what_if_section(assessment: Assessment, marker: str | None = None, value: float | None = None) -> Section:
    patient, model, notes = assessment.patient, assessment.model, []
    assert model is not None
    cases = {"As things stand": patient}
    if patient.cohort.by_biopsy and not assessment.by_class:
        cases["A negative biopsy today"] = patient.after_negative_biopsy()
    if marker is not None and value is not None:
        time = _next_value_time(assessment, marker)
        when = "today" if time == patient.now else patient.on(time)
        title = f"{patient.about.name(marker)}: {reading(patient, marker, value)} {when}"
        cases[title] = patient.after_value(marker, value, time)
    risks = pd.DataFrame([_risks(assessment, model, supposed) for supposed in cases.values()])
    frame = pd.concat([pd.DataFrame({"If": list(cases)}), risks], axis=1)
    if assessment.scheduled:
        each = [assessment if one is patient else replace(assessment, patient=one) for one in cases.values()]
        due = [one.next_biopsy["due"] for one in each]
        frame["Next biopsy"] = [one.due(time) for one, time in zip(each, due, strict=True)]
        # A schedule needs biopsies, so the second case is the negative one.
        notes += [VISITS_MOVE] if due[1] < due[0] - TINY else []
    if len(model.to_repeat(list(cases.values())[-1].history)) and marker is not None and value is not None:
        frame = frame.astype(object)
        frame.iloc[-1, 1:] = REPEAT_TEST
        notes.append("The model would take that result for an error, so any risk that it gave might be far too low.")
    return Section("", tables=[Table("", frame, dict.fromkeys(risks, "percent"))], notes=notes)


def _risks(assessment: Assessment, model: RiskModel, supposed: Patient) -> dict[str, float]:
    cohort = supposed.cohort
    if assessment.by_class:
        risks = model.risks(supposed.history).set_index("outcome")["risk"]
        return {risk_name(assessment, cause): risks[cause] for cause in cohort.causes if cause in risks}
    horizons = ({POSITIVE_TODAY: 0.0} if cohort.by_biopsy else {}) | {risk_name(assessment): assessment.ahead}
    table = model.risks(supposed.history, list(horizons.values()))
    risks = dict(zip(horizons, table["risk"][table["outcome"] == cohort.event], strict=True))
    if cohort.by_biopsy:
        risks[POSITIVE_TODAY] *= model.fit.summary.sensitivity
    return risks


def _next_value_time(assessment: Assessment, marker: str) -> float:
    """Today; or, if the marker has been measured today, its next visit."""
    patient, times = assessment.patient, assessment.patient.values(marker)["time"]
    if times.empty or times.max() < patient.now - TINY:
        return patient.now
    due = assessment.marker_due(marker)
    return float(due if np.isfinite(due) else patient.now + np.nan_to_num(times.diff().median()))
