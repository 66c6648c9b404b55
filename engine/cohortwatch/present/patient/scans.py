"""A patient's scans: on the axis of time, the latest, and what one today could change."""

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.base import DAYS
from cohortwatch.clinic.assessment import Assessment
from cohortwatch.clinic.scan_today import can_foresee_scan, scan_of, scanned_lately, under_each_score
from cohortwatch.present.patient.risk import POSITIVE_TODAY, risk_name
from cohortwatch.present.patient.timeline import time_axis, timeline
from cohortwatch.present.section import Headline, Section, Table
from cohortwatch.present.theme import GREY, ORANGE, tooltips
from cohortwatch.schedules.protocols import TINY, ImagingRule, value_due

SCAN_MARKS = "squares along the top are MRI results, orange if suspicious"
NO_ADVICE = "This patient has no personalised schedule, and no protocol rule that goes by MRI. Judge by the risks."


def scan_layers(assessment: Assessment) -> list[alt.Chart]:
    """Each scan as a square with its score, along the top of a chart over time."""
    patient, name, rule = assessment.patient, scan_of(assessment), _rule(assessment)
    if name is None or (scans := patient.values(name)).empty:
        return []
    variable = patient.about.variable(name)
    words = [variable.word(score) for score in scans["value"]]
    frame = timeline(
        patient,
        scans["time"],
        What=[f"{patient.about.name(name)}: {word}" for word in words],
        mark=[word[0] if variable.is_yes_no else word for word in words],
        shade=np.where(scans["value"] >= (rule.suspicious if rule else np.inf), ORANGE, GREY),
    )
    marks = alt.Chart(frame).encode(x=time_axis(patient), y=alt.value(-10), tooltip=tooltips("What", "When"))
    return [
        marks.mark_square(size=260, opacity=1).encode(fill=alt.Fill("shade:N", scale=None)),
        marks.mark_text(color="black", fontWeight="bold").encode(text=alt.Text("mark:N")),
    ]


def scan_figures(assessment: Assessment) -> list[Headline]:
    patient, name = assessment.patient, scan_of(assessment)
    if name is None:
        return []
    scans, rule = patient.values(name), assessment.protocol and assessment.protocol.imaging
    notes = [patient.when(time) for time in scans["time"].tail(1)]
    if rule and rule.marker == name and patient.followed:
        due = value_due(name, rule.scans, patient.history)["due"].item()
        notes += [f"{'due since' if due < patient.now - TINY else 'next'} {patient.when(due)}"] if due < np.inf else []
    score = patient.about.variable(name).word(scans["value"].iloc[-1]) if len(scans) else "None"
    return [Headline(f"Latest {patient.about.name(name)}", score, "; ".join(notes))]


def scan_first(assessment: Assessment) -> str:
    """Where a scan is due as well as a personalised biopsy, and one of its scores would put that biopsy off."""
    patient, rule = assessment.patient, assessment.planning and assessment.planning.imaging
    if not (rule and can_foresee_scan(assessment)) or scanned_lately(assessment):
        return ""
    soon = patient.now + assessment.rules.notice_days / DAYS[patient.about.time_unit]
    if max(assessment.next_biopsy["due"], value_due(rule.marker, rule.scans, patient.history)["due"].item()) > soon:
        return ""
    spared = not under_each_score(assessment)["follows"].all()
    return f"{patient.about.name(rule.marker)} first: it is due, and could spare this biopsy. " if spared else ""


def scan_today_section(assessment: Assessment) -> Section:
    """For an assessment that `can_foresee_scan`."""
    patient, protocol, name = assessment.patient, assessment.protocol, str(scan_of(assessment))
    scan = patient.about.name(name)
    if scanned_lately(assessment):
        last = patient.when(patient.values(name)["time"].max())
        return Section("", f"The last {scan} is recent ({last}). Another so soon would add little: go by that one.")
    lines = under_each_score(assessment)
    lines["word"] = lines["score"].map(patient.about.variable(name).word)
    # Scores that the model cannot tell apart share a line, unless the protocol does.
    alike = lines.groupby(["group", "protocol_due"], sort=False)
    shown = alike.first().assign(word=alike["word"].agg(_either)).reset_index()

    def dates(column: str) -> list[str]:
        return [assessment.due(time) if np.isfinite(time) else "None" for time in shown[column]]

    frame = pd.DataFrame(
        {
            f"If the {scan} is": shown["word"],
            "Chance of that": shown["chance"],
            POSITIVE_TODAY: shown["positive_today"],
            risk_name(assessment): shown["risk"],
        }
    )
    advised = assessment.scheduled or bool(protocol and protocol.trigger)
    if advised:
        frame["Biopsy now"] = shown["follows"].map({True: "Yes", False: "No"})
    if assessment.scheduled:
        frame["Next biopsy, personalised"] = dates("due")
    if protocol and protocol.has_biopsies:
        frame[f"By the {protocol.name} protocol"] = dates("protocol_due")
    notes = ["An unchanged finding counts for less each time that it is seen again."]
    if shown["group"].duplicated().any():
        notes.append("Where the model cannot tell scores apart, the chance is that of any of them.")
    if advised and not lines["follows"].any():
        notes = _too_soon(assessment) + notes
    table = Table("", frame, dict.fromkeys(frame.columns[1:4], "percent"))
    return Section("", _advice(assessment, lines, scan) if advised else NO_ADVICE, tables=[table], notes=notes)


def _advice(assessment: Assessment, lines: pd.DataFrame, scan: str) -> str:
    follows, due = lines["follows"], lines["due"]
    but = " The protocol's date does depend on it." if lines["protocol_due"].nunique() > 1 else ""
    if follows.all():
        return f"No {scan} result would change the advice: a biopsy is due whatever it shows.{but}"
    if follows.any():
        calling, sparing = _either(lines.loc[follows, "word"]), _either(lines.loc[~follows, "word"])
        return f"The result would decide: a biopsy would follow {calling}, but not {sparing}."
    if np.isclose(due, due.iloc[0]).all():
        when = f"the next biopsy stays {assessment.patient.on(due.iloc[0])}" if due.iloc[0] < np.inf else "none is due"
        return f"No {scan} result would change the advice: {when}, whatever it shows.{but}"
    soonest = assessment.patient.on(due.min())
    return f"No result would lead to a biopsy now, but it would move the next one, which could come {soonest}."


def _too_soon(assessment: Assessment) -> list[str]:
    """Where the minimum gap, and not a low risk, is why no score leads to a biopsy."""
    patient, settings = assessment.patient, assessment.planning or assessment.protocol
    assert settings is not None
    allowed = patient.history.free_until.item() + settings.minimum_gap
    if allowed <= patient.now + assessment.rules.notice_days / DAYS[patient.about.time_unit]:
        return []
    return [f"However high the risk, the minimum gap between biopsies allows none until {patient.when(allowed)}."]


def _either(words: pd.Series) -> str:
    *first, last = words
    return f"{', '.join(first)} or {last}" if first else last


def _rule(assessment: Assessment) -> ImagingRule | None:
    return next((one.imaging for one in (assessment.planning, assessment.protocol) if one and one.imaging), None)
