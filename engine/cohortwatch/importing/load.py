"""Reading a cohort's files by its mapping."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.cohort.mapping import ColumnMapping, several
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import BIOPSIES, MEASUREMENTS, Metadata, Records, described
from cohortwatch.cohort.variables import Kind, Variable
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.importing import additions, dates, follow_up
from cohortwatch.importing.account import BIOPSY, QUERIES, VALUE, Account, stack
from cohortwatch.importing.formats import open_sheet
from cohortwatch.importing.limits import check_size
from cohortwatch.importing.people import Roster, read_covariates, read_people, set_entry
from cohortwatch.importing.sheets import Sheet, filled, key_of
from cohortwatch.importing.source import Source, Withheld, among, setting
from cohortwatch.importing.values import one_spelling
from cohortwatch.importing.visits import read_biopsies, read_measurements, without_repeats

_PLACE = {"person": "int64", "time": "float64", "row": "int64", "source": "int64"}


@dataclass(frozen=True, eq=False)
class Reading:
    """mapping: with all that these files showed (columns, tests, units, order of dates) written out, to keep.

    headers: the columns of each of its files. needed: those among them that were read.
    passed_over: the columns of each sheet that was given and not loaded.
    """

    records: Records
    account: Account
    mapping: ColumnMapping
    headers: dict[str, tuple[str, ...]]
    needed: dict[str, tuple[str, ...]]
    passed_over: tuple[tuple[str, ...], ...] = ()


def read_records(mapping: ColumnMapping, about: Metadata | None = None) -> Records:
    """Read the mapping's files; `about` gives what files cannot say, such as the title."""
    return read_files(mapping, about, mapping.question if isinstance(mapping, CohortSpec) else None).records


def spellings_of(analysis: Analysis) -> list[str]:
    """The names by which an analysis may refer to columns."""
    formulas = [*analysis.model.formulas, *analysis.cohort.include, f"`{analysis.cohort.origin}`".replace("``", "")]
    words = re.findall(r"`([^`]+)`|([^\W\d][\w.]*)(?![\w.]*\s*\()", " ".join(formulas))
    names = [(quoted or plain).removesuffix("_at_entry") for quoted, plain in words]
    return [*(marker.name for marker in analysis.model.markers), *names]


def read_files(
    mapping: ColumnMapping,
    about: Metadata | None = None,
    question: Question | None = None,
    spellings: Iterable[str] = (),
    sheets: Sequence[Sheet] | None = None,
    withheld: Withheld | None = None,
    known: Records | None = None,
    ungraded: Collection[str] = (),
) -> Reading:
    """The records, and the account of every row. With a question, "used" is what its fits can see.

    spellings: names that columns take if they differ only in case or spacing.
    sheets: read already, to use by name in place of files. withheld: picks, among ids, those never to be loaded.
    known: the data so far, under the hospital's ids, if the files hold only what is new.
    ungraded: biopsy results to keep as they are written, whatever the scale.
    """
    about = about or Metadata()
    mapping = mapping.model_copy(update={"cutoff": about.cutoff or mapping.cutoff})
    subjects, visits, biopsies, sources = _open(mapping, sheets, withheld)
    for source in sources:
        source.known = known
    name_of = _naming(mapping, list(spellings), sources)
    units: dict[str, str] = {}

    roster = Roster.of(subjects, known.people if known else None)
    set_entry(roster, visits, biopsies, question or Question())
    people = read_people(roster)
    claimed = set(subjects.taken)
    covariates = read_covariates(roster, subjects in (*visits, biopsies) and not mapping.visit_columns, name_of, units)
    own = subjects.taken - claimed
    if not roster.loaded.any():
        raise DataError(f"Nobody in {subjects.name} has a usable entry and end of follow-up. Check those columns.")
    measurements = _measurements(
        roster, [one for one in visits if len(one.sheet) or not known], sources, name_of, units
    )
    results = _biopsies(roster, biopsies, sources, question or Question(), ungraded)

    records = Records(about, people[roster.loaded], covariates[roster.loaded], measurements, results)
    if known:
        records = additions.added_to(known, records)
        if known.about.cutoff and roster.entry is not None:
            subjects.met(np.array([dates.day_number(known.about.cutoff)]))
    names = [*records.covariates, *records.measurements["marker"].unique()]
    records = described(replace(records, about=_about(about, mapping, roster, sources, names, units)))
    if roster.entry is not None and (mapping.end or (biopsies and not mapping.outcome)):
        records = follow_up.close_open_ends(records, question, bool(mapping.outcome))
    if known:
        records = additions.with_known_ends(known, records)
    account = _account(records, question, roster, sources, visits, biopsies)
    records = replace(records, measurements=records.measurements[MEASUREMENTS], biopsies=records.biopsies[BIOPSIES])
    headers = {source.name: source.sheet.header for source in sources}
    needed = {source.name: tuple(sorted(source.taken)) for source in sources}
    if unused := [sheet.name for sheet in sheets or () if sheet.name not in mapping.files]:
        account = replace(account, notes=(*account.notes, f"Not in the mapping, so not loaded: {listing(unused, 30)}."))
    passed_over = tuple(sheet.header for sheet in sheets or () if sheet.name in unused)
    return Reading(records, account, _written_out(mapping, sources, own, units), headers, needed, passed_over)


