"""A run's screening results: its alarms and, if the plan asks, those of every subset of its markers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, permutations
from time import perf_counter

import pandas as pd

from engine.analysis.model import ClassSpec, ModelSpec
from engine.analysis.plan import Plan
from engine.cohort.cohort import Cohort
from engine.errors import CohortwatchError, SpecError
from engine.models.registry import fit_model
from engine.numerics.parallel import Progress, part_of, quiet
from engine.validation import screening_tables
from engine.validation.lead_time import lead_curve, lead_table
from engine.validation.predicting import Fitted, held_out, requests_for
from engine.validation.result import Validation
from engine.validation.screening import Rule, Screening, Target, folds_of, screening_of

MOST_SUBSET_MARKERS = 6


def with_screening(
    validation: Validation,
    fitted: Fitted,
    plan: Plan,
    external: Cohort | None = None,
    workers: int = 1,
    progress: Progress = quiet,
) -> Validation:
    """Add the screening tables to the validation of a marker model by a completed plan."""
    spec, cohort = fitted.fit.spec, fitted.cohort if external is None else external
    rule, target = Rule.of(spec, plan), Target.of(spec, cohort, plan.alarm_for)
    if plan.subsets and len(spec.markers) > 1:
        risks, notes = _subset_risks(fitted, plan, external, workers, progress)
        tables = validation.tables | ({"subset_risks": pd.concat(risks, ignore_index=True)} if risks else {})
        validation = replace(validation, tables=tables, notes=(*validation.notes, *notes))
    # Someone without a subset's markers stays among its people, and gets no alarm from it.
    people, risks_of = folds_of(validation.visit_risks), risks_by_subset(spec, validation)
    models = {name: screening_of(table, cohort, target, people) for name, table in risks_of.items()}
    if not len(next(iter(models.values())).ids):
        return validation
    return replace(validation, tables=validation.tables | _tables(spec, models, rule, cohort))


def check_screening(spec: ModelSpec, plan: Plan, cohort: Cohort) -> None:
    """Refuse settings that `with_screening` would refuse, before a fit that may be slow."""
    Rule.of(spec, plan)
    Target.of(spec, cohort, plan.alarm_for)
    if plan.subsets:
        subsets_of(spec)


def subsets_of(spec: ModelSpec) -> dict[str, ModelSpec]:
    """The model with every choice of its markers, by name: itself first, then from the fewest markers up."""
    if len(spec.markers) > MOST_SUBSET_MARKERS:
        raise SpecError(f"Every subset can be compared for up to {MOST_SUBSET_MARKERS} markers. Choose fewer.")
    sizes = (len(spec.markers), *range(1, len(spec.markers)))
    specs = [spec.model_copy(update={"markers": some}) for size in sizes for some in combinations(spec.markers, size)]
    return {name_of(one): one for one in specs}


def rules_for(spec: ModelSpec, rule: Rule) -> list[Rule]:
    """The chosen rule, then the customary ones."""
    half = [Rule("cutoff", 0.5)] if isinstance(spec, ClassSpec) else []
    return list(dict.fromkeys([rule, *half, Rule("corner"), Rule("corner in sample")]))


def name_of(spec: ModelSpec) -> str:
    return " + ".join(marker.name for marker in spec.markers)


def subset(spec: ModelSpec, name: str) -> ModelSpec:
    return spec if name == name_of(spec) else subsets_of(spec)[name]


def risks_by_subset(spec: ModelSpec, validation: Validation) -> dict[str, pd.DataFrame]:
    """The risks at every visit of the model and of any subsets that were fitted with it."""
    risks = {name_of(spec): validation.visit_risks}
    if "subset_risks" in validation.tables:
        risks |= dict(iter(validation.tables["subset_risks"].groupby("model", sort=False)))
    return risks


def one_marker_added(specs: Mapping[str, ModelSpec]) -> Iterator[tuple[str, str]]:
    """The pairs of models of which the second has the first's markers and one more, from the smallest up."""
    markers = {name: {marker.name for marker in spec.markers} for name, spec in specs.items()}
    for fewer, more in permutations(sorted(specs, key=lambda name: len(markers[name])), 2):
        if markers[fewer] < markers[more] and len(markers[more] - markers[fewer]) == 1:
            yield fewer, more


def _subset_risks(
    fitted: Fitted, plan: Plan, external: Cohort | None, workers: int, progress: Progress
) -> tuple[list[pd.DataFrame], list[str]]:
    subsets, risks, notes = list(subsets_of(fitted.fit.spec).items())[1:], [], []
    for done, (name, spec) in enumerate(subsets):
        steps = part_of(
            progress, done / len(subsets), (done + 1) / len(subsets), f"Subset {done + 1} of {len(subsets)}. "
        )
        try:
            table, more = _visit_risks(spec, fitted, plan, external, workers, steps)
        except CohortwatchError as error:
            notes.append(f"The subset {name} is not compared. {error}")
        else:
            risks.append(table[["id", "as_of", "horizon", "outcome", "risk"]].assign(model=name))
            notes += [f"Subset {name}. {note}" for note in more]
    return risks, notes


def _visit_risks(
    spec: ModelSpec, whole: Fitted, plan: Plan, external: Cohort | None, workers: int, progress: Progress
) -> tuple[pd.DataFrame, list[str]]:
    started = perf_counter()
    fit = fit_model(spec, whole.cohort, whole.seed, part_of(progress, 0, 0.2))
    fitted = replace(whole, fit=fit, seconds=perf_counter() - started)
    scored = whole.cohort if external is None else external
    request = requests_for(spec, plan.model_copy(update={"as_of": ()}), scored)["risks"]
    if plan.method in ("apparent", "bootstrap", "external"):
        return request.of(fit), []
    tables, notes = held_out(fitted, whole.folds(plan), {"visits": request}, workers, part_of(progress, 0.2, 1))
    return tables["visits"], notes


def _tables(spec: ModelSpec, models: dict[str, Screening], rule: Rule, cohort: Cohort) -> dict[str, pd.DataFrame]:
    alarms, unit = {name: one.alarms(one.cutoffs(rule)) for name, one in models.items()}, cohort.about.time_unit
    by_class = isinstance(spec, ClassSpec)
    tables = {
        "alarms": _stacked({name: one.table() for name, one in alarms.items()}),
        "screening": screening_tables.classification_table(models, rules_for(spec, rule)),
        "screening_auc": screening_tables.discrimination_table(alarms, list(alarms) if by_class else []),
        "screening_roc": _stacked({name: screening_tables.roc_curve(one) for name, one in models.items()}),
        "screening_classes": _stacked({name: screening_tables.confusion(one) for name, one in alarms.items()}),
    }
    if len(models) > 1:
        pairs = one_marker_added({name: subset(spec, name) for name in models})
        tables["marker_added"] = screening_tables.changes_table(alarms, pairs)
    if cohort.timed:
        tables["lead_time"] = lead_table(alarms, unit)
        tables["lead_time_curve"] = _stacked({name: lead_curve(one, unit) for name, one in models.items()})
    return tables


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["model", None]).reset_index(level=0).reset_index(drop=True)
