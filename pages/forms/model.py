"""The controls that make an Analysis."""

from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.analysis.idle_settings import refuse_idle_settings
from cohortwatch.analysis.plan import Plan
from cohortwatch.base import checked
from cohortwatch.cohort.clock import possible_origins
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.records import AT_ENTRY
from cohortwatch.errors import SpecError, people
from cohortwatch.formula.formulas import quoted
from cohortwatch.models.imaging import possible_imaging
from cohortwatch.models.registry import FAMILIES, suitable_families
from cohortwatch.models.scans import usual_imaging
from cohortwatch.models.spec import CHOICE_SETTINGS, Marker, ModelSpec
from cohortwatch.store.cached import cohort_of
from cohortwatch.validation.planning import default_plan
from pages.forms.marker_ranking import ranking_controls, ranking_request
from pages.widgets.draft import kept_in_address
from pages.widgets.settings_form import settings_form
from pages.widgets.text import plain
from pages.widgets.time_scale import origin_menu
from pages.widgets.view import View


def model_form(view: View) -> Analysis | None:
    """None until enough is chosen."""
    key = f"model.{view.snapshot.cohort}.{view.question_name}"
    with kept_in_address(f"{key}."):
        return _analysis(view, key)


def _analysis(view: View, key: str) -> Analysis | None:
    about, columns = view.snapshot.about, st.columns(3)
    menu = columns[0].container()
    question = view.question.model_copy(update={"origin": _origin(view, columns[0], key)})
    cohort = cohort_of(view.store, view.snapshot.id, question)
    families = suitable_families(cohort)
    fitted = [entry.analysis.model.family for entry in view.runs if entry.analysis.model.family in families]
    # The recommended family is always the start. Where it does not suit, the last one fitted is the better guess.
    fitted = [] if FAMILIES[families[0]].spec.for_names_alone else fitted
    family = menu.selectbox(
        "Kind of model",
        families,
        families.index(fitted[0]) if fitted else 0,
        format_func=lambda name: FAMILIES[name].spec.title,
        key=f"{key}.family",
    )
    kind = FAMILIES[family].spec
    menu.caption(kind.purpose)
    over_time = bool(kind.marker_settings)
    names = []
    usable = kind.usable_markers(cohort)
    markers_key = f"{key}.markers.{len(usable)}"
    if over_time:
        usual = kind.usual_markers(cohort)
        names = columns[1].multiselect("Biomarkers", usable, usual, about.name, key=markers_key)
    imaging = _imaging(view, columns[1], names, key) if kind.takes_imaging() else []
    offered = [name for name in cohort.covariates if not (over_time and name.endswith(AT_ENTRY))]
    covariates = columns[2 if over_time else 1].multiselect(
        "Allow for" if over_time else "Predictors",
        offered,
        [name for name in offered if name.lower() in kind.usual_covariates and name != question.origin],
        about.name,
        key=f"{key}.covariates.{over_time}.{kind.usual_covariates}.{question.origin}",
    )
    formula = " + ".join(map(quoted, covariates)) or "1"
    if kind.plans_biopsies and len(candidates := [name for name in usable if name not in imaging]) > 1:
        request = ranking_request(view, candidates, formula)
        ranking_controls(view, request, partial(st.session_state.__setitem__, markers_key))
    changing = _changing(view, columns[2], names, key) if "last" in kind.abilities else []
    if not (names if over_time else covariates or changing):
        st.caption("Choose at least one biomarker." if over_time else "Choose at least one predictor.")
        return None
    impute = _impute(cohort, covariates, key)
    with st.expander("Advanced"):
        markers = [_marker(view, name, kind, f"{key}.{family}.{name}") for name in names]
        st.markdown("**Model**")
        formula = " + ".join(term for term in (formula, *changing) if term != "1") or "1"
        start = {"covariates": formula, "impute": impute}
        settings = settings_form(
            kind, start, f"{key}.{family}", skip=("markers", "imaging", *([] if imaging else ["imaging_accuracy"]))
        )
        spec = checked(kind, settings | {"markers": markers, "imaging": imaging}, "The model")
        st.markdown("**Validation**")
        plan = _plan(view, spec, f"{key}.{family}.plan")
        seed = st.number_input("Seed", 0, value=1, key=f"{key}.seed", width=200)
    stored = CohortSpec.stored(view.snapshot.id, question)
    analysis = checked(Analysis, {"cohort": stored, "model": spec, "validate": plan, "seed": seed})
    refuse_idle_settings(analysis, cohort)
    return analysis


