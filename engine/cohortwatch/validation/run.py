"""Carrying out an analysis: fit, then validate."""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any, cast

from cohortwatch.analysis.file import Analysis
from cohortwatch.analysis.plan import Plan
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.follow_up import follow_up_time
from cohortwatch.cohort.lazy_history import LazyHistory
from cohortwatch.errors import CohortwatchError, DataError, SpecError
from cohortwatch.memory import exhaustion_explained
from cohortwatch.models.abilities import check_times_for
from cohortwatch.models.comparator import comparator_spec, entry_values_filled
from cohortwatch.models.misses import for_model, with_prompting_scans
from cohortwatch.models.new_data import check_against
from cohortwatch.models.reach import reach
from cohortwatch.models.registry import FAMILIES, complete_cases, fit_model, needs_for
from cohortwatch.models.resampling import Fitted, Request
from cohortwatch.models.soundness import check_soundness, few_events_notes
from cohortwatch.models.spec import ModelSpec
from cohortwatch.numerics.survival import TIED
from cohortwatch.parallel import Progress, part_of, quiet
from cohortwatch.validation.affording import affordable_workers
from cohortwatch.validation.failed_checks import with_checks
from cohortwatch.validation.folds import assign_folds
from cohortwatch.validation.planning import completed, followed_until
from cohortwatch.validation.predicting import requests_for, windows_for
from cohortwatch.validation.result import Run, Validation
from cohortwatch.validation.screening_run import check_screening, with_screening
from cohortwatch.validation.validate import validate
from cohortwatch.version import __version__


@exhaustion_explained()
def execute(
    analysis: Analysis,
    cohort: Cohort,
    external: Cohort | None = None,
    workers: int = 1,
    progress: Progress = quiet,
    compare: bool = True,
    earlier: Run | None = None,
    keep: Callable[[Run], object] = lambda run: None,
) -> Run:
    """With `compare`, a marker model is validated beside a model of the values at entry alone.

    earlier: a run of the same model on the same cohort, whose fit is used if this release made it.
    keep: is given the run without its plan before a validation starts, which may be long or fail.
    """
    spec, plan = with_prompting_scans(analysis.model, cohort), analysis.plan
    eligible = for_model(spec, cohort)
    cohort = complete_cases(spec, eligible)
    notes = cohort.omissions()
    if plan and plan.method == "external":
        external = complete_cases(spec, for_model(spec, _matching(external, cohort)))
        check_against(needs_for(spec, cohort), spec, external)
        check_times_for(spec, external)
        of_external = [f"External cohort. {sentence}" for sentence in external.omissions()]
    else:
        external, of_external = None, []
    if plan and plan.method:
        # Folds that cannot be drawn are refused before the fit, which may be slow.
        assign_folds(plan, eligible, analysis.seed)
    if plan and spec.updates:
        check_screening(spec, plan, cohort if external is None else external)
    workers = affordable_workers(spec, cohort, plan, cohort if external is None else external, workers)
    check_soundness(spec, cohort, eligible)
    if earlier and _serves(earlier, cohort):
        fitted = Fitted(earlier.fit, cohort, analysis.seed, earlier.seconds["fit"], eligible)
    else:
        fitted = _described(_fit(spec, cohort, analysis.seed, eligible, part_of(progress, 0, 0.2 if plan else 1)))
    alone = analysis.without_plan()
    run = Run(alone.run_id, alone, fitted.fit, seconds={"fit": fitted.seconds, "validate": 0.0}, notes=tuple(notes))
    if plan is None:
        return run
    keep(run)
    run = replace(run, id=analysis.run_id, analysis=analysis, notes=(*notes, *of_external))
    with (cohort if external is None else external).labels_in_errors():
        return _validated(run, fitted, plan, external, workers, progress, compare)


def _serves(earlier: Run, cohort: Cohort) -> bool:
    """A recalibration or a loaded fit has no time of fitting, and a fit from before an erasure has more people."""
    same_people = earlier.fit.summary.subjects == len(cohort)
    return earlier.version == __version__ and "fit" in earlier.seconds and same_people


