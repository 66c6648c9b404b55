"""Choosing the models that stand beside one, and the landmark; and scoring those that need it."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import streamlit as st

from cohortwatch.actions.comparing import Scoring, needed_scoring, obstacle, scoring_job, start_scoring
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.present.accuracy.summary import COMPARATOR, default_window, window_title
from cohortwatch.store.cached import run_of, scored_cohort
from cohortwatch.store.database import Store
from cohortwatch.store.runs import load_scoring
from cohortwatch.store.settings import model_names
from cohortwatch.validation.comparing import Comparison, comparable, same_but_for_method
from cohortwatch.validation.result import Run, Validation
from cohortwatch.validation.sample import LandmarkWindow, windows_of
from cohortwatch.words import model_kind
from pages.widgets import address, jobs, typed
from pages.widgets.text import plain
from pages.widgets.view import View

MOST_OTHERS = 4
BASELINE, ANOTHER_TIME = "baseline", "another"


def choose_others(view: View, run: Run) -> list[str]:
    """The ids of any other models of the question, and BASELINE for the run's own comparator."""
    options = {BASELINE: COMPARATOR} if run.comparator else {}
    options |= view.run_titles(lambda entry: entry.id != run.id)
    variants = [
        entry.id
        for entry in reversed(view.runs)
        if entry.analysis.model.family == run.analysis.model.family
        and same_but_for_method(run, other := run_of(view.store, entry.id))
        and comparable(run, other)
    ]
    placeholder = "Choose models" if options else "There is no other model"
    return address.choose_many(
        "Beside", "with", options, [BASELINE, *variants], placeholder=placeholder, max_selections=MOST_OTHERS
    )


def choose_time(view: View, run: Run) -> LandmarkWindow | None:
    """One of those at which the run was validated; None for another, which `another_time` asks for."""
    assert run.validation
    windows = {window.key: window for window in windows_of(run.validation.metrics)}
    names = {key: window_title(one, view.snapshot.about.time_unit) for key, one in windows.items()}
    usual = default_window(run.validation, None, list(windows.values())).key
    return windows.get(address.choose("Prediction", "when", names | {ANOTHER_TIME: "At another time"}, usual))


def another_time(view: View, run: Run) -> LandmarkWindow | None:
    """None until it is filled in."""
    unit, target = view.snapshot.about.time_unit, run.analysis.target
    first, second, _ = st.columns(3)
    with first:
        as_of = _time_in_address(f"Predict at ({unit} since entry)", "at", typed.typed_time)
    if target.by_class:
        return None if as_of is None else LandmarkWindow(as_of, (target.horizon or np.nan) - as_of)
    with second:
        horizon = _time_in_address(f"Looking ahead ({unit})", "ahead", typed.typed_positive)
    return None if as_of is None or horizon is None else LandmarkWindow(as_of, horizon)


def _time_in_address(label: str, name: str, read: Callable[[str], float]) -> float | None:
    key = f"time.{name}"
    st.session_state.setdefault(key, st.query_params.get(name, ""))
    time = typed.box(label, read, key)
    address.put(name, None if time is None else f"{time:.9g}")
    return time


def side_by_side(view: View, run: Run, others: Sequence[str], window: LandmarkWindow) -> Comparison | None:
    """Of those that have been scored at `window`, with a button for the rest. None while `run` is among the rest."""
    titles, own_windows = view.run_titles(), windows_of(run.validation.metrics) if run.validation else []
    # One scoring serves all of the run's own landmarks, so that moving between them asks for no more.
    is_own = window.key in {one.key for one in own_windows}
    shown: dict[str, Validation] = {}
    missing: list[Scoring] = []
    for other in (run_of(view.store, id) for id in (run.id, *others) if id != BASELINE):
        analysis = needed_scoring(run, other, window)
        if analysis and (reason := obstacle(run, other)):
            st.warning(plain(f"'{titles[other.id]}' is left out. {reason}"))
            continue
        if analysis and is_own:
            analysis = needed_scoring(run, other, None) or analysis
        parts = _scored(view.store, other.id, analysis.run_id) if analysis else vars(other)
        if analysis and not parts:
            missing.append((other.id, analysis))
        elif window.key not in {one.key for one in windows_of(parts["validation"].metrics)}:
            st.warning(plain(f"'{titles[other.id]}' is left out: it makes no such prediction. Choose another."))
        else:
            shown[other.id] = parts["validation"]
            if other is run and BASELINE in others and parts.get("comparator"):
                shown[BASELINE] = parts["comparator"]
    if missing:
        _offer_scoring(view, missing, [titles[id] for id, _ in missing])
    if run.id not in shown:
        return None
    return _comparison(
        scored_cohort(view.store, run), *zip(_short_names(view, list(shown)), shown.values(), strict=True)
    )


def _offer_scoring(view: View, missing: list[Scoring], titles: list[str]) -> None:
    job, which = scoring_job(missing), " and ".join(f"'{title}'" for title in titles)
    with st.container(border=True):
        st.markdown(plain(f"{which} must first be scored on the same data and folds, at this time."))
        if not jobs.is_running(view, job) and st.button("Score side by side", type="primary"):
            start_scoring(view.store, view.actor, missing, jobs.on_cluster(view))
            jobs.announce(view, job, f"Scoring of {which}")
            st.rerun()


def _short_names(view: View, ids: list[str]) -> list[str]:
    """Without their predictors, which crowd tables and legends, unless those are what tells two models apart."""
    given = model_names(view.store, view.snapshot.cohort)
    kinds = {entry.id: given.get(entry.id, model_kind(entry.analysis, view.snapshot.about)) for entry in view.runs}
    short, titles = [kinds.get(id, COMPARATOR) for id in ids], view.run_titles()
    return [name if short.count(name) == 1 else titles.get(id, name) for id, name in zip(ids, short, strict=True)]


def _scored(store: Store, run_id: str, scoring_id: str) -> dict[str, Validation]:
    """Kept in memory once it exists, so that the comparison made from it is too."""
    try:
        return _kept(store, store.generation(), run_id, scoring_id)
    except LookupError:
        return {}


@lru_cache(maxsize=8)
def _kept(store: Store, generation: int, run_id: str, scoring_id: str) -> dict[str, Validation]:
    if not (parts := load_scoring(store, run_id, scoring_id)):
        raise LookupError(scoring_id)
    return parts


@lru_cache(maxsize=4)
def _comparison(cohort: Cohort, *named: tuple[str, Validation]) -> Comparison:
    return Comparison(dict(named), cohort)
