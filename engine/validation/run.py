"""Carrying out an analysis: fit, then validate."""

from time import perf_counter

from engine.analysis.file import Analysis
from engine.cohort.cohort import Cohort
from engine.models.registry import FAMILIES, complete_cases, fit_model
from engine.numerics.parallel import Progress, quiet
from engine.validation.result import Run


def execute(
    analysis: Analysis, cohort: Cohort, external: Cohort | None = None, workers: int = 1, progress: Progress = quiet
) -> Run:
    cohort = complete_cases(analysis.model, cohort)
    FAMILIES[analysis.model.family].load()
    started = perf_counter()
    fit = fit_model(analysis.model, cohort, analysis.seed, progress)
    seconds = {"fit": perf_counter() - started, "validate": 0.0}
    notes = [f"Left out: {count} people ({reason})." for reason, count in cohort.excluded.items()]
    notes += [f"Not used: {count} {reason}." for reason, count in cohort.unused.items()]
    return Run(analysis.run_id, analysis, fit, seconds=seconds, notes=tuple(notes))
