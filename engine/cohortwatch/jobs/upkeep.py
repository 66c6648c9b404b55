"""Erasure and restoring, with running jobs stopped first: they hold data that must not be written back."""

from pathlib import Path

from cohortwatch.jobs import process
from cohortwatch.store.backup import restore
from cohortwatch.store.database import Store
from cohortwatch.store.erasure import check_erasable, cohorts_holding, erase_person


def erase(store: Store, cohort: str, label: str) -> list[str]:
    """Erase the person with this hospital id, and say what was done."""
    with store.locked():
        check_erasable(store, cohort, label)
        _stop_jobs(store)
        erase_person(store, cohort, label)
    return [
        "Erased from every snapshot and stored prediction. Later extracts will leave this id out.",
        *(
            f"The cohort '{other}' has someone with the same id, who is not erased."
            for other in cohorts_holding(store, label)
        ),
        "Backups, reports and source files kept outside the store still hold the person: replace or delete them.",
    ]


def restore_backup(store: Store, source: Path | bytes) -> list[str]:
    with store.locked():
        said = restore(store, source)
        _stop_jobs(store)
    return said


def _stop_jobs(store: Store) -> None:
    for task in store.home.glob("jobs/*/task.json"):
        process.cancel(store, bytes.fromhex(task.parent.name).decode(errors="ignore"))
