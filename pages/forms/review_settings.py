"""Editing a cohort's protocol and the rules of its reviews."""

from typing import Any

import pandas as pd
import streamlit as st

from cohortwatch.actions.settings import change_protocol, change_rules
from cohortwatch.base import checked
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.standing import leaving_statuses, other_statuses
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.importing.typed import typed_number
from cohortwatch.schedules.applying import preset_in
from cohortwatch.schedules.protocols import PRESETS, SETTING, SurveillanceProtocol, read_protocol
from cohortwatch.store.settings import load_setting
from pages.forms.imaging_rule import check_imaging, imaging_editor
from pages.widgets import typed
from pages.widgets.text import message, plain
from pages.widgets.view import View

_WHOLE_NUMBERS = {
    "marker_grace_days": "A test is overdue after (days)",
    "biopsy_grace_days": "A biopsy is overdue after (days)",
    "lost_after_days": "Lost with no result for (days)",
    "notice_days": "Notice of a biopsy or MRI (days)",
    "window_months": "The model check looks back (months)",
}


def review_settings(view: View, inputs: ReviewInputs) -> None:
    if st.session_state.pop("review settings saved", False):
        st.toast("Saved.")
    st.caption("Settings apply to open reviews. Closed ones keep those they had.")
    for title, form in (("Rules", _rules_form), ("Protocol", _protocol_form)):
        st.subheader(title, anchor=False)
        try:
            saved = form(view, inputs)
        except (DataError, SpecError) as error:
            st.error(f"Nothing was saved. {message(error)}")
            continue
        if saved:
            st.session_state["review settings saved"] = True
            st.rerun()


def _rules_form(view: View, inputs: ReviewInputs) -> bool:
    rules, unit, key = inputs.rules, view.snapshot.about.time_unit, f"rules.{inputs.key}"
    left = tuple(leaving_statuses(view.cohort, rules))
    numbers = typed.NumberBoxes(key)
    with st.form(key):
        boxes = [*st.columns(4), *st.columns(4)]
        with boxes[0]:
            threshold = typed.box("Risk threshold (%)", _threshold, f"{key}.t", f"{100 * rules.threshold:.10g}")
        with boxes[1]:
            horizon = typed.box(f"Risk looks ahead ({unit})", typed.typed_positive, f"{key}.h", f"{rules.horizon:.10g}")
        values: dict[str, Any] = {"threshold": threshold, "horizon": horizon}
        for box, (name, label) in zip(boxes[2:], _WHOLE_NUMBERS.items(), strict=False):
            values[name] = numbers.ask(box, label, name, getattr(rules, name), typed.typed_whole, required=True)
        statuses = st.multiselect(
            "Statuses of people who have left",
            other_statuses(view.cohort),
            left,
            key=f"{key}.left",
            help="They are never on the worklist. Nor is anyone with one of the question's events.",
        )
        if not st.form_submit_button("Save the rules"):
            return False
    if None in (threshold, horizon):
        raise SpecError("Give the risk threshold, and how far the risk looks ahead.")
    numbers.check()
    changed = {name: value for name, value in values.items() if value != getattr(rules, name)}
    changed |= {"left": statuses} if set(statuses) != set(left) else {}
    change_rules(view.store, view.actor, view.snapshot.cohort, view.question_name, changed)
    return True


def _threshold(text: str) -> float:
    if not 0 < (percentage := typed_number(text, "%")[0]) < 100:
        raise DataError("This must be between 0 and 100%.")
    return round(percentage / 100, 10)