def _validated(
    run: Run, fitted: Fitted, plan: Plan, external: Cohort | None, workers: int, progress: Progress, compare: bool
) -> Run:
    spec, cohort, seconds = run.analysis.model, fitted.cohort, dict(run.seconds)
    started = perf_counter()
    plan = completed(plan, spec, cohort) if external is None else _within_reach(plan, fitted, external)
    validated = 0.35 if plan.subsets else 0.88
    validation, comparator = validate(fitted, plan, external, workers, part_of(progress, 0.2, validated)), None
    seconds["validate"] = perf_counter() - started
    if spec.updates:
        started = perf_counter()
        validation = with_screening(validation, fitted, plan, external, workers, part_of(progress, validated, 0.9))
        seconds["screening"] = perf_counter() - started
    if compare and spec.updates:
        started = perf_counter()
        try:
            steps = part_of(progress, 0.9, 1, "Comparator. ")
            comparator = _compared(fitted, validation, plan, external, workers, steps)
        except CohortwatchError as error:
            validation = replace(validation, notes=(*validation.notes, f"No baseline-only comparator. {error}"))
        seconds["comparator"] = perf_counter() - started
    scored = cohort if external is None else external
    validation = with_checks(validation, comparator, scored, calibrated=scored.question.sampling == "cohort")
    return replace(run, validation=validation, comparator=comparator, seconds=seconds)


def _fit(spec: ModelSpec, cohort: Cohort, seed: int, eligible: Cohort | None, progress: Progress = quiet) -> Fitted:
    FAMILIES[spec.family].load()
    started = perf_counter()
    fit = fit_model(spec, cohort, seed, progress)
    return Fitted(fit, cohort, seed, perf_counter() - started, eligible)


def _described(fitted: Fitted) -> Fitted:
    """With what its summary says of the cohort, which no refit needs."""
    fit, cohort = cast(Any, fitted.fit), fitted.cohort
    follow_up = follow_up_time(cohort) if cohort.timed else None
    notes = (*fit.summary.notes, *few_events_notes(fit.spec, fit.summary))
    facts = {"question": cohort.question, "follow_up": follow_up, "reach": reach(fit, cohort), "notes": notes}
    return replace(fitted, fit=fit.model_copy(update={"summary": fit.summary.model_copy(update=facts)}))


def _within_reach(plan: Plan, fitted: Fitted, external: Cohort) -> Plan:
    """The plan completed for another cohort, which may have been followed for longer than the model's own."""
    fit, own = fitted.fit, fitted.cohort
    if fit.spec.by_class or fit.summary.borrowed:
        return completed(plan, fit.spec, external)
    plan = completed(plan, fit.spec, external, until=min(followed_until(own), reach(fit, own)))
    # On the clock of an origin, how far a risk reaches depends on where each person starts, and the fit itself says.
    last, asked = own.outcomes["end"].max(), min(plan.as_of) + max(plan.horizons)
    if max(asked, max(plan.as_of) + min(plan.horizons)) > last * (1 + TIED) and not own.question.origin:
        raise SpecError(
            f"The horizon is past follow-up: the data behind this model end at {last:g} {own.about.time_unit}. Choose "
            "shorter `horizons` or an earlier `as_of`."
        )
    return plan


def _compared(
    fitted: Fitted, own: Validation, plan: Plan, external: Cohort | None, workers: int, progress: Progress
) -> Validation:
    model, source = fitted.fit.spec, fitted.cohort
    spec = comparator_spec(model, source)
    cohort = entry_values_filled(spec, model, source, source)
    scored = cohort if external is None else entry_values_filled(spec, model, external, source)
    request = requests_for(model, plan, scored)["risks"].about(own.risks["id"].unique())
    history = LazyHistory(replace(scored, measurements=scored.measurements.iloc[:0]), request.history.rows)
    asked = {"risks": Request(history, request.horizons)}, windows_for(model, plan, scored)
    # The scans stay, since they say who had the event.
    scans = cohort.measurements[cohort.measurements["marker"].isin(cohort.scans.names if cohort.scans else [])]
    baseline = _fit(spec, replace(cohort, measurements=scans), fitted.seed, fitted.eligible)
    result = validate(baseline, plan, external and scored, workers, progress, asked)
    if result.risks["id"].nunique() < own.risks["id"].nunique():
        raise DataError(f"It could not score the same people. {result.notes[0]}")
    notes = [f"Baseline-only comparator: {spec.title} of {spec.covariates}."]
    if any(source.covariates[name].isna().any() for name in cohort.covariates):
        notes.append("In it, the median stands in for a marker that was not measured at entry.")
    return replace(result, notes=(*notes, *(note for note in result.notes if note not in own.notes)))


def _matching(external: Cohort | None, cohort: Cohort) -> Cohort:
    if external is None:
        raise SpecError("External validation needs a second cohort. Name it in [validate.cohort].")
    for what, own, other in (
        ("unit of time", cohort.about.time_unit, external.about.time_unit),
        ("event of interest", cohort.event, external.event),
    ):
        if own != other:
            raise SpecError(f"The external cohort's {what} is '{other}', but the model's is '{own}'. Make them agree.")
    return external
