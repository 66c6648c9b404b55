"""Validating one fit by a plan."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from cohortwatch.analysis.plan import Plan
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.groups import levels_of
from cohortwatch.errors import people
from cohortwatch.models.contract import CASE_SHARE
from cohortwatch.models.resampling import NEVER_HELD_OUT, Fitted, Request, held_out
from cohortwatch.models.soundness import separated_in_folds
from cohortwatch.models.spec import ModelSpec
from cohortwatch.parallel import Progress, part_of, quiet
from cohortwatch.validation.folds import MOST_SITES, folds_for, sites_of
from cohortwatch.validation.interval_censoring import model_weighted
from cohortwatch.validation.metrics import auc, brier
from cohortwatch.validation.optimism import corrected, optimism
from cohortwatch.validation.predicting import MOST_VISITS, requests_for, visit_gap, windows_for
from cohortwatch.validation.result import METRIC_COLUMNS, WITHOUT_FOLDS, Validation
from cohortwatch.validation.sample import LandmarkWindow, ScoredSample, samples_at
from cohortwatch.validation.scoring import certainty_notes, curve_tables, metrics_table
from cohortwatch.validation.sites import site_tables
from cohortwatch.validation.transfer import transfer


def validate(
    fitted: Fitted,
    plan: Plan,
    external: Cohort | None = None,
    workers: int = 1,
    progress: Progress = quiet,
    asked: tuple[Mapping[str, Request], list[LandmarkWindow]] | None = None,
) -> Validation:
    """By a completed plan. `asked` puts another model's requests and windows in place of this one's own."""
    spec, scored = fitted.fit.spec, fitted.cohort if external is None else external
    requests, windows = asked or (requests_for(spec, plan, scored), windows_for(spec, plan, scored))
    notes: list[str] = []
    if plan.method in WITHOUT_FOLDS:
        progress(0, "Predicting")
        predicted = {name: one.of(fitted.fit, bands=name == "risks" and not asked) for name, one in requests.items()}
        predicted = {name: table.assign(fold=NEVER_HELD_OUT) for name, table in predicted.items()}
    else:
        steps = part_of(progress, 0, 0.7 if plan.method == "by-site" else 1)
        predicted, notes = held_out(fitted, folds_for(fitted, plan), requests, workers, steps)
        notes += separated_in_folds(spec, scored, folds_for(fitted, plan))

    risks = predicted["risks"]
    samples = samples_at(risks, scored, windows)
    metrics = metrics_table(windows, samples, external=plan.method in ("external", "split"))
    tables = curve_tables(windows, samples)
    if "curves" in predicted:
        weighted = list(_model_weighted(predicted["curves"], scored, windows, samples))
        metrics = pd.concat([metrics, pd.DataFrame(weighted, columns=METRIC_COLUMNS)]) if weighted else metrics
        metrics = metrics.reset_index(drop=True)
    if plan.method == "bootstrap":
        found, notes = optimism(fitted, requests["risks"], windows, plan.resamples, workers, progress)
        metrics, tables["optimism"] = corrected(metrics, found)
    by_site = not asked and plan.method in ("by-site", "external") and plan.site in ("site", *scored.covariates)
    if by_site and 1 < scored.values_by(plan.site).nunique() <= MOST_SITES:
        tables |= site_tables(windows, samples, levels_of(scored, plan.site))
    if plan.method == "by-site" and not asked:
        sites, steps = sites_of(scored, plan.site), part_of(progress, 0.7, 1)
        tables["transfer"], more = transfer(fitted, sites, requests["risks"], windows, workers, steps)
        notes += more
    if spec.by_class and set(plan.horizons) - {window.horizon for window in windows}:
        notes.append("`horizons` is not used: this model answers its own question, which `horizon` in [model] sets.")
    if beyond := risks.loc[risks["risk"].isna(), "id"].nunique():
        notes.append(f"Not scored at some times, the horizon lying past the model's follow-up: {people(beyond)}.")
    notes += _unscored(requests["risks"], plan, scored) + _unjudged(windows, samples, scored.about.time_unit)
    notes += [*certainty_notes(metrics), *_caveats(spec, risks, windows, scored)]
    visit_risks = predicted.get("visits", risks if spec.updates else risks.iloc[:0])
    return Validation(str(plan.method), risks, visit_risks, metrics, tables, tuple(notes))


def _model_weighted(
    curves: pd.DataFrame, cohort: Cohort, windows: list[LandmarkWindow], samples: list[ScoredSample]
) -> Iterator[tuple[object, ...]]:
    for window, sample in zip(windows, samples, strict=True):
        if not len(sample) or not sample.weights.reached:
            continue
        lines = curves[curves["as_of"] == window.as_of]
        incidence, any_cause = (
            one.groupby(["id", "horizon"])["risk"].sum().unstack().loc[cohort.ids[sample.subject]]
            for one in (lines[lines["outcome"] == cohort.event], lines)
        )
        times = incidence.columns.to_numpy(float)
        weights = model_weighted(sample.follow_up, window.horizon, times, incidence.to_numpy(), any_cause.to_numpy())
        yield "auc_model_weighted", *window, *auc(sample.risk, weights).confidence_interval()
        yield "brier_model_weighted", *window, *brier(sample.risk, weights).confidence_interval()


def _caveats(spec: ModelSpec, risks: pd.DataFrame, windows: list[LandmarkWindow], cohort: Cohort) -> Iterator[str]:
    ends = cohort.outcomes.loc[cohort.outcomes["cause"] == cohort.event, "end"]
    sampled = cohort.question.sampling == "case-control" and not spec.target(cohort.question).score
    if spec.by_class and sampled and (ends < max(window.start for window in windows)).any():
        yield (
            "A case-control sample cannot tell what it means to have stayed free of the event so far, while only such "
            "people are scored. The later risks therefore run high."
        )
    if spec.updates and (gap := visit_gap(spec, cohort)):
        yield (
            f"For people with over {MOST_VISITS} visits, alarms are judged at the first in each {gap:g} "
            f"{cohort.about.time_unit} and at the last. Every value still counts in the risks, but an alarm can be "
            "seen that much late, and a briefer one missed, whether true or false."
        )
    if CASE_SHARE in risks:
        yield (
            "A diagnosis without a grade counts as an event by its chance of being one, judged from the graded "
            "diagnoses. The number of events is of those with a known grade."
        )


def _unscored(request: Request, plan: Plan, cohort: Cohort) -> list[str]:
    rows, unit = request.history.rows, cohort.about.time_unit
    if not plan.as_of:
        lacking = len(cohort) - rows["id"].nunique()
        return [f"Not scored: {people(lacking)} without a value of the model's markers."] if lacking else []
    counts = {as_of: len(cohort.at_risk(as_of)) - (rows["as_of"] == as_of).sum() for as_of in plan.as_of}
    where = ", ".join(f"{people(count)} at {as_of:g} {unit}" for as_of, count in counts.items() if count)
    return [f"Not scored, having no marker value by then: {where}."] if where else []


def _unjudged(windows: list[LandmarkWindow], samples: list[ScoredSample], unit: str) -> list[str]:
    pairs = list(zip(windows, samples, strict=True))
    past = sorted({window.start + window.horizon for window, one in pairs if not one.weights.reached})
    few = sum(one.weights.reached and not one.weights.enough for _, one in pairs)
    notes = [
        f"Nobody is followed to {end:g} {unit}, so risks by then cannot be scored." for end in past if np.isfinite(end)
    ]
    return notes + (
        [f"Too few events to tell how accurate the model is at {few} of {len(pairs)} times."] if few else []
    )
