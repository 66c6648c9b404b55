"""Loading a cohort's files into the store: the snapshot, its account and its mapping, in one transaction."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import tomli_w

from cohortwatch.access.actor import Actor
from cohortwatch.analysis.file import CohortSpec, read_toml
from cohortwatch.base import checked
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, Records
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.formula.expressions import code
from cohortwatch.importing.account import Account
from cohortwatch.importing.extracts import SavedMapping, sheets_in
from cohortwatch.importing.load import Reading, read_files
from cohortwatch.importing.sheets import Sheet
from cohortwatch.importing.source import Withheld
from cohortwatch.importing.values import MOST_CATEGORIES
from cohortwatch.store.accounts import write_account
from cohortwatch.store.audit import record
from cohortwatch.store.database import Connection, Store
from cohortwatch.store.erased import erased_among
from cohortwatch.store.settings import cohorts_with, load_questions, load_setting, save_setting
from cohortwatch.store.snapshots import codes_met, holding, list_snapshots, write_snapshot

SETTING = "mapping"


@dataclass(frozen=True)
class Loaded:
    """`new` is false when the store had this snapshot already."""

    snapshot: str
    account: Account
    new: bool


def cohort_name(title: str) -> str:
    """The name by which commands and addresses know a cohort."""
    if not (name := "-".join(re.findall(r"[^\W_]+", title.casefold()))[:60]):
        raise SpecError("A cohort needs a name with a letter or a digit in it.")
    return name


def mapped_cohorts(store: Store) -> list[str]:
    return cohorts_with(store, SETTING)


def saved_mapping(store: Store, cohort: str) -> SavedMapping:
    if (saved := load_setting(store, cohort, SETTING)) is None:
        others = f" These have one: {listing(names, 20)}." if (names := mapped_cohorts(store)) else ""
        raise SpecError(
            f"The cohort '{cohort}' has no saved mapping. Load its files once on the Import page, "
            f"or with `cohortwatch import --mapping`.{others}"
        )
    return SavedMapping.model_validate(saved)


def mapping_file(store: Store, cohort: str) -> str:
    """The saved mapping and main question, for an analysis file or `cohortwatch import --mapping`."""
    parts = filter(None, (saved_mapping(store, cohort).mapping, main_question(store, cohort)))
    return tomli_w.dumps(
        {"cohort": {key: value for one in parts for key, value in one.model_dump(exclude_defaults=True).items()}}
    )


def load_extract(
    store: Store,
    actor: Actor,
    cohort: str,
    paths: Sequence[Path],
    cutoff: date | None = None,
    accept_new_codes: bool = False,
) -> Loaded:
    """Load this month's files, or a folder of them, by the cohort's saved mapping and main question."""
    actor.require_team("load data", cohort)
    saved = saved_mapping(store, cohort)
    sheets = sheets_in(paths, saved.mapping)
    reading = read_extract(store, cohort, saved.for_sheets(sheets), main_question(store, cohort), sheets, cutoff)
    if not accept_new_codes and (codes := new_codes(store, cohort, reading.records)):
        raise DataError(
            f"{' '.join(codes)} Correct the data or, if they are right, accept them on the Import page or with "
            "`cohortwatch import --accept-new-codes`."
        )
    return save_load(store, actor, cohort, reading)


def load_by_file(store: Store, actor: Actor, title: str, path: Path, cutoff: date | None = None) -> Loaded:
    """Load the files that the `[cohort]` table of a TOML file names, and save its mapping and question."""
    spec = checked(CohortSpec, read_toml(path).get("cohort", {}), f"The [cohort] table of {path.name}")
    cohort = cohort_name(title)
    actor.require_team("load data", cohort)
    earlier = main_question(store, cohort)
    if (question := spec.question if spec.question.causes else earlier) is None:
        raise SpecError(f"{path.name} does not say what counts as the event. Add `events` or `biopsy_events`.")
    reading = read_extract(store, cohort, spec.beside(path.parent), question, cutoff=cutoff)
    settings = with_main_question(store, cohort, question)
    return save_load(store, actor, cohort, reading, None if earlier else title, settings)


def main_question(store: Store, cohort: str) -> Question | None:
    return next(iter(load_questions(store, cohort).values()), None)


def with_main_question(store: Store, cohort: str, question: Question) -> dict[str, Any]:
    """The setting that puts `question` in the place of the cohort's main one."""
    questions = load_setting(store, cohort, "questions", {})
    return {"questions": questions | {next(iter(questions), "main"): question.model_dump(mode="json")}}


