"""Lead time: how early each set of markers raises the alarm, and at what cost in false alarms."""

from functools import lru_cache
from typing import Any

import streamlit as st

from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.analysis.plan import Plan
from cohortwatch.base import checked
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.registry import FAMILIES
from cohortwatch.present.lead_time import sorting, timing
from cohortwatch.present.lead_time.views import LeadTimeViews
from cohortwatch.store.cached import run_of, scored_cohort
from cohortwatch.store.runs import RunEntry
from cohortwatch.validation.comparing import comparable
from cohortwatch.validation.result import Run
from cohortwatch.validation.screening import USUAL_SPECIFICITY, CaseDefinition, Rule
from cohortwatch.validation.screening_run import MOST_SUBSET_MARKERS, model_names, name_of, subset
from cohortwatch.words import outcome_name
from pages.widgets import address, sections
from pages.widgets.jobs import start_fitting, watch_fitting
from pages.widgets.view import View

_OF_A_RUN = ("with", "alarm", "at", "hold", "for", "from", "to")
_RULES = {"cutoff": "At a fixed cutoff", "specificity": "Holding a specificity", "corner": "At the best balance"}

_views = lru_cache(maxsize=8)(LeadTimeViews.of)


def render(view: View) -> None:
    if not view.cohort.markers:
        st.info("This cohort has no markers measured over time, so no risk is updated and there is no lead time.")
        return
    top = st.container()
    watch_fitting(view)
    titles = view.run_titles(_updates_a_risk)
    if not titles:
        top.info("No validated model of markers answers this question yet. Choose markers here to compare them.")
        with top:
            _compare_form(view, None)
        return
    model, beside = st.columns([2, 3])
    with model:
        with_subsets = next((one.id for one in view.runs if one.analysis.plan and one.analysis.plan.subsets), None)
        run = run_of(view.store, address.choose("Model", "run", titles, with_subsets, resets=_OF_A_RUN))
    with beside:
        others = _choose_others(view, run, titles)
    with top.expander("Fit and compare every subset of some markers"):
        _compare_form(view, run)
    cohort = scored_cohort(view.store, run)
    rule, target = _choose_rule(run, cohort)
    _show(view, _views(tuple(others), cohort, rule, target))


def _updates_a_risk(entry: RunEntry) -> bool:
    return bool(entry.analysis.model.updates and entry.analysis.plan)


def _compare_form(view: View, run: Run | None) -> None:
    if not view.is_team:
        return
    start = run.analysis if run and not run.analysis.external else None
    given = {marker.name: marker for marker in start.model.markers} if start else {}
    family = start.model.family if start else next(name for name, one in FAMILIES.items() if one.spec.screens)
    kind = FAMILIES[family].spec
    usable = kind.usable_markers(view.cohort)
    chosen = st.multiselect(
        "Markers",
        usable,
        ([name for name in given if name in usable] or usable[:3])[:MOST_SUBSET_MARKERS],
        view.snapshot.about.name,
        max_selections=MOST_SUBSET_MARKERS,
        key=f"subsets.{view.snapshot.id}.{run and run.id}",
        help="Fitted as the model below is, or else by the screening classifier. Formulas are on the Models page.",
    )
    if not st.button("Compare every subset", type="primary", disabled=not chosen):
        return
    markers = [given.get(name) or kind.propose_marker(view.cohort, name) for name in chosen]
    tables: dict[str, Any] = start.model_dump() if start else {"model": {"family": family}, "validate": {}}
    tables["model"]["markers"], tables["validate"]["subsets"] = markers, True
    analysis = checked(Analysis, tables | {"cohort": CohortSpec.stored(view.snapshot.id, view.question)})
    for name in _OF_A_RUN:
        address.put(name, None)
    start_fitting(view, [analysis])
    st.rerun()


