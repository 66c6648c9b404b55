"""Erasing, backing up and restoring. Running jobs are stopped, since they hold data that must not be written back."""

from pathlib import Path

from cohortwatch.access.actor import Actor
from cohortwatch.jobs import process
from cohortwatch.store.audit import record
from cohortwatch.store.backup import backup, backup_bytes, restore
from cohortwatch.store.database import Store
from cohortwatch.store.erasure import cohorts_holding, erase_person, spellings_to_erase


def erase(store: Store, actor: Actor, cohort: str, label: str) -> list[str]:
    """Erase the person with this hospital id, and say what was done."""
    actor.require_team("erase a person", cohort)
    with store.locked():
        spellings_to_erase(store, cohort, label)
        process.discard_all(store)
        erase_person(store, cohort, label, actor.did("erased a person", cohort=cohort))
    others = filter(actor.reaches, cohorts_holding(store, label))
    return [
        "Erased from every snapshot and stored prediction. Later extracts will leave this id out.",
        *(f"The cohort '{other}' has someone with the same id, who is not erased." for other in others),
        "Backups, reports and source files kept outside the store still hold the person: replace or delete them.",
    ]


def back_up(store: Store, actor: Actor, target: Path) -> None:
    actor.require_team("back the store up")
    backup(store, target)
    record(store, actor.did("backed up", target.name))


def backup_to_download(store: Store, actor: Actor) -> bytes:
    actor.require_team("back the store up")
    content = backup_bytes(store)
    record(store, actor.did("backed up", "a download"))
    return content


def restore_backup(store: Store, actor: Actor, source: Path | bytes) -> list[str]:
    actor.require_team("restore a backup")
    with store.locked():
        said = restore(store, source, actor.did("restored a backup", source.name if isinstance(source, Path) else ""))
        process.discard_all(store)
    return said
