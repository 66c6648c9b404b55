"""A form for a patient who is not in the cohort. What is typed stays in the session: no store, no address."""

from datetime import date
from typing import Any

import pandas as pd
import streamlit as st

from cohortwatch.clinic.patient import Patient, yes_no_markers
from cohortwatch.clinic.typed_patient import typed_patient
from cohortwatch.cohort.asking import AT_ENTRY
from cohortwatch.errors import DataError
from cohortwatch.models.registry import covariates_of
from cohortwatch.validation.result import Run
from pages.widgets.text import plain
from pages.widgets.view import View

WHEN, BIOPSY = " when", " biopsy"
BLANK_ROWS = 4


def patient_form(view: View, run: Run) -> Patient | None:
    """None until the form is filled in."""
    cohort, about, spec = view.cohort, view.cohort.about, run.analysis.model
    dated, key = cohort.people["entry_date"].notna().any(), f"typed.{view.snapshot.cohort}"
    needed = sorted(covariates_of(spec) & set(cohort.covariates))
    at_entry = [name.removesuffix(AT_ENTRY) for name in needed if name not in view.records.covariates]
    markers = list(dict.fromkeys([*(marker.name for marker in spec.markers), *at_entry]))
    with st.container(border=True):
        left, right = st.columns([1, 2], gap="large")
        with left:
            if dated:
                entry = st.date_input("Date of entry", None, date(1950, 1, 1), "today", key=f"{key}.entry")
            else:
                now = st.number_input(f"{about.time_unit.capitalize()} since entry", 0.0, value=None, key=f"{key}.now")
            covariates = {name: _covariate(view, name, key) for name in needed if name in view.records.covariates}
        with right:
            rows = _results(view, markers, dated, key)
    if None in (entry if dated else now, *covariates.values()):
        st.info("Fill in the boxes, and a row for each visit. Nothing that you type here is saved.")
        return None
    entry_date = pd.Timestamp(entry) if dated else None
    if dated:
        now = about.time_at(entry_date, date.today())
        rows[WHEN] = about.time_at(entry_date, rows[WHEN])
    visits = rows[[WHEN, *markers]].astype(float).dropna(subset=markers, how="all").rename(columns={WHEN: "time"})
    try:
        return typed_patient(cohort, covariates, visits, rows.loc[rows[BIOPSY].eq(True), WHEN], now, entry_date)
    except DataError as error:
        # It speaks only of what was typed, so someone outside the team may read it too.
        st.error(plain(error))
        return None


def _covariate(view: View, name: str, key: str) -> float | str | None:
    values, label = view.cohort.covariates[name], plain(view.cohort.about.axis(name))
    variable = view.cohort.about.variable(name)
    if variable.is_yes_no:
        return st.selectbox(label, (0.0, 1.0), None, variable.word, key=f"{key}.covariate.{name}")
    if values.dtype == float:
        return st.number_input(label, value=None, format="%g", step=1.0, key=f"{key}.covariate.{name}")
    levels = sorted(values[view.actor.visible(view.cohort.people)].dropna().unique())
    return st.selectbox(label, levels, index=None, key=f"{key}.covariate.{name}")


def _results(view: View, markers: list[str], dated: bool, key: str) -> pd.DataFrame:
    about, yes_no, column = view.cohort.about, yes_no_markers(view.cohort), st.column_config
    when = column.DateColumn("Date") if dated else column.NumberColumn(f"{about.time_unit.capitalize()} since entry")
    columns: dict[str, Any] = {WHEN: when} | {
        name: column.NumberColumn(about.axis(name) + " (1 yes, 0 no)" * (name in yes_no)) for name in markers
    }
    columns[BIOPSY] = column.CheckboxColumn("Negative biopsy", default=False) if view.cohort.by_biopsy else None
    kinds = dict.fromkeys(columns, "float") | {WHEN: "datetime64[ns]" if dated else "float", BIOPSY: "bool"}
    empty = pd.DataFrame(index=range(BLANK_ROWS), columns=list(columns)).assign(**{BIOPSY: False}).astype(kinds)
    st.caption("Results: a row for each visit. You can paste rows from a spreadsheet.")
    return st.data_editor(
        empty, column_config=columns, num_rows="dynamic", hide_index=True, placeholder="", key=f"{key}.{markers}"
    )
