"""Risks computed elsewhere, set beside the models on the Accuracy page. They are never stored."""

from dataclasses import replace

import streamlit as st

from cohortwatch.errors import CohortwatchError
from cohortwatch.importing.formats import EXTENSIONS, read_sheets
from cohortwatch.importing.sheets import as_table
from cohortwatch.validation.comparing import Comparison
from cohortwatch.validation.given import score_given
from cohortwatch.validation.sample import LandmarkWindow, windows_of
from pages.widgets.text import message, plain
from pages.widgets.view import View

TITLE = "Computed elsewhere"


def with_given_risks(view: View, comparison: Comparison, window: LandmarkWindow) -> Comparison:
    key, cohort = f"given risks.{view.snapshot.cohort}", comparison.cohort
    with st.expander("Add risks computed elsewhere, such as a published score's"):
        st.caption(
            "A table with the columns id and risk (from 0 to 1), for the prediction chosen above; or with as_of and "
            "horizon too, for several. It is scored on these people, and is not saved."
        )
        ranks_only = st.checkbox("It is a score on another scale: judge it by its ranks only", key=f"{key} by rank")
        if not (file := st.file_uploader("The risks", EXTENSIONS, key=key)):
            return comparison
        try:
            sheet = read_sheets(file.name, file.getvalue(), ["id"])[0]
            # The risks stay those of the prediction that was shown when they were uploaded.
            meant = st.session_state.setdefault(f"{key}.{file.file_id}", window)
            as_of, horizon = (None if sheet.find(name) else time for name, time in meant._asdict().items())
            given = score_given(as_table(sheet), cohort, as_of, horizon, ranks_only)
        except CohortwatchError as error:
            st.error(message(error))
            return comparison
        if window.key not in {one.key for one in windows_of(given.metrics)}:
            st.warning("The file has no risks for the prediction chosen above. Choose one that it has.")
            return comparison
        st.caption(plain(" ".join(given.notes)))
    return replace(comparison, given={**comparison.given, TITLE: given})