def _protocol_form(view: View, inputs: ReviewInputs) -> bool:
    markers = sorted(view.records.measurements["marker"].unique())
    presets = {name: preset_in(preset, view.records.about, markers) for name, preset in PRESETS.items()}
    blank = SurveillanceProtocol(name="Own protocol", time_unit=view.snapshot.about.time_unit)
    # A preset comes before the blank form only if the cohort has one of its tests.
    choices = (
        {name: one for name, one in presets.items() if set(one.visits) & set(markers)} | {"blank": blank} | presets
    )
    if stored := load_setting(view.store, view.snapshot.cohort, SETTING):
        choices = {"present": read_protocol(stored, stored.get("time_unit", "years")), **choices}  # type: ignore[dict-item]
    titles = {name: one.name + (" (in use)" if name == "present" else "") for name, one in choices.items()}
    source = st.selectbox("Start from", list(choices), format_func=titles.__getitem__, key=f"protocol.{inputs.key}")
    start, key = choices[source], f"protocol.{inputs.key}.{source}"
    unit, numbers = start.time_unit, typed.NumberBoxes(key)
    with st.form(key):
        name = st.text_input("Name", start.name, max_chars=60, key=f"{key}.name")
        visits = _visits_editor(start, markers, key)
        first, second, third = st.columns([2, 1, 1])
        times = first.text_input(
            f"Biopsies at ({unit} since entry)", typed.written(start.biopsies.times), key=f"{key}.at"
        )
        every = numbers.ask(second, f"Then every ({unit})", "every", start.biopsies.then_every, typed.typed_positive)
        gap = numbers.ask(third, f"Least gap between biopsies ({unit})", "gap", start.minimum_gap, required=True)
        doubling = _doubling_editor(start, markers, numbers)
        imaging = imaging_editor(start, view.records, numbers)
        if not st.form_submit_button("Save the protocol"):
            return False
    numbers.check()
    biopsies = {"times": typed.typed_times(times), "then_every": every}
    if imaging:
        imaging["scans"]["times"] = typed.typed_times(imaging["scans"]["times"])
    values = {"name": name, "time_unit": unit, "biopsies": biopsies, "minimum_gap": gap, "doubling": doubling}
    protocol = checked(
        SurveillanceProtocol, values | {"visits": _timetables(visits), "imaging": imaging}, "The protocol"
    )
    if absent := sorted(protocol.markers - set(markers)):
        raise SpecError(f"The cohort has no marker {listing(absent)}. Choose one of its own for the rule.")
    check_imaging(protocol.imaging, view.records)
    change_protocol(view.store, view.actor, view.snapshot.cohort, protocol)
    return True


def _visits_editor(start: SurveillanceProtocol, markers: list[str], key: str) -> pd.DataFrame:
    rows = [
        (marker if marker in markers else None, typed.written(one.times), typed.written([one.then_every]))
        for marker, one in start.visits.items()
    ]
    if absent := [marker for marker in start.visits if marker not in markers]:
        st.caption(plain(f"The cohort has no {listing(absent)}. Choose its own name for that test, or leave it blank."))
    types = {"marker": object, "times": str, "every": str}
    frame = pd.DataFrame(rows, columns=list(types)).astype(types)
    columns = {
        "marker": st.column_config.SelectboxColumn("Test", options=markers),
        "times": st.column_config.TextColumn(f"At ({start.time_unit} since entry, such as 0, 0.5, 1)", width="large"),
        "every": st.column_config.TextColumn(f"Then every ({start.time_unit})"),
    }
    return st.data_editor(frame, column_config=columns, num_rows="dynamic", hide_index=True, key=f"{key}.visits")


def _doubling_editor(
    start: SurveillanceProtocol, markers: list[str], numbers: typed.NumberBoxes
) -> dict[str, Any] | None:
    rule = start.doubling
    current = rule and rule.marker
    options = list(dict.fromkeys([None, *markers, current]))
    first, second = st.columns(2)
    marker = first.selectbox(
        "An extra biopsy if this marker doubles quickly",
        options,
        options.index(current),
        format_func=lambda one: one or "No such rule",
        placeholder="No such rule",
        key=f"{numbers.key}.doubling",
    )
    label = f"Doubling within ({start.time_unit})"
    within = numbers.ask(second, label, "within", rule.within if rule else None, typed.typed_positive, bool(marker))
    return (dict(rule or {}) | {"marker": marker, "within": within}) if marker else None


def _timetables(rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    rows = rows.dropna(subset="marker").fillna({"times": "", "every": ""})
    if len(twice := rows.loc[rows["marker"].duplicated(), "marker"]):
        raise SpecError(f"The protocol has two rows for {listing(twice)}. Keep one.")
    return {
        marker: {
            "times": typed.typed_times(times),
            "then_every": typed.typed_positive(every) if every.strip() else None,
        }
        for marker, times, every in rows.itertuples(index=False)
    }
