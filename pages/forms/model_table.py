"""The Models page's table of several models."""

from functools import lru_cache

import streamlit as st

from cohortwatch.present.accuracy.summary import default_window, window_title
from cohortwatch.present.model_table import model_table_section
from cohortwatch.present.spreadsheets import csv_bytes
from cohortwatch.store.cached import fitted_cohort, run_of, scored_cohort
from cohortwatch.store.database import Store
from cohortwatch.validation.comparing import Comparison, comparable
from cohortwatch.validation.likelihoods import Candidate
from cohortwatch.validation.model_table import ModelTable
from cohortwatch.validation.result import Run
from pages.widgets import address, sections
from pages.widgets.text import plain
from pages.widgets.view import View

MOST_OTHERS = 7


def model_table(view: View, run: Run) -> None:
    titles, unit = view.run_titles(), view.snapshot.about.time_unit
    options = {id: title for id, title in titles.items() if id != run.id}
    if not options:
        st.info("Fit a second model to this question, and the two can be compared here.")
        return
    left, right = st.columns([2, 1])
    with left:
        newest = list(reversed(options))[:3]
        others = address.choose_many("Beside", "with", options, newest, max_selections=MOST_OTHERS)
    named = tuple((titles[id], id) for id in (run.id, *others))
    candidates, comparison = _compared(view.store, view.store.generation(), named)
    window = None
    if comparison and (windows := {one.key: one for one in comparison.windows}):
        usual = default_window(next(iter(comparison.given.values())), None, comparison.windows)
        with right:
            names = {key: window_title(one, unit) for key, one in windows.items()}
            window = windows[address.choose("Accuracy of the prediction", "when", names, usual.key)]
    table = ModelTable.of(candidates, comparison, window)
    sections.show(view, model_table_section(table, unit))
    if window is None or (comparison and len(comparison.given) < len(candidates)):
        st.caption(
            plain(
                "Accuracy is shown for models that were validated as the first was, on the same data, folds and times. "
                "The Accuracy page can score the others so."
            )
        )
    data = csv_bytes(table.frame.reset_index())
    sections.download(view, "Comparison as numbers", view.file_name("models compared", "csv"), data, "text/csv")


@lru_cache(maxsize=4)
def _compared(
    store: Store, generation: int, named: tuple[tuple[str, str], ...]
) -> tuple[dict[str, Candidate], Comparison | None]:
    runs = {title: run_of(store, id) for title, id in named}
    first = next(iter(runs.values()))
    candidates = {title: Candidate(run.fit, fitted_cohort(store, run)) for title, run in runs.items()}
    scored = {title: run.validation for title, run in runs.items() if run.validation and comparable(first, run)}
    return candidates, Comparison(scored, scored_cohort(store, first)) if scored else None