def _open(
    mapping: ColumnMapping, sheets: Sequence[Sheet] | None, withheld: Withheld | None
) -> tuple[Source, list[Source], Source | None, list[Source]]:
    """The sources of subjects, visits and biopsies, and all of them: a file in several roles is read once."""
    if not mapping.files:
        raise SpecError("The cohort has no files. Name one as `subjects`, or one table with everything as `visits`.")
    ready = {sheet.name: sheet for sheet in sheets or ()}
    by_file: dict[str, Source] = {}
    for file in mapping.files:
        if sheets is not None and file not in ready:
            raise DataError(f"The mapping reads '{file}', which is not among {listing(ready)}. Add that file.")
        sheet = (
            open_sheet(file, several(mapping.id), mapping.value_labels, mapping.encoding)
            if sheets is None
            else ready[file]
        )
        if any(source.name == sheet.name for source in by_file.values()):
            sheet = replace(sheet, name=file)
        by_file[file] = Source(sheet, mapping, withheld, mapping.role_of(file))
    sources = list(by_file.values())
    visits = [by_file[file] for file in dict.fromkeys(several(mapping.visits))]
    visits = visits or (sources[:1] if mapping.visit_columns else [])
    biopsies = by_file[mapping.biopsies] if mapping.biopsies else None
    if biopsies:
        biopsies.has_other_rows = biopsies in visits or biopsies is sources[0]

    wide = [column for columns in mapping.visit_columns.values() for column in columns]
    for name, places in [
        *((name, visits) for name in (*(mapping.markers or ()), *wide, *several(mapping.test))),
        *((name, sources) for name in mapping.only),
    ]:
        if not any(source.sheet.find(name) for source in places):
            (places or sources)[0].sheet.column(name)
            raise SpecError(f"The mapping reads the marker '{name}', but names no `visits` file. Name one.")
    return sources[0], visits, biopsies, sources


def _naming(mapping: ColumnMapping, spellings: list[str], sources: Sequence[Source]) -> Callable[[str], str]:
    """The name that a column or a test goes by in the records."""
    headers = {column for source in sources for column in source.sheet.header}
    listed = [*(mapping.tests or ()), *(mapping.markers or ()), *(mapping.covariates or ())]
    spelt = {key_of(name): name for name in [*listed, *reversed(spellings)] if name in listed or name not in headers}

    def name_of(column: str) -> str:
        return setting(mapping.rename, column) or (
            column if column in spellings else spelt.setdefault(key_of(column), column)
        )

    return name_of


def _measurements(
    roster: Roster, visits: list[Source], sources: list[Source], name_of: Callable[[str], str], units: dict[str, str]
) -> pd.DataFrame:
    frames, count = [], 0
    for source in visits:
        for frame in read_measurements(roster, source, name_of, units):
            count += len(frame)
            check_size("values", count, "The cohort")
            frames.append(frame.assign(source=sources.index(source)))
    kinds = _PLACE | {"marker": "object", "value": "float64", "limit": "int8"}
    table = stack(frames, list(kinds)).astype(kinds)
    return _with_ids(roster, without_repeats(table, sources, ["person", "marker", "time"], ["value", "limit"]))


def _biopsies(
    roster: Roster, source: Source | None, sources: list[Source], question: Question, ungraded: Collection[str]
) -> pd.DataFrame:
    frames = [read_biopsies(roster, source, question, ungraded).assign(source=sources.index(source))] if source else []
    table = stack(frames, [*_PLACE, "result"]).astype(_PLACE)
    return _with_ids(roster, without_repeats(table, sources, ["person", "time"], ["result"]))