def _origin(view: View, column: DeltaGenerator, key: str) -> str:
    offered = possible_origins(view.cohort.covariates, view.snapshot.about) if view.cohort.timed else []
    return origin_menu(column, offered, view.question.origin, view.snapshot.about, f"{key}.origin")


def _changing(view: View, column: DeltaGenerator, markers: list[str], key: str) -> list[str]:
    """As terms of a formula."""
    if not (offered := [name for name in view.cohort.markers if name not in markers]):
        return []
    chosen = column.multiselect(
        "Allow for the latest value of",
        offered,
        format_func=view.snapshot.about.name,
        key=f"{key}.changing.{offered}",
        help="Something that changes between visits, such as a drug. A risk takes its last value to stay as it is.",
    )
    return [f"last({quoted(name)})" for name in chosen]


def _impute(cohort: Cohort, covariates: list[str], key: str) -> bool:
    lacking = int(cohort.covariates[covariates].isna().any(axis=1).sum())
    return bool(lacking) and st.checkbox(
        f"Keep the {people(lacking)} with a blank among these, by imputing it",
        True,
        key=f"{key}.impute",
        help="Otherwise they are left out, and get no risk. Imputing makes the fit about ten times as slow.",
    )


def _imaging(view: View, column: DeltaGenerator, markers: list[str], key: str) -> list[str]:
    offered = [name for name in possible_imaging(view.cohort) if name not in markers]
    if not offered:
        return []
    return column.multiselect(
        "Imaging",
        offered,
        [name for name in usual_imaging(view.cohort) if name in offered],
        view.snapshot.about.name,
        key=f"{key}.imaging.{len(offered)}",
        help="Scores that tell whether the event has already happened unseen, such as PRECISE or PI-RADS.",
    )


def _marker(view: View, name: str, kind: type[ModelSpec], key: str) -> dict[str, Any]:
    st.markdown(f"**{plain(view.snapshot.about.name(name))}**")
    start = dict(kind.propose_marker(view.cohort, name))
    choose = start["choose"] and st.multiselect(
        "Choose from the data",
        kind.choices,
        start["choose"],
        key=f"{key}.choose",
        help="Remove one to set it yourself.",
    )
    settled = {name for choice in choose for name in CHOICE_SETTINGS[choice]}
    skip = set(Marker.model_fields) - set(kind.marker_settings) | settled | {"choose"}
    kept = {name: value for name, value in start.items() if name in skip}
    return kept | settings_form(Marker, start, key, skip) | {"choose": choose}


def _plan(view: View, spec: ModelSpec, key: str) -> dict[str, Any] | None:
    if not st.checkbox("Measure accuracy", True, key=f"{key}.on"):
        return None
    start = dict(default_plan(spec, view.cohort))
    plans = (entry.analysis.plan for entry in view.runs if entry.analysis.cohort.snapshot == view.snapshot.id)
    # Models are compared on the same folds, so those of the first one fitted to these data are kept.
    start["folds"] = next((one.folds for one in plans if one and one.method in (None, "k-fold")), start["folds"])
    plan = settings_form(Plan, start, key, skip=("cohort",))
    if plan.get("method", "k-fold") != "k-fold" and plan.get("folds") == start["folds"]:
        # They were only proposed, and would be refused as a setting that does nothing.
        del plan["folds"]
    if plan.get("method") == "external":
        raise SpecError("Fit with another method first. The Accuracy page then validates the model on another cohort.")
    return plan