def read_extract(
    store: Store,
    cohort: str,
    mapping: ColumnMapping,
    question: Question | None,
    sheets: Sequence[Sheet] | None = None,
    cutoff: date | None = None,
) -> Reading:
    """Read files for this cohort, without anyone who has been erased from it. The store is not changed."""
    earlier = list_snapshots(store, cohort)
    about = earlier[-1].about if earlier else Metadata(title=cohort, time_unit=mapping.time_unit)
    if about.time_unit != mapping.time_unit:
        raise SpecError(
            f"The cohort's models count time in {about.time_unit}, so keep that `time_unit`. "
            f"If the files now count in {mapping.time_unit}, say so with `elapsed_unit`."
        )
    about = about.model_copy(update={"cutoff": cutoff, "variables": {}})
    return read_files(mapping, about, question, sheets=sheets, withheld=_withheld(store, cohort))


def _withheld(store: Store, cohort: str) -> Withheld:
    def erased(labels: Sequence[str]) -> list[str]:
        with store.connection() as con:
            return erased_among(con, cohort, labels)

    return erased


def new_codes(store: Store, cohort: str, records: Records) -> list[str]:
    """A sentence for the site, and each categorical covariate, if it has a value which no earlier snapshot had."""
    met = codes_met(store, cohort)
    coded = {"site": records.people["site"].replace({"": None})} | dict(
        records.covariates.select_dtypes(object).items()
    )
    sentences = []
    for name, before in met.groupby("name")["text"]:
        if name in coded and len(before) <= MOST_CATEGORIES:
            known = set(before.dropna().map(code))
            if new := [one for one in coded[name].dropna().unique() if code(one) not in known]:
                sentences.append(f"The column '{name}' has the new code {listing(new)}.")
    return sentences


def save_load(
    store: Store,
    actor: Actor,
    cohort: str,
    reading: Reading,
    title: str | None = None,
    settings: dict[str, Any] | None = None,
) -> Loaded:
    """Save a reading as a snapshot, and its mapping for next month. `settings` are saved with them."""
    actor.require_team("load data", cohort)
    mapping = reading.mapping.model_copy(update={"cutoff": None})
    saved = SavedMapping(mapping=mapping, headers=reading.headers, needed=reading.needed)
    records = _described(reading.records, title=title or reading.records.about.title)
    with store.transaction() as con:
        snapshot, new = write_snapshot(con, cohort, records if reading.mapping.cutoff else _dated(con, cohort, records))
        if new:
            write_account(con, cohort, snapshot, reading.account)
            record(store, actor.did("loaded", f"snapshot {snapshot}", cohort))
        for name, value in {SETTING: saved.model_dump(exclude_defaults=True), **(settings or {})}.items():
            before = load_setting(store, cohort, name)
            if json.loads(json.dumps(value)) != before:
                save_setting(store, cohort, name, value)
                # A cohort's first settings are part of its first load. The mapping also holds the files' names.
                if not new or (before is not None and name != SETTING):
                    record(store, actor.did(f"changed the {name}", f"with snapshot {snapshot}", cohort))
    return Loaded(snapshot, reading.account, new)


def _described(records: Records, **changes: object) -> Records:
    return replace(records, about=records.about.model_copy(update=changes))


def _dated(con: Connection, cohort: str, records: Records) -> Records:
    """With no cut-off given, data keep that of their first load: their latest date or, without dates, that day."""
    same = holding(con, cohort, records)
    return _described(records, cutoff=same[0].about.cutoff if same else records.about.cutoff or date.today())
