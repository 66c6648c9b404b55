"""Calculator: a person's risk over five years, and the screening interval that a tolerance allows."""

from functools import lru_cache
from typing import Any

import streamlit as st

from cohortwatch.actions.loading import mapped_cohorts
from cohortwatch.clinic.cautions import unapproved
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.screening_interval import Entry, YearlyRisks, entries, personal_risks, yearly_risks
from cohortwatch.models.contract import Fit
from cohortwatch.present.calculator import Targets, interval_section, range_warnings, targets_of
from cohortwatch.present.section import Section
from cohortwatch.store.cached import fitted_cohort, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.runs import RunEntry, list_runs
from cohortwatch.store.settings import load_questions
from cohortwatch.words import outcome_name
from pages.widgets import address, sections, typed
from pages.widgets.text import plain
from pages.widgets.view import View, Visitor, offer_cohort

ABREAST = 4
SCREENING_DEMO = "trials"


def opening(visitor: Visitor) -> dict[str, str]:
    """By cohort, a question with a model for the calculator: the cohort in use first, then the team's own, then demos.

    People whose event is found by biopsy are under surveillance, and have schedules in place of a screening interval.
    """
    snapshots = sorted(visitor.snapshots(), key=lambda one: one.loaded_at, reverse=True)
    cohorts = list(dict.fromkeys(one.cohort for one in snapshots))
    own = mapped_cohorts(visitor.store)
    in_use = address.chosen_so_far().get("cohort")
    found: dict[str, str] = {}
    for cohort in sorted(cohorts, key=lambda name: (name != in_use, name not in own, name != SCREENING_DEMO)):
        modelled = [entry.analysis.cohort.question for entry in list_runs(visitor.store, cohort) if _suits(entry)]
        for name, question in load_questions(visitor.store, cohort).items():
            if question in modelled and not question.observation.interval_censored:
                found.setdefault(cohort, name)
    return found


def _suits(entry: RunEntry) -> bool:
    return entry.analysis.model.at_entry_by_date and not entry.analysis.target.score


def _offer_another(view: View) -> None:
    for cohort, question in list(opening(view).items())[:1]:
        offer_cohort(view, cohort, question)


def render(view: View) -> None:
    if view.question.sampling != "cohort":
        st.info("A case-control sample gives no absolute risks, so it cannot set an interval. Choose another cohort.")
        _offer_another(view)
        return
    run = view.pick_run(_suits)
    if run is None:
        st.info(
            "The calculator needs a model of values at entry. On the Models page, fit a Cox model, a Fine-Gray model, "
            "a survival forest or a neural network to this question."
        )
        _offer_another(view)
        return
    if view.cohort.by_biopsy:
        st.info(
            "These patients are under surveillance, so the Patient page has their schedules. This is for screening."
        )
        _offer_another(view)
    sections.show(view, Section("", alerts=unapproved(view.approved, run.id)))
    fit = run.fit
    model, needed, everyone = _about_model(view.store, view.store.generation(), run.id)
    with st.container(border=True):
        values = _values(view, needed)
    left, middle, right = st.columns(3, gap="medium")
    with left:
        tolerance = address.slide(
            "Risk tolerance (%)", "tolerance", 0.25, 25.0, 2.0, 0.25, help="The most risk to run between two screens."
        )
    with right:
        targets = _targets(fit, view)
    with middle:
        names = {str(position): name for position, name in enumerate(targets)}
        target = names[address.choose("The tolerance applies to", "of", names, radio=True) if len(names) > 1 else "0"]
    if blank := [view.snapshot.about.name(name) for name, value in values.items() if value is None]:
        st.info(plain(f"Enter {' and '.join(blank)} to see the risk."))
        return
    warnings = range_warnings(needed, values, view.snapshot.about)
    sections.show(
        view, interval_section(personal_risks(model, values), everyone, targets, target, tolerance / 100, warnings)
    )
    st.caption(
        f"The model was fitted on {fit.summary.subjects:,} people, {fit.summary.events:,} of them known to have had "
        f"{plain(view.cohort.event)}. The Accuracy page shows how well it predicts. The values entered here are not "
        "saved, and are not in this page's address."
    )


@lru_cache(maxsize=8)
def _about_model(store: Store, generation: int, run_id: str) -> tuple[RiskModel, list[Entry], YearlyRisks]:
    run: Any = run_of(store, run_id)
    fitted = fitted_cohort(store, run)
    # A typed value that the model cannot take is refused by name.
    model = RiskModel.of(run.fit, fitted)
    return model, entries(run.fit, fitted), yearly_risks(model, fitted.covariates)


def _values(view: View, needed: list[Entry]) -> dict[str, Any]:
    """A person's values are plain widgets, so that they stay out of the address."""
    values: dict[str, Any] = {}
    for position, entry in enumerate(needed):
        if position % ABREAST == 0:
            columns = st.columns(ABREAST)
        label, column = view.snapshot.about.axis(entry.name), columns[position % ABREAST]
        key = f"calculator.{view.snapshot.cohort}.{entry.name}.{entry.levels}"
        if entry.levels:
            word = view.cohort.about.variable(entry.name).word
            values[entry.name] = column.selectbox(
                plain(label), entry.levels, entry.levels.index(entry.typical), word, key=key
            )
        else:
            hint = f"The model knows {entry.low:.4g} to {entry.high:.4g}."
            with column:
                values[entry.name] = typed.value_box(
                    label, view.cohort, entry.name, key, f"{entry.typical:g}", help=hint
                )
    return values


def _targets(fit: Fit, view: View) -> Targets:
    outcomes = fit.summary.outcomes
    if len(outcomes) == 1:
        return targets_of(outcomes[0], outcomes)
    names = {str(position): outcome_name(name) for position, name in enumerate(outcomes)}
    default = [str(outcomes.index(name)) for name in fit.spec.diagnoses(view.question.causes)]
    chosen = address.choose_many("Events that count as a diagnosis", "diagnoses", names, default)
    return targets_of(outcomes[0], [outcomes[int(position)] for position in chosen])
