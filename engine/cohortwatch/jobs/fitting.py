"""Running analyses of stored cohorts, and saving the runs."""

from collections.abc import Sequence

from joblib import cpu_count

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import short_id
from cohortwatch.errors import SpecError
from cohortwatch.jobs import process
from cohortwatch.models.contract import Recalibrates
from cohortwatch.models.registry import complete_cases
from cohortwatch.parallel import Progress, quiet
from cohortwatch.store.cached import cohort_of, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.runs import has_run, save_run
from cohortwatch.validation.result import Run
from cohortwatch.validation.run import execute


def run_stored(store: Store, analysis: Analysis, workers: int = 1, progress: Progress = quiet) -> str:
    """The id of the analysis's run, which is made unless the store has it."""
    if has_run(store, analysis.run_id):
        return analysis.run_id
    own, other = analysis.cohort, analysis.external
    cohort = cohort_of(store, str(own.snapshot), own.question)
    external = cohort_of(store, str(other.snapshot), other.question) if other else None
    if analysis.recalibrates:
        base = run_of(store, analysis.recalibrates).fit
        if not isinstance(base, Recalibrates):
            raise SpecError("That model cannot be recalibrated. Fit it again instead.")
        run = Run(analysis.run_id, analysis, base.recalibrated(complete_cases(analysis.model, cohort)))
    else:
        run = execute(analysis, cohort, external, workers, progress)
    save_run(store, run)
    return run.id


def start_runs(store: Store, analyses: Sequence[Analysis]) -> str:
    """Run analyses one after another in the background, and return the job's name."""
    job = short_id("".join(analysis.run_id for analysis in analyses))
    process.start(store, job, run_all, [analysis.model_dump(mode="json") for analysis in analyses])
    return job


def run_all(store: Store, request: list[dict], progress: Progress) -> None:
    for done, settings in enumerate(request):

        def overall(share: float, step: str, done: int = done) -> None:
            which = f"Model {done + 1} of {len(request)}: " if len(request) > 1 else ""
            progress((done + share) / len(request), which + step)

        run_stored(store, Analysis.model_validate(settings), cpu_count(), overall)