def _with_ids(roster: Roster, table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index(drop=True)
    return table.assign(id=roster.ids.to_numpy()[table["person"]], entry=table.index)


def _about(
    about: Metadata,
    mapping: ColumnMapping,
    roster: Roster,
    sources: list[Source],
    names: list[str],
    units: dict[str, str],
) -> Metadata:
    variables = {"age": Variable(label="Age", unit="years")} if mapping.birth else {}
    scores = {name for source in sources for name in source.scores}
    for name in names:
        variable = _as_mapped(mapping, name, units)
        if name in scores and variable.kind is None:
            variable = variable.model_copy(update={"kind": "ordered"})
        if variable != Variable():
            variables[name] = variable
    cutoff = mapping.cutoff
    if cutoff is None and roster.entry is not None and np.isfinite(latest := max(one.latest for one in sources)):
        cutoff = dates.as_date(latest)
    return about.model_copy(
        update={"time_unit": mapping.time_unit, "cutoff": cutoff, "variables": variables | about.variables}
    )


def _as_mapped(mapping: ColumnMapping, name: str, units: dict[str, str]) -> Variable:
    """What the mapping and the files' own units say of a variable."""
    unit = units.get(name) or setting(mapping.units, name) or ""
    label = setting(mapping.labels, name) or (name if unit else "")
    levels = tuple(map(str, setting(mapping.levels, name) or ()))
    kind: Kind | None = "category" if levels else None
    if among(name, mapping.ordered):
        kind = "ordered"
    elif among(name, mapping.counts):
        kind = "count"
    return Variable(label=label, unit=unit, kind=kind, levels=levels, stated=kind is not None)


def _account(
    records: Records,
    question: Question | None,
    roster: Roster,
    sources: list[Source],
    visits: list[Source],
    biopsies: Source | None,
) -> Account:
    subjects, mapping, person = roster.source, roster.source.mapping, roster.person(roster.source)
    ids, tables = records.people.index, [records.measurements, records.biopsies]
    if question and question.causes:
        if mapping.outcome and (question.events or question.no_event):
            meanings = [*question.events.values(), question.no_event]
            status = one_spelling(subjects.words(mapping.outcome))[roster.loaded[person]]
            follow_up.check_codes(subjects, mapping.outcome, status, meanings, "`events` or `no_event`")
        if biopsies and question.biopsy_events:
            results = records.biopsies.query("source >= 0").set_index("row")["result"]
            not_done = tuple(filter(question.is_not_done, results.unique()))
            meanings = [*question.biopsy_events.values(), question.biopsy_no_event, not_done]
            keys = "`biopsy_events`, `biopsy_no_event` or `biopsy_not_done`"
            follow_up.check_codes(biopsies, str(mapping.biopsy_result), results, meanings, keys)
        cohort = follow_up.account_for(records, question, roster, sources)
        ids, tables = cohort.ids, [cohort.measurements, cohort.biopsies if cohort.by_biopsy else records.biopsies]

    subjects.ledger.used |= roster.supplying & roster.ids.isin(ids)[person]
    if subjects not in (*visits, biopsies):
        subjects.ledger.note(subjects.live & ~roster.supplying, "duplicate", "repeats an earlier row of the same id")
    for number, source in enumerate(sources):
        for table in tables:
            source.ledger.used[table["row"].to_numpy()[table["source"].to_numpy() == number]] = True
    totals, queries = zip(*(source.ledger.close(source.erased) for source in sources), strict=True)
    for source, rows in zip(sources, queries, strict=True):
        _say_what_was_lost(rows, source, source in visits, records.biopsies["row"] if source is biopsies else None)
    notes = [note for source in sources for note in source.sheet.notes]
    for source in sources:
        if left := [one for one in source.sheet.header if one not in source.taken and not among(one, mapping.ignore)]:
            notes.append(f"{source.name}: columns not loaded: {listing(left, 30)}.")
    return Account(pd.DataFrame(totals), stack(queries, [*QUERIES, "lost"]).astype({"row": np.int64}), tuple(notes))


def _say_what_was_lost(queries: pd.DataFrame, source: Source, has_visits: bool, biopsies: pd.Series | None) -> None:
    """`biopsies` are the positions of the rows that gave one, if the sheet is that of the biopsies."""
    lost = queries["lost"] != ""
    if has_visits:
        queries.loc[lost, "lost"] = VALUE
    if biopsies is not None:
        sheet, result = source.sheet, str(source.mapping.biopsy_result)
        meant = sheet.rows[filled(sheet[result])] if source.has_other_rows else sheet.rows
        absent = ~queries["row"].isin(sheet.rows[biopsies[biopsies >= 0].to_numpy(dtype=int)])
        its_own = queries["column"].isin([sheet.column(result), *sheet.columns(several(source.mapping.time))])
        queries.loc[lost & queries["row"].isin(meant) & (absent | its_own), "lost"] = BIOPSY


def _written_out(
    mapping: ColumnMapping, sources: list[Source], covariates: set[str], units: dict[str, str]
) -> ColumnMapping:
    given = mapping.date_order
    orders = given if isinstance(given, str) else given | {k: v for one in sources for k, v in one.date_orders.items()}
    update = {
        "date_order": orders,
        "units": mapping.units | units,
        "markers": mapping.markers or tuple(dict.fromkeys(name for one in sources for name in one.markers)),
        "tests": mapping.tests or tuple(dict.fromkeys(name for one in sources for name in one.tests)) or None,
    }
    if mapping.covariates is None:
        update["covariates"] = tuple(
            one for one in sources[0].sheet.header if one in covariates and not among(one, several(mapping.birth))
        )
    written = ColumnMapping(**{key: update.get(key, getattr(mapping, key)) for key in ColumnMapping.model_fields})
    return written.with_files({file: source.name for file, source in zip(mapping.files, sources, strict=True)})
