"""One patient's risk at each visit, first alarm and diagnosis."""

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.analysis.plan import Plan
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.present.patient.timeline import biopsy_layers, time_axis, timeline
from cohortwatch.present.section import Chart, Headline, Section
from cohortwatch.present.theme import GREY, HEIGHT, ORANGE, RED, percent_axis, tooltips
from cohortwatch.validation.planning import completed
from cohortwatch.validation.result import Run
from cohortwatch.validation.screening import CaseDefinition, Rule, alarm_risks, first_alarms
from cohortwatch.validation.screening_run import name_of
from cohortwatch.words import capitalised, duration, percent, prediction_name


def patient_section(run: Run, model: RiskModel, cohort: Cohort, patient: Patient) -> Section | None:
    """By the run's own rule. None where the model has no visit of this person's to judge."""
    spec, plan = run.analysis.model, run.analysis.plan or Plan()
    if not spec.updates:
        return None
    cases = CaseDefinition.of(spec, cohort, plan.alarm_for)
    risks, held_out = _visit_risks(run, model, cohort, patient, cases)
    visits, by_event = alarm_risks(risks, cases.events)
    times, risk = visits["as_of"].to_numpy(float), by_event.sum(axis=1)
    diagnosed = patient.cause in cases.events and cohort.timed
    shown = ~np.isnan(risk) & ~(diagnosed & (times >= patient.now))
    if not shown.any():
        return None
    times, risk, by_event = times[shown], risk[shown], by_event[shown]
    own = _cutoff(run, patient.key if held_out else None)
    first = min(first_alarms(np.zeros(len(risk), np.intp), risk, own).tolist(), default=None)

    name = prediction_name(model.target, " or ".join(cases.events), cohort.about.time_unit, visits["horizon"].max())
    text = f"The {name}, as it stood at each visit with only the results known by then."
    text += f" The alarm is raised when it first reaches {percent(own)} (dotted line)." if np.isfinite(own) else ""
    chart = _chart(patient, times, risk, own, first, model.target.word, diagnosed)
    figures = [_alarm(patient, cases, times, by_event, first)] if np.isfinite(own) else []
    late = diagnosed and patient.cohort.as_diagnosed().exact_times()[0] > (cases.horizon or np.inf)
    if diagnosed:
        remark = ", later than the model looks ahead" if late else ""
        figures.append(Headline("Diagnosis", capitalised(patient.when(patient.now)), patient.cause + remark))
    elif first is not None and cohort.timed:
        figures.append(Headline("Diagnosis", "None", f"as of {patient.when(patient.now)}"))
    if diagnosed and not late and np.isfinite(own):
        lead = "Missed" if first is None else duration(patient.now - times[first], cohort.about.time_unit)
        figures.append(Headline("Lead time", lead, "from first alarm to diagnosis"))
    notes = [
        "These come from a fit that left this patient out, so they can differ from the figures above."
        if held_out
        else "These come from the fitted model, which may have learned from this patient's own outcome.",
        *_in_the_cohort(run),
    ]
    drawn = Chart(
        f"{model.target.word.capitalize()} at each visit",
        text,
        alt.layer(*biopsy_layers(patient), *chart, height=HEIGHT),
    )
    return Section("First alarm and lead time", figures=figures, charts=[drawn], notes=notes)


def _visit_risks(
    run: Run, model: RiskModel, cohort: Cohort, patient: Patient, cases: CaseDefinition
) -> tuple[pd.DataFrame, bool]:
    """The validation's risks if they cover all of this person's visits, and whether they are out of sample."""
    spec, validation = run.analysis.model, run.validation
    visits = patient.cohort.history_at_visits(spec.marker_names)
    visits = visits.take(visits.rows["as_of"] < (cases.horizon or np.inf))
    if validation is not None:
        own = validation.visit_risks[validation.visit_risks["id"] == patient.key]
        if len(own) and set(own["as_of"]) >= set(visits.rows["as_of"]):
            return own, not validation.in_sample
    horizons = completed(run.analysis.plan or Plan(), spec, cohort).horizons[:1]
    if validation is not None and horizons and len(validation.visit_risks):
        horizons = (float(validation.visit_risks["horizon"].iloc[0]),)
    return model.risks(visits, horizons).dropna(subset="risk"), False


def _cutoff(run: Run, key: str | None) -> float:
    """That of this person's fold, else that for a new person; infinite where it would take a validation to choose."""
    tables, name = run.validation.tables if run.validation else {}, name_of(run.analysis.model)
    if "alarms" not in tables:
        rule = Rule.of(run.analysis.model, run.analysis.plan or Plan())
        return rule.value if rule.kind == "cutoff" else np.inf
    own = tables["alarms"][(tables["alarms"]["id"] == key) & (tables["alarms"]["model"] == name)]
    return float((own if len(own) else tables["screening"])["cutoff"].iloc[0])


def _in_the_cohort(run: Run) -> list[str]:
    if run.validation is None or "screening" not in run.validation.tables:
        return []
    line = run.validation.tables["screening"].iloc[0]
    return [
        f"In the cohort{' (in sample)' if run.validation.in_sample else ''}, this alarm caught "
        f"{percent(line['sensitivity'])} of cases, and was also raised for {percent(1 - line['specificity'])} of "
        "those without the event."
    ]


def _alarm(
    patient: Patient, cases: CaseDefinition, times: np.ndarray, by_event: np.ndarray, first: int | None
) -> Headline:
    if first is None:
        return Headline("First alarm", "None", f"highest {percent(by_event.sum(axis=1).max())}")
    likeliest = f", pointing to {cases.events[by_event[first].argmax()]}" if len(cases.events) > 1 else ""
    return Headline(
        "First alarm", capitalised(patient.when(times[first])), f"at {percent(by_event[first].sum())}{likeliest}"
    )


def _chart(
    patient: Patient, times: np.ndarray, risk: np.ndarray, cutoff: float, first: int | None, word: str, diagnosed: bool
) -> list[alt.Chart]:
    frame = timeline(patient, times, risk=risk, Value=list(map(percent, risk)))
    x, y = time_axis(patient), alt.Y("risk:Q", axis=percent_axis(word.capitalize()))
    line = alt.Chart(frame).mark_line(color=ORANGE, strokeWidth=2.5, point={"color": ORANGE, "size": 45})
    layers = [line.encode(x=x, y=y, tooltip=tooltips("When", "Value"))]
    if np.isfinite(cutoff):
        level = alt.Chart(pd.DataFrame({"risk": [cutoff]})).encode(y=y)
        layers.append(level.mark_rule(color=GREY, strokeDash=[2, 3], strokeWidth=2))
    if first is not None:
        alarm = alt.Chart(frame.iloc[[first]]).encode(x=x, y=y)
        layers.append(alarm.mark_point(color=RED, size=260, strokeWidth=2.5, opacity=1))
        layers.append(alarm.mark_text(text="First alarm", color=RED, align="left", dx=12, dy=14))
    if diagnosed:
        end = alt.Chart(timeline(patient, [patient.now])).encode(x=x)
        layers.append(end.mark_rule(color=RED, strokeWidth=2))
        layers.append(end.mark_text(text="Diagnosis", color=RED, align="right", dx=-5, dy=-8).encode(y=alt.datum(0)))
    return layers
