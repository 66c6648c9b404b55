"""Opening the cohorts of an analysis file, and running it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pandas as pd

from cohortwatch.analysis.file import CohortSpec, markers_by_name, read_analysis, read_toml
from cohortwatch.analysis.idle_settings import refuse_idle_settings
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.mapping import is_fed, several
from cohortwatch.cohort.question import Question
from cohortwatch.errors import SpecError, listing
from cohortwatch.importing.account import QUERIES, Account
from cohortwatch.importing.feeds.feed import Feed
from cohortwatch.importing.formats import open_sheet
from cohortwatch.importing.load import Reading, read_files, spellings_of
from cohortwatch.importing.sheets import Sheet
from cohortwatch.importing.source import among
from cohortwatch.parallel import Progress, quiet
from cohortwatch.validation.result import Run
from cohortwatch.validation.run import execute


@dataclass(frozen=True, eq=False)
class FileRun:
    """The run; its cohort and any external one; and for each that came from files, the account of their rows."""

    run: Run
    cohorts: tuple[Cohort, ...]
    accounts: tuple[Account | None, ...]

    @property
    def queries(self) -> pd.DataFrame:
        """The rows of the files that were set aside or are in doubt."""
        tables = [account.queries[QUERIES] for account in self.accounts if account]
        return pd.concat(tables) if tables else pd.DataFrame()


def read_named(
    spec: CohortSpec,
    folder: Path,
    question: Question | None,
    spellings: Iterable[str] = (),
    sheets: Sequence[Sheet] = (),
) -> Reading:
    """Read the tables that `spec` names: `sheets` by their names, and any others from files relative to `folder`."""
    ready = {sheet.name for sheet in sheets}
    mapping = spec.with_files(
        {name: name if name in ready or is_fed(name) else str(folder / name) for name in spec.files}
    )
    if feed := Feed.of(mapping):
        if sheets:
            raise SpecError("Tables from a feed can be read together with files, but not with data frames.")
        mapping, sheets, ready = feed.applied_to(mapping), feed.sheets(mapping), set(feed.tables)
    opened = (
        [
            replace(open_sheet(name, several(spec.id), spec.value_labels, spec.encoding), name=name)
            for name in mapping.files
            if name not in ready
        ]
        if sheets
        else []
    )
    reading = read_files(mapping, question=question, spellings=spellings, sheets=[*sheets, *opened] or None)
    refuse_idle_names(spec, [*chain(*reading.headers.values()), *reading.records.about.variables])
    return reading


def refuse_idle_names(spec: CohortSpec, known: list[str]) -> None:
    """A misspelt name here would leave a category as a number, or a value unconverted. A feed's tests may be absent."""
    keys = ["categories", "levels", "ordered", "counts", *([] if spec.test else ["codes", "ranges", "conversions"])]
    for key in keys:
        if idle := [name for name in getattr(spec, key) if not among(name, [*known, *spec.rename.values()])]:
            raise SpecError(
                f"`{key}` names {listing(idle)}, which is no column. Choose among {listing(dict.fromkeys(known), 30)}."
            )


def open_cohort(spec: CohortSpec, folder: Path, spellings: Iterable[str] = ()) -> tuple[Cohort, Account | None]:
    """The cohort of a `[cohort]` table and, if it came from files (relative to `folder`), the account of their rows."""
    if spec.snapshot is None:
        reading = read_named(spec, folder, spec.question, spellings)
        return ask(reading.records, spec.question), reading.account
    # An analysis of files needs no store, and is spared the time that importing it takes.
    from cohortwatch.access.actor import local_actor
    from cohortwatch.actions.reading import read_cohort
    from cohortwatch.store.database import Store

    return read_cohort(Store(), local_actor(), spec.snapshot, spec.question), None


def run_file(
    path: Path, workers: int = 1, progress: Progress = quiet, keep: Callable[[FileRun], object] = lambda run: None
) -> FileRun:
    """`keep` is as in `execute`."""
    analysis = read_analysis(path)
    if analysis.recalibrates:
        raise SpecError("`recalibrates` names a run in the store. Recalibrate on the Review page.")
    progress(0, "Reading the cohort")
    specs = filter(None, (analysis.cohort, analysis.external))
    spellings = [*markers_by_name(read_toml(path)), *spellings_of(analysis)]
    cohorts, accounts = zip(*(open_cohort(spec, path.parent, spellings) for spec in specs), strict=True)
    analysis = read_analysis(path, cohorts[0])
    refuse_idle_settings(analysis, cohorts[0])
    notes = [sentence for account in accounts if account for sentence in account.sentences()]

    def accounted(run: Run) -> FileRun:
        return FileRun(replace(run, notes=(*notes, *run.notes)), cohorts, accounts)

    external = cohorts[1] if analysis.external else None
    return accounted(execute(analysis, cohorts[0], external, workers, progress, keep=lambda run: keep(accounted(run))))
