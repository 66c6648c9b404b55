"""The answer first: where a patient stands, and what would change it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.present.patient.assessment import Assessment
from engine.present.patient.markers import main_markers, marker_charts, reading
from engine.present.patient.person import TYPED, Patient
from engine.present.patient.risk import POSITIVE_TODAY, risk_chart, risk_figures, risk_name
from engine.present.section import Figure, Section, Table
from engine.present.words import duration, outcome_name
from engine.schedules.protocols import TINY, biopsies_due, doubling, markers_due


def summary_section(assessment: Assessment) -> Section:
    """Who, the next biopsy, the risk and the latest value; then the main marker beside the risk to come."""
    patient, markers = assessment.patient, main_markers(assessment)[:1]
    title = "Typed-in patient" if patient.key == TYPED else f"Patient {patient.cohort.people['label'].iloc[0]}"
    latest = [_latest(assessment, marker) for marker in markers]
    return Section(
        title,
        _standing(patient),
        warnings=assessment.warnings,
        figures=[*_next_biopsy(assessment), *risk_figures(assessment), *latest],
        charts=marker_charts(assessment, markers) + ([risk_chart(assessment)] if assessment.looks_ahead else []),
    )


def next_value_time(assessment: Assessment, marker: str) -> float:
    """Today; or, if the marker has been measured today, its next visit."""
    patient, times = assessment.patient, assessment.patient.values(marker)["time"]
    if times.empty or times.max() < patient.now - TINY:
        return patient.now
    due = _marker_due(assessment, marker)
    return float(due if np.isfinite(due) else patient.now + np.nan_to_num(times.diff().median()))


def what_if_section(assessment: Assessment, marker: str | None = None, value: float | None = None) -> Section:
    patient, by_biopsy = assessment.patient, assessment.patient.cohort.by_biopsy and not assessment.by_class
    cases = {"As things stand": patient}
    if by_biopsy:
        cases["A negative biopsy today"] = patient.after_negative_biopsy()
    if marker is not None and value is not None:
        time = next_value_time(assessment, marker)
        when = "today" if time == patient.now else patient.on(time)
        cases[f"{patient.about.name(marker)}: {reading(patient, marker, value)} {when}"] = patient.after_value(
            marker, value, time
        )
    fit = assessment.fit
    assert fit is not None
    names, horizons = [risk_name(assessment)], [] if assessment.by_class else [assessment.ahead]
    if by_biopsy:
        names, horizons = [POSITIVE_TODAY, *names], [0.0, *horizons]
    lines = []
    for title, supposed in cases.items():
        risks = fit.predict(supposed.history, horizons, bands=False)
        line = {"If": title} | dict(zip(names, risks["risk"][risks["outcome"] == patient.cohort.event], strict=True))
        if assessment.scheduled:
            then = assessment if supposed is patient else replace(assessment, patient=supposed)
            line["Next biopsy"] = then.due(then.next_biopsy["due"])
        lines.append(line)
    robust = value is not None and any(one.name == marker and one.distribution == "t" for one in fit.spec.markers)
    notes = ["One unusual value counts for little until another confirms it."] if robust else []
    return Section("", tables=[Table("", pd.DataFrame(lines), dict.fromkeys(names, "percent"))], notes=notes)


def _standing(patient: Patient) -> str:
    about, cohort, entry = patient.about, patient.cohort, patient.history.covariates.iloc[0]
    sentences = [f"Entered {patient.on(0)}"] if patient.dated else []
    sentences += [
        f"{about.name(name)} at entry {entry[name]:.0f}"
        for name in entry.index
        if name.lower() == "age" and isinstance(entry[name], float) and pd.notna(entry[name])
    ]
    sentences += [f"Site {site}"] if (site := cohort.people["site"].iloc[0]) else []
    last = patient.history.rows["free_until"].item()
    if not patient.followed:
        found = " found" if patient.cause in cohort.question.biopsy_events else ""
        what = f"Left ({patient.left})" if patient.left else outcome_name(patient.cause)
        sentences.append(what + (f"{found} {patient.on(patient.now)}" if cohort.timed else ""))
        sentences += ["Surveillance has ended, so there is no biopsy schedule"] if cohort.by_biopsy else []
    elif cohort.by_biopsy:
        sentences.append(f"Under surveillance for {duration(patient.now, about.time_unit)}")
        sentences.append(f"Last negative biopsy {patient.on(last)}" if last > 0 else "No biopsy since entry")
    elif cohort.timed:
        sentences.append(f"No {cohort.event} in {duration(patient.now, about.time_unit)}")
    else:
        sentences.append(f"No {cohort.event} recorded")
    return ". ".join(sentences) + "."


def _next_biopsy(assessment: Assessment) -> list[Figure]:
    patient, protocol = assessment.patient, assessment.protocol
    if not (patient.followed and patient.cohort.by_biopsy):
        return []
    by_protocol = ""
    if protocol and np.isfinite((fixed := biopsies_due(protocol, patient.history).iloc[0])["due"]):
        overdue = fixed["due"] < patient.now - TINY
        by_protocol = f"{protocol.name} protocol: {'due since ' if overdue else ''}{patient.when(fixed['due'])}"
        by_protocol += " (short doubling time)" if fixed["reason"] == "doubling time" else ""
    if assessment.scheduled:
        plan = assessment.next_biopsy
        closing = "None is planned before this, the model's horizon. " if plan["basis"] == "horizon" else ""
        return [Figure("Next biopsy, personalised", assessment.due(plan["due"]), closing + by_protocol)]
    return [Figure("Next biopsy, by protocol", assessment.due(fixed["due"]), by_protocol)] if by_protocol else []


def _latest(assessment: Assessment, marker: str) -> Figure:
    patient, protocol, last = assessment.patient, assessment.protocol, assessment.patient.values(marker).iloc[-1]
    notes = [patient.when(last["time"])]
    if protocol and protocol.doubling and protocol.doubling.marker == marker:
        time = doubling(protocol.doubling, patient.history)[0].item()
        notes += (
            [f"doubles in {duration(time, patient.about.time_unit)}"] if time <= 3 * protocol.doubling.within else []
        )
    if patient.followed and np.isfinite(due := _marker_due(assessment, marker)):
        notes.append(f"{'due since' if due < patient.now - TINY else 'next'} {patient.when(due)}")
    return Figure(
        f"Latest {patient.about.axis(marker)}", reading(patient, marker, last["value"], last["limit"]), "; ".join(notes)
    )


def _marker_due(assessment: Assessment, marker: str) -> float:
    if assessment.protocol is None or marker not in assessment.protocol.visits:
        return np.inf
    return markers_due(assessment.protocol, assessment.patient.history).set_index("marker").loc[marker, "due"]
