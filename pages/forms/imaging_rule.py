"""The MRI part of the protocol form."""

from typing import Any

import streamlit as st

from cohortwatch.cohort.records import Records
from cohortwatch.errors import SpecError
from cohortwatch.presets.mri import LOWEST_POSITIVE
from cohortwatch.schedules.protocols import ImagingRule, SurveillanceProtocol, Timetable
from pages.widgets.typed import NumberBoxes, typed_positive, written


def imaging_editor(start: SurveillanceProtocol, records: Records, numbers: NumberBoxes) -> dict[str, Any] | None:
    """The keys of an ImagingRule, with the times as typed; None for no scans. `start` has the cohort's own names."""
    rule = start.imaging or ImagingRule(marker="?", scans=Timetable(), suspicious=LOWEST_POSITIVE)
    current, unit, key = rule.marker if start.imaging else None, start.time_unit, numbers.key
    options = list(dict.fromkeys([None, *sorted(records.measurements["marker"].unique()), current]))
    which, at, every, score = st.columns(4)
    marker = which.selectbox(
        "MRI result",
        options,
        options.index(current),
        format_func=lambda one: one or "No MRI",
        placeholder="No MRI",
        key=f"{key}.scan",
    )
    times = at.text_input(f"MRI at ({unit} since entry)", written(rule.scans.times), key=f"{key}.scan.at")
    repeat = numbers.ask(every, f"Then an MRI every ({unit})", "scan.every", rule.scans.then_every, typed_positive)
    suspicious = numbers.ask(
        score,
        "Suspicious from a score of",
        "scan.score",
        rule.suspicious,
        required=marker is not None,
        help="For a yes/no result, yes is suspicious whatever stands here.",
    )
    triggers = st.checkbox("A suspicious MRI calls for a biopsy", rule.triggers_biopsy, key=f"{key}.scan.triggers")
    if marker is None:
        return None
    return {
        "marker": marker,
        "scans": {"times": times, "then_every": repeat},
        "suspicious": 1 if records.about.variable(marker).is_yes_no else suspicious,
        "triggers_biopsy": triggers,
    }


def check_imaging(rule: ImagingRule | None, records: Records) -> None:
    """A score that every scan reaches would list everyone, and one past the scale nobody."""
    scores = records.measurements.loc[records.measurements["marker"] == (rule and rule.marker), "value"]
    if rule and scores.nunique() > 1 and not scores.min() < rule.suspicious <= scores.max() + 1:
        raise SpecError(
            f"'{rule.marker}' runs from {scores.min():g} to {scores.max():g} in this cohort, so it cannot be "
            f"suspicious from {rule.suspicious:g}. Check the result and the score."
        )
