"""A patient's results: markers with the fitted trajectory, and biopsies."""

from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.clinic.assessment import Assessment
from cohortwatch.clinic.patient import Patient
from cohortwatch.models.contract import GivesTrajectories
from cohortwatch.present.patient.scans import SCAN_MARKS, scan_layers
from cohortwatch.present.patient.timeline import biopsy_layers, negative_biopsies, time_axis, timeline
from cohortwatch.present.section import Chart, Table
from cohortwatch.present.theme import BLUE, HEIGHT, percent_axis, tooltips

MOST_MARKERS_SHOWN = 4
# Values that span more than this ratio, as hCG does, are drawn on a log scale.
WIDE_RANGE = 50


def main_markers(assessment: Assessment) -> list[str]:
    """The model's markers, else the protocol's, else the first few; those with numbers before those with yes or no."""
    patient, fit, protocol = assessment.patient, assessment.fit, assessment.protocol
    choices = (fit.spec.marker_names if fit else [], list(protocol.visits) if protocol else [])
    measured = patient.cohort.markers
    names = next((own for names in choices if (own := [name for name in names if name in measured])), measured)
    return sorted(names, key=lambda name: name in patient.yes_no)[:MOST_MARKERS_SHOWN]


def reading(patient: Patient, marker: str, value: float, limit: int = 0) -> str:
    if marker in patient.yes_no:
        return "Yes" if value else "No"
    return {-1: "<", 0: "", 1: ">"}[limit] + (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}")


def marker_charts(assessment: Assessment, markers: Sequence[str]) -> list[Chart]:
    patient, fit = assessment.patient, assessment.fit
    fitted = pd.DataFrame(columns=["marker"])
    if markers and isinstance(fit, GivesTrajectories):
        times = patient.history.measurements["time"]
        end = patient.now if assessment.looks_ahead else times.max()
        fitted = fit.trajectories(patient.history, np.linspace(times.min(), end, 40))
    return [_marker_chart(assessment, marker, fitted[fitted["marker"] == marker]) for marker in markers]


def results_table(patient: Patient) -> Table:
    """A line for each time, latest first."""
    values, biopsies = patient.history.measurements, patient.cohort.biopsies
    results = [
        (time, patient.about.axis(marker), reading(patient, marker, value, limit))
        for time, marker, value, limit in values[["time", "marker", "value", "limit"]].itertuples(index=False)
    ]
    results += [
        (time, "Biopsy", f"{result} ({patient.cause})" if positive else result)
        for time, result, positive in biopsies[["time", "result", "positive"]].itertuples(index=False)
    ]
    long = pd.DataFrame(results, columns=["time", "name", "text"])
    wide = long.groupby(["time", "name"])["text"].agg(", ".join).unstack(fill_value="")[long["name"].unique()][::-1]
    wide.insert(0, "When", wide.index.map(patient.when), allow_duplicates=True)
    return Table("Results", wide.rename_axis(columns=None))


def _marker_chart(assessment: Assessment, marker: str, fitted: pd.DataFrame) -> Chart:
    patient = assessment.patient
    values, name, yes_no = patient.values(marker), patient.about.name(marker), marker in patient.yes_no
    texts = [reading(patient, marker, *pair) for pair in zip(values["value"], values["limit"], strict=True)]
    lowest, highest = values["value"].min(), values["value"].max()
    if yes_no:
        axis = (
            percent_axis("Chance of yes")
            if len(fitted)
            else alt.Axis(title=name, values=[0, 1], labelExpr="datum.value ? 'Yes' : 'No'")
        )
        scale = alt.Scale(domain=[0, 1], padding=8)
    else:
        axis = alt.Axis(title=patient.about.axis(marker))
        wide = 0 < lowest < highest / WIDE_RANGE and (fitted.empty or fitted["lower"].min() > 0)
        scale = alt.Scale(type="log") if wide else alt.Scale()
    x, y = time_axis(patient), alt.Y("value:Q", axis=axis, scale=scale)
    points = alt.Chart(timeline(patient, values["time"], value=values["value"], Value=texts))
    layers = [*biopsy_layers(patient)]
    text = "Dots are results" + (" (yes at the top, no at the bottom)" if yes_no else "")
    if len(fitted):
        trend = alt.Chart(
            timeline(patient, fitted["time"], value=fitted["fitted"], lower=fitted["lower"], upper=fitted["upper"])
        )
        layers.append(
            trend.mark_area(color=BLUE, opacity=0.22).encode(
                x=x, y=alt.Y("lower:Q", axis=axis, scale=scale), y2=alt.Y2("upper:Q")
            )
        )
        layers.append(trend.mark_line(color=BLUE).encode(x=x, y=y))
        text += "; the line is the underlying trend, with its 95% band"
    layers.append(
        points.mark_circle(color=BLUE, size=55, opacity=1).encode(x=x, y=y, tooltip=tooltips("When", "Value"))
    )
    if negative_biopsies(patient):
        text += "; dashed lines are negative biopsies"
    if patient.cause == patient.cohort.event and patient.cohort.timed:
        text += f"; the red line marks {patient.cause}" + " being found" * patient.cohort.by_biopsy
    if scans := scan_layers(assessment):
        layers += scans
        text += f"; {SCAN_MARKS}"
    return Chart(name, f"{text}.", alt.layer(*layers, height=HEIGHT))
