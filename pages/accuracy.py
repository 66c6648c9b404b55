"""Accuracy: ROC, calibration and net benefit, between models and over time."""

from collections.abc import Sequence
from functools import lru_cache

import streamlit as st

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.groups import groupings
from cohortwatch.present.accuracy.details import Views
from cohortwatch.present.accuracy.summary import COMPARATOR, default_window, is_case_control, window_title
from cohortwatch.present.section import Section
from cohortwatch.store.cached import run_of, scored_cohort
from cohortwatch.validation.comparing import Comparison, comparable, same_but_for_method
from cohortwatch.validation.result import Run, Validation
from cohortwatch.words import model_kind
from pages.forms.validation import validation_form
from pages.widgets import address, sections
from pages.widgets.jobs import follow_fitting
from pages.widgets.text import plain
from pages.widgets.view import View

MOST_OTHERS = 4
_VIEWS = {"overview": "Overview", "time": "Over time", "decisions": "Decisions", "groups": "Subgroups"}


def render(view: View) -> None:
    follow_fitting(view)
    titles = view.run_titles()
    if not titles:
        st.info("No model answers this question yet. Fit one on the Models page, and its accuracy will be shown here.")
        return
    model, others, when = st.columns([4, 4, 3.4])
    with model:
        validated = next((entry.id for entry in view.runs if entry.analysis.plan), None)
        run = run_of(view.store, address.choose("Model", "run", titles, validated, resets=("with", "when")))
    if run.validation is None:
        st.info("This model has not been validated, so its accuracy is unknown.")
    else:
        with others:
            comparison = _choose_others(view, run, run.validation, titles)
        windows = {window.key: window for window in comparison.windows}
        names = {key: window_title(one, comparison.cohort.about.time_unit) for key, one in windows.items()}
        if not windows:
            st.info("These models were not validated at any one time in common. Compare fewer of them.")
            return
        with when:
            key = address.choose(
                "Prediction", "when", names, default_window(run.validation, None, comparison.windows).key
            )
        _show(view, run, Views(comparison, windows[key], is_case_control(run)))
    validation_form(view, run)


def _choose_others(view: View, run: Run, own: Validation, titles: dict[str, str]) -> Comparison:
    options = {"baseline": (COMPARATOR, run.comparator)} if run.comparator else {}
    shown = ["baseline"]
    for entry in view.runs:
        if entry.id != run.id and entry.analysis.plan and comparable(run, other := run_of(view.store, entry.id)):
            assert other.validation
            options[entry.id] = titles[entry.id], other.validation
            shown += [entry.id] * same_but_for_method(run, other)
    chosen = address.choose_many(
        "Beside",
        "with",
        {id: name for id, (name, _) in options.items()},
        shown,
        placeholder="Choose models" if options else "No other model shares its folds",
        help="Models that were validated on the same question, data and folds.",
    )
    if len(chosen) > MOST_OTHERS:
        st.caption(f"The first {MOST_OTHERS} are shown.")
    cohort = scored_cohort(view.store, run)
    names, validations = zip((titles[run.id], own), *(options[id] for id in chosen[:MOST_OTHERS]), strict=True)
    kinds = {entry.id: model_kind(entry.analysis) for entry in view.runs}
    short = _shortened(names, [kinds.get(id, COMPARATOR) for id in (run.id, *chosen[:MOST_OTHERS])])
    return _comparison(cohort, *zip(short, validations, strict=True))


def _shortened(titles: Sequence[str], kinds: Sequence[str]) -> list[str]:
    """Without their predictors, which crowd tables and legends, unless those are what tells two models apart."""
    return [kind if kinds.count(kind) == 1 else title for kind, title in zip(kinds, titles, strict=True)]


@lru_cache(maxsize=4)
def _comparison(cohort: Cohort, *named: tuple[str, Validation]) -> Comparison:
    return Comparison(dict(named), cohort)


def _show(view: View, run: Run, views: Views) -> None:
    assert run.validation
    cohort = views.comparison.cohort
    parts = _VIEWS | ({"transfer": "Between sites"} if "transfer" in run.validation.tables else {})
    part = address.choose("Show", "show", parts, radio=True, label_visibility="collapsed")
    if run.analysis.external:
        sections.show(view, Section("", f"Judged on: {cohort.about.title}."))
    ungraded = run.analysis.model.imputed_event
    if others := " or ".join(cause for cause in cohort.causes[1:] if cause != ungraded):
        st.caption(plain(f"The event here is {cohort.event}. Those with {others} instead count as without the event."))
    if part == "decisions":
        usual = max(round(100 * views.comparison.usual_cutoff(views.window)), 1)
        cutoff = address.slide("Flag at (%)", "cutoff", 1, 99, usual, 1, width=420)
        sections.show(view, *views.decisions(cutoff / 100))
    elif part == "groups" and (columns := groupings(cohort)):
        column = address.choose("Group by", "by", columns, width=420)
        sections.show(view, *views.subgroups(column, columns[column]))
    elif part == "groups":
        st.info("The cohort has no site or value at entry to group people by. Add one on the Import page.")
    else:
        sections.show(view, *{"overview": views.overview, "time": views.over_time, "transfer": views.transfer}[part]())
    notes = [*run.notes, *run.validation.notes, *(run.comparator.notes if run.comparator else ())]
    if views.comparison.narrowed:
        notes.insert(0, "Only the people whom every one of these models could score are counted.")
    sections.show(view, Section("", notes=notes))
