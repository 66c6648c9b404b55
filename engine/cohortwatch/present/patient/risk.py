"""A patient's risk: now, over the time to come, and as it stood at each visit."""

from dataclasses import replace

import altair as alt
import pandas as pd

from cohortwatch.clinic.assessment import Assessment
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.risk import LIMITS, RiskModel
from cohortwatch.models.contract import VariesSensitivity
from cohortwatch.present.patient.timeline import biopsy_layers, time_axis, timeline
from cohortwatch.present.section import Chart, Headline
from cohortwatch.present.theme import GREY, HEIGHT, ORANGE, percent_axis, tooltips
from cohortwatch.words import capitalised, percent, prediction_name

POSITIVE_TODAY = "Chance that a biopsy today is positive"


def risk_name(assessment: Assessment, outcome: str | None = None, ahead: float | None = None) -> str:
    """What the headline risk is the risk of."""
    patient, model = assessment.patient, assessment.model
    assert model is not None
    outcome = outcome or patient.cohort.event
    return capitalised(prediction_name(model.target, outcome, patient.about.time_unit, ahead or assessment.ahead))


def risk_figures(assessment: Assessment) -> list[Headline]:
    if assessment.by_class:
        own = assessment.risks[assessment.risks["outcome"].isin(assessment.patient.cohort.causes)]
        return [_figure(risk_name(assessment, line["outcome"]), line) for _, line in own.iterrows()]
    if not assessment.looks_ahead:
        return []
    patient, ahead = assessment.patient, _figure(risk_name(assessment), assessment.risk(assessment.ahead))
    if not patient.cohort.by_biopsy:
        return [ahead]
    assert assessment.fit is not None
    sensitivity = assessment.fit.summary.sensitivity
    today = _figure(POSITIVE_TODAY, assessment.risk(0)[LIMITS] * sensitivity)
    if patient.history.free_until.item() >= patient.now and sensitivity == 1:
        today = replace(today, note="Known to be free today")
    return [today, ahead]


def scored_figure(model: RiskModel, patient: Patient, horizon: float, score: pd.Series) -> Headline:
    """The headline risk, from the patient's line of a review's scores."""
    name = prediction_name(model.target, patient.cohort.event, patient.about.time_unit, horizon)
    return _figure(capitalised(name), score)


def misses_notes(assessment: Assessment) -> list[str]:
    """How much of the risk is already there unseen, and how far the risk moves with the biopsy's sensitivity."""
    model, history = assessment.model, assessment.patient.history
    if model is None or not assessment.looks_ahead or not (limits := model.fit.summary.sensitivity_range):
        return []
    event, unseen = capitalised(assessment.patient.cohort.event), percent(assessment.risk(0)["risk"])
    note = f"{event} is already there with a chance of {unseen}; a biopsy finds {model.fit.summary.sensitivity:.0%}."
    if isinstance(model.fit, VariesSensitivity):
        varied = (replace(model, fit=model.fit.at_sensitivity(limit)) for limit in limits)
        high, low = (one.event_risks(history, assessment.window)["risk"].item() for one in varied)
        note += f" If biopsies found {limits[0]:.0%}, the risk above would be {percent(high)}; "
        note += f"if {limits[1]:.0%}, {percent(low)}."
        if low > high and percent(low) != percent(high):
            note += " It rises because the model's other estimates would then differ too."
    return [note]


def risk_chart(assessment: Assessment) -> Chart:
    patient, model, event = assessment.patient, assessment.model, assessment.patient.cohort.event
    assert model is not None
    own = assessment.risks[assessment.risks["outcome"] == event]
    times = patient.now + own["horizon"].to_numpy()
    layers = _risk_layers(patient, own.assign(as_of=times), f"Risk of {event}")
    text = f"The chance of {event} by each {'date' if patient.dated else 'time'}"
    text += ", with its 95% band." if own["lower"].notna().any() else "."
    if patient.cohort.by_biopsy:
        missed = model.fit.summary.sensitivity < 1
        text += " It includes what biopsies have missed." if missed else " It counts from the last negative biopsy."
    if others := [outcome for outcome in assessment.risks["outcome"].unique() if outcome != event]:
        text += f" It allows for {' or '.join(others)} coming first."
        if patient.cohort.by_biopsy and (curves := model.risks_if_staying(patient.history, times)) is not None:
            staying = alt.Chart(timeline(patient, times, risk=curves[0]))
            layers.append(
                staying.mark_line(color=GREY, strokeDash=[6, 3]).encode(x=time_axis(patient), y=alt.Y("risk:Q"))
            )
            text += " Dashed: should the patient stay under surveillance, as schedules assume."
    return Chart("Risk from here on", text, alt.layer(*layers, height=HEIGHT))


def visits_chart(assessment: Assessment, risks: pd.DataFrame) -> Chart:
    patient, name = assessment.patient, risk_name(assessment, ahead=assessment.window)
    assert assessment.model is not None
    word = assessment.model.target.word.capitalize()
    layers = _risk_layers(patient, risks, word, points=True)
    text = f"{name}, as it stood at each visit with only the results known by then."
    if patient.cohort.by_biopsy and not assessment.by_class:
        text += " A negative biopsy (dashed) brings it down."
    return Chart(f"{word} from visit to visit", text, alt.layer(*biopsy_layers(patient), *layers, height=HEIGHT))


def _figure(label: str, line: pd.Series) -> Headline:
    band = "" if pd.isna(line["lower"]) else f"95% band {percent(line['lower'])} to {percent(line['upper'])}"
    return Headline(label, percent(line["risk"]), band)


def _risk_layers(patient: Patient, risks: pd.DataFrame, title: str, points: bool = False) -> list[alt.Chart]:
    frame = timeline(patient, risks["as_of"], Risk=risks["risk"].map(percent), **risks[["risk", "lower", "upper"]])
    base, axis = alt.Chart(frame).encode(x=time_axis(patient)), percent_axis(title)
    line = base.mark_line(color=ORANGE, strokeWidth=2.5, point={"color": ORANGE, "size": 45} if points else False)
    line = line.encode(y=alt.Y("risk:Q", axis=axis), tooltip=tooltips("When", "Risk"))
    band = base.mark_area(color=ORANGE, opacity=0.18).encode(y=alt.Y("lower:Q", axis=axis), y2=alt.Y2("upper:Q"))
    return [band, line] if risks["lower"].notna().any() else [line]
