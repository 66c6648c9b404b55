"""Looking after a cohort of the store from Python, as the Import page and the commands do."""

from datetime import date
from pathlib import Path

import pandas as pd

from cohortwatch.access.actor import Actor, local_actor
from cohortwatch.actions import cohorts, upkeep
from cohortwatch.actions.loading import Loaded, LoadOptions, load_by_file, load_extract
from cohortwatch.errors import SpecError
from cohortwatch.present.loads import snapshot_table
from cohortwatch.store.cohorts import find_cohort
from cohortwatch.store.database import Store
from cohortwatch.store.snapshots import every_snapshot


class StoredCohort:
    """A cohort of the store, by its name or title. A `snapshot` is given by its id or its date."""

    def __init__(self, name: str) -> None:
        self.name, self._store = name, Store()

    def load(
        self,
        *files: str | Path,
        mapping: str | Path | None = None,
        cutoff: date | str | None = None,
        only_new: bool = False,
        correction: bool = False,
        accept_new_codes: bool = False,
        accept_changes: bool = False,
    ) -> Loaded:
        """Load files or folders by the saved mapping, or those that a `mapping` file names.

        Files that are grossly unlike the current data raise a DataError, and nothing is stored.
        """
        if bool(files) == bool(mapping):
            raise SpecError("Give either the extract's files, or `mapping` with a file that names them.")
        store, day = self._store, None if cutoff is None else _date(cutoff)
        options = LoadOptions(only_new, correction, accept_new_codes, accept_changes)
        if mapping:
            return load_by_file(store, local_actor(), self.name, Path(mapping), day, options)
        return load_extract(store, local_actor(), find_cohort(store, self.name), list(map(Path, files)), day, options)

    def snapshots(self) -> pd.DataFrame:
        """Every load, the latest first."""
        store, _, cohort = self._who()
        return snapshot_table(every_snapshot(store, cohort))

    def withdraw(self, snapshot: str | date, reason: str) -> list[str]:
        return cohorts.withdraw(*self._who(), str(snapshot), reason)

    def reinstate(self, snapshot: str | date) -> list[str]:
        return cohorts.reinstate(*self._who(), str(snapshot))

    def rename(self, title: str, question: str | None = None, model: str | None = None) -> None:
        """The cohort, or one of its questions or models."""
        store, actor, self.name = self._who()
        cohorts.rename(store, actor, self.name, title, question, model)

    def remove(self, question: str | None = None, model: str | None = None) -> list[str]:
        """For good: one question or unapproved model or, with neither, the whole cohort."""
        return cohorts.remove(*self._who(), question, model)

    def erase(self, id: str) -> list[str]:
        """One person, for good."""
        return upkeep.erase(*self._who(), str(id).strip())

    def _who(self) -> tuple[Store, Actor, str]:
        return self._store, local_actor(), cohorts.stored_cohort(self._store, self.name)


def _date(given: date | str) -> date:
    try:
        return date.fromisoformat(str(given)[:10])
    except ValueError:
        raise SpecError(f"The cut-off is a date, or text such as '2025-12-31', and not '{given}'.") from None
