"""Running analyses of stored cohorts, and saving the runs."""

from collections.abc import Sequence

from joblib import cpu_count

from cohortwatch.access.actor import Actor
from cohortwatch.analysis.file import Analysis
from cohortwatch.base import short_id
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import CohortwatchError, SpecError
from cohortwatch.jobs import process
from cohortwatch.models.contract import Recalibrates
from cohortwatch.models.registry import FAMILIES, complete_cases
from cohortwatch.numerics.kernels import compile_declared
from cohortwatch.parallel import Progress, part_of, quiet
from cohortwatch.schedules.search import load_search
from cohortwatch.store.audit import record
from cohortwatch.store.cached import cohort_of, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.runs import drop_superseded, has_run, list_runs, save_run
from cohortwatch.store.settings import model_names, save_model_name
from cohortwatch.store.snapshots import find_snapshot
from cohortwatch.validation.result import Run
from cohortwatch.validation.run import execute
from cohortwatch.workers import keep_ready

LONGEST_MODEL_NAME = 60
# Each holds some 300 MB for as long as the server runs.
MOST_WAITING_WORKERS = 4


def run_stored(store: Store, actor: Actor, analysis: Analysis, workers: int = 1, progress: Progress = quiet) -> str:
    """The id of the analysis's run, which is made unless the store has it.

    While it is validated, and for good if that fails, the fit stands in the store as a run without a plan.
    """
    name = permitted_cohort(store, actor, analysis)
    if has_run(store, analysis.run_id):
        return analysis.run_id
    cohort, external = stored_cohorts(store, analysis)
    earlier, kept = _with_the_same_fit(store, name, analysis), list[Run]()

    def keep(alone: Run) -> None:
        if not (earlier and alone.fit is earlier.fit):
            _save(store, actor, name, alone, named_as=analysis.run_id, did="began to validate")
            kept.append(alone)

    if analysis.recalibrates:
        base = run_of(store, analysis.recalibrates).fit
        if not isinstance(base, Recalibrates):
            raise SpecError("That model cannot be recalibrated. Fit it again instead.")
        with cohort.labels_in_errors():
            run = Run(analysis.run_id, analysis, base.recalibrated(complete_cases(analysis.model, cohort)))
    else:
        try:
            run = execute(analysis, cohort, external, workers, progress, earlier=earlier, keep=keep)
        except CohortwatchError as error:
            if kept:
                error.add("The fit itself is kept among the cohort's models, without a validation.")
            raise
    with store.transaction():
        interim = kept[0].id if kept and not (earlier and earlier.id == kept[0].id) else None
        _save(store, actor, name, run, named_as=interim)
        if interim and drop_superseded(store, interim):
            save_model_name(store, name, interim, "")
    return run.id


def _with_the_same_fit(store: Store, cohort: str, analysis: Analysis) -> Run | None:
    alone = analysis.without_plan()
    same = [entry.id for entry in list_runs(store, cohort) if entry.analysis.without_plan() == alone]
    return run_of(store, alone.run_id if alone.run_id in same else same[-1]) if same else None


def _save(store: Store, actor: Actor, cohort: str, run: Run, named_as: str | None, did: str = "fitted") -> None:
    with store.transaction():
        save_run(store, run)
        if name := model_names(store, cohort).get(named_as or ""):
            save_model_name(store, cohort, run.id, name)
        record(store, actor.did(did, f"model {run.id}", cohort))


def stored_cohorts(store: Store, analysis: Analysis) -> tuple[Cohort, Cohort | None]:
    """The analysis's own, and any that it is validated on."""
    own, other = analysis.cohort, analysis.external
    cohort = cohort_of(store, str(own.snapshot), own.question)
    external = cohort_of(store, str(other.snapshot), other.question) if other else None
    return cohort, external


def start_runs(store: Store, actor: Actor, analyses: Sequence[Analysis], on_cluster: bool = False) -> str:
    """Run analyses one after another in the background, and return the job's name."""
    for analysis in analyses:
        permitted_cohort(store, actor, analysis)
    job = short_id("".join(analysis.run_id for analysis in analyses))
    process.start(store, job, run_all, (actor, list(analyses)), on_cluster)
    return job


def run_all(store: Store, request: tuple[Actor, list[Analysis]], progress: Progress) -> None:
    actor, analyses = request
    for done, analysis in enumerate(analyses):
        run_stored(store, actor, analysis, cpu_count(), of_one_model(progress, done, len(analyses)))


def of_one_model(progress: Progress, done: int, count: int) -> Progress:
    """The Progress of the next of `count` models."""
    return part_of(progress, done / count, (done + 1) / count, f"Model {done + 1} of {count}: " if count > 1 else "")


def name_model(store: Store, actor: Actor, analysis: Analysis, run_id: str, name: str) -> None:
    """Name a run, which may still be being fitted. A blank gives it back its own title."""
    cohort, name = permitted_cohort(store, actor, analysis), " ".join(name.split())
    if len(name) > LONGEST_MODEL_NAME:
        raise SpecError(f"A model's name has at most {LONGEST_MODEL_NAME} characters. Shorten it.")
    with store.transaction():
        others = {
            one.casefold() for id, one in model_names(store, cohort).items() if id != run_id and has_run(store, id)
        }
        if name.casefold() in others:
            raise SpecError(f"Another model of this cohort is called '{name}'. Choose another name.")
        save_model_name(store, cohort, run_id, name)
        record(store, actor.did("named", f"model {run_id}", cohort))


def load_families() -> None:
    """Import every family and compile its kernels, ahead of the first fit."""
    for family in FAMILIES.values():
        family.load()
    compile_declared()


def get_ready() -> None:
    """In a process that waits for a job: the same, and in a few workers too."""
    # After installing, the first Patient page needs this last, and so finds it compiled.
    load_search()
    load_families()
    keep_ready(min(cpu_count(), MOST_WAITING_WORKERS), load_families)


def permitted_cohort(store: Store, actor: Actor, analysis: Analysis) -> str:
    """The name of the analysis's cohort, if the actor may use it and any that it is validated on."""
    cohorts = [find_snapshot(store, str(spec.snapshot)).cohort for spec in (analysis.cohort, analysis.external) if spec]
    for cohort in cohorts:
        actor.require_team("fit a model to it", cohort)
    return cohorts[0]