def _choose_others(view: View, run: Run, titles: dict[str, str]) -> list[tuple[str, Run, str]]:
    """Each chosen model's title, its run, and its name among that run's subsets."""
    assert run.validation
    about, spec = view.snapshot.about, run.analysis.model
    names = model_names(spec, run.validation)
    own = [(" + ".join(about.name(one.name) for one in subset(spec, name).markers), run, name) for name in names]
    options = {f"s{number}": one for number, one in enumerate(own[1:], 1)}
    subsets = list(options)
    for id, title in titles.items():
        if id != run.id and comparable(run, other := run_of(view.store, id)):
            options[id] = title, other, name_of(other.analysis.model)
    chosen = address.choose_many(
        "Beside",
        "with",
        {id: title for id, (title, _, _) in options.items()},
        subsets or list(options)[:3],
        placeholder="Choose models" if options else "No other model shares its folds",
        help="Subsets of its markers, and models that were validated on the same question, data and folds.",
    )
    first = own[0] if set(chosen) <= set(subsets) else (titles[run.id], *own[0][1:])
    return [first, *(options[id] for id in chosen)]


def _choose_rule(run: Run, cohort: Cohort) -> tuple[Rule, CaseDefinition]:
    spec, plan = run.analysis.model, run.analysis.plan or Plan()
    usual, target = Rule.of(spec, plan), CaseDefinition.of(spec, cohort, plan.alarm_for)
    how, where, what = st.columns(3)
    with how:
        kind = address.choose("Raise the alarm", "alarm", _RULES, usual.kind)
    with where:
        if kind == "cutoff":
            start = 100 * usual.value if usual.kind == kind else 50.0
            label = f"At this {run.analysis.target.word} (%)"
            rule = Rule("cutoff", address.slide(label, "at", 0.0, 100.0, start, 0.5, format="%g") / 100)
        elif kind == "specificity":
            start = 100 * (usual.value if usual.kind == kind else USUAL_SPECIFICITY)
            label, low = "Specificity (%)", min(50.0, start)
            rule = Rule(
                "specificity", address.slide(label, "hold", low, max(99.5, start), start, 0.5, format="%g") / 100
            )
        else:
            rule = Rule("corner")
    outcomes = run.fit.summary.outcomes
    if len(outcomes) > 1:
        with what:
            options = {str(number): outcome_name(name) for number, name in enumerate(outcomes)}
            chosen = address.choose_many("For", "for", options, [str(outcomes.index(name)) for name in target.events])
        target = CaseDefinition.of(spec, cohort, [outcomes[int(number)] for number in chosen] or target.events)
    return rule, target


def _show(view: View, views: LeadTimeViews) -> None:
    parts = {"lead": "Lead time", "sorting": "Sensitivity and ROC", "added": "Adding a marker", "cases": "Each case"}
    unavailable = ([] if views.cohort.timed else ["lead", "cases"]) + ([] if len(views.models) > 1 else ["added"])
    parts = {id: title for id, title in parts.items() if id not in unavailable}
    sections.show(view, views.heading())
    part = address.choose("Show", "show", parts, radio=True, label_visibility="collapsed")
    if not views.cohort.timed:
        st.info("Lead time needs the time of each diagnosis. Map a column to the end of follow-up on the Import page.")
    if part == "added":
        sections.show(view, *sorting.additions(views))
        _reclassified(view, views)
    elif part == "cases":
        sections.show(view, timing.cases(views, view.visible, lambda key: address.link("patient", patient=key)))
    else:
        sections.show(view, *(timing.lead_time(views) if part == "lead" else sorting.sorting(views)))
    sections.show(view, views.notes())


def _reclassified(view: View, views: LeadTimeViews) -> None:
    st.subheader("Who is called differently", anchor=False)
    names = {str(number): name for number, name in enumerate(views.models)}
    left, right = st.columns(2)
    with left:
        before = address.choose("From", "from", names, "1")
    with right:
        after = address.choose("To", "to", {id: name for id, name in names.items() if id != before})
    sections.show(view, sorting.reclassified(views, names[before], names[after], view.visible))
