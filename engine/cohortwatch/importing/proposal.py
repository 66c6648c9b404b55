"""A first mapping for files never seen before, from their names and contents. A person checks it before any load."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from cohortwatch.base import checked
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.errors import DataError
from cohortwatch.importing import dates, redcap
from cohortwatch.importing.people import Roster, is_constant, is_numeric
from cohortwatch.importing.sheets import Sheet, filled, key_of
from cohortwatch.importing.source import Source
from cohortwatch.importing.values import MOST_CATEGORIES
from cohortwatch.importing.visits import is_marker
from cohortwatch.presets.gleason import GRADES, RANKS, SEVEN, grade

# Patterns for a header's words, the likeliest first.
_HINTS = {
    "id": (
        "^(usubjid|record id)$",
        "^(id|(patient|subject|person|participant|pat|p) ?(id|no|nr|number))$",
        "^(mrn|patient|subject|study ?id)$",
        r"\bid$",
    ),
    "time": ("date|dtc$|datum", r"\b(time|years?|months?|weeks?|days?)\b", "event name", "visit|repeat instance"),
    "entry": ("entry|enrol|inclusion", r"diagnos|\bdx\b", "baseline|start|rfstdtc|rand|admission"),
    "entry_flag": (r"\bdx\b|diagnos|baseline|entry",),
    "birth": (r"\bdob\b|birth|brth|born",),
    "site": (r"^(site ?(id)?|cent(re|er)|hospital|clinic)$|data access group$",),
    "outcome": ("status|outcome|cnsr", r"\bevent$|died|death$|dead|dthfl|relapse|cancer$|gtn|reason|progress|censored"),
    "end": (r"\bend\b|censor|exit|last|lstalv|follow|\bfu", r"\b(time|years|months|weeks|days)\b|^adt$|death|dthdt"),
    "biopsy_result": ("gleason|isup|grade|^gg$|^gs$", r"\brc\b|reclass|upgrad|progress", "result|stage|positive"),
    "test": (r"^(lbtestcd|test( name| code)?|analyte|lab|marker|parameter)$",),
    "value": ("^lborres$", r"^(value|result|conc|concentration|aval)$"),
    "unit": ("^lborresu$", r"^units?$"),
    "private": (r"name\b|initials|address|post ?code|zip|phone|e ?mail|\b(nhs|mrn|ssn|bsn)\b|comment|notes?\b|subjid",),
    "later": (r"dth|^eos|evnt|cnsd|^src|^param|^aval$|surg|trtdur",),
    "age": (r"^age\b",),
    "dre": (r"\bdre\b|rectal|\bc?t ?stage",),
    "bookkeeping": (r"complete$|factor$|^unnamed|seq$|^visit ?(num|no|nr|number)?$",),
}
# The name that protocols use, the label, and the highest possible value.
_KNOWN = {"psa": ("PSA", 1e5), "hcg": ("hCG", 1e8), "dre": ("DRE", None)}
_UNIT_IN_HEADER = re.compile(r"(.+?)\s*[(\[](.+)[)\]]")
_SPAN = r"(?:year|yr|month|mo|week|wk|day|[ymwd])s?"
_BY_VISIT = re.compile(
    rf"(?P<marker>[a-z]+?)(?: ?date| visit| [vt]| (?P<before>{_SPAN}))? ?"
    rf"(?P<number>\d+)(?: ?date| ?(?P<after>{_SPAN}))?"
)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold()))


def hinted(role: str, columns: Iterable[str]) -> list[str]:
    """The columns whose names suggest a role, the likeliest first."""
    names = {column: _words(column) for column in columns}
    return list(dict.fromkeys(one for hint in _HINTS[role] for one, words in names.items() if re.search(hint, words)))


def _best(role: str, columns: Iterable[str]) -> str | None:
    return next(iter(hinted(role, columns)), None)


def propose_files(sheets: Sequence[Sheet]) -> dict[str, Any]:
    """The keys `subjects`, `visits`, `biopsies` and `id`."""
    tables = [sheet for sheet in sheets if len(sheet) and len(sheet.header) > 1 and not sheet.hidden]
    named = [sheet for sheet in tables if _best("id", sheet.header)]
    if not (tables := named or tables):
        raise DataError("None of these files has a table with rows below its header. Check the export.")
    ids = {sheet: _best("id", sheet.header) or sheet.header[0] for sheet in tables}
    people = {sheet: sheet[column].nunique() for sheet, column in ids.items()}
    single = [sheet for sheet in tables if len(sheet) <= 1.02 * people[sheet] + 1]
    biopsies = next((sheet for sheet in tables if re.search(r"(?i)biops|(?<![a-z])bx", sheet.name)), None)
    called = [
        sheet
        for sheet in tables
        if re.search("(?i)subject|demo|patient|people|adsl|baseline", sheet.name.split("#")[-1])
    ]
    subjects = max(
        [one for one in tables if one is not biopsies] or tables,
        key=lambda one: (one in single and one in called, one in single, people[one], len(one.header)),
    )
    visits = [
        sheet
        for sheet in tables
        if sheet is not biopsies
        and (
            sheet not in single
            or (sheet is not subjects and re.search("(?i)visit|lab|psa|hcg|marker|mri|scan", sheet.name))
        )
        and (hinted("time", sheet.header) or (sheet is not subjects and any(map(dates.are_dates, sheet.cells))))
    ]
    graded = (one for one in visits if any(re.search("(?i)gleason|isup", column) for column in one.header))
    biopsies = biopsies or next(graded, None)
    used = [subjects, *visits, *filter(None, [biopsies])]
    return {
        "subjects": subjects.name,
        "visits": tuple(sheet.name for sheet in visits),
        "biopsies": biopsies and biopsies.name,
        "id": _distinct(ids[sheet] for sheet in used),
    }


def propose(sheets: Sequence[Sheet], files: dict[str, Any] | None = None) -> dict[str, Any]:
    """The keys of a mapping for these sheets. `files` overrides what `propose_files` finds."""
    keys = dict(files or propose_files(sheets))
    bare = checked(ColumnMapping, {"id": keys["id"]}, "The mapping")
    wanted = {keys["subjects"], *keys["visits"], keys["biopsies"]}
    sources = {sheet.name: Source(sheet, bare) for sheet in sheets if sheet.name in wanted}
    subjects, biopsies = sources[keys["subjects"]], sources.get(keys["biopsies"])
    visits = [sources[name] for name in keys["visits"]]
    long = list(dict.fromkeys([*visits, *filter(None, [biopsies])]))
    roster = Roster.of(subjects)
    own = [one for one in _free(subjects) if subjects not in long or is_constant(roster, one)]

    times = [_time(source, own if source is subjects else []) for source in long]
    keys |= _biopsy_keys(biopsies, [] if biopsies is not subjects else own) if biopsies else {}
    keys |= {"time": _distinct(filter(None, times)) or "time"} | _person_keys(subjects, own, keys)
    if not keys["entry"] and any(time and _dated(one, time) for one, time in zip(long, times, strict=True)):
        flag = biopsies and _best("entry_flag", [one for one in _free(biopsies) if biopsies.text(one).nunique() <= 3])
        keys |= {"entry_flag": flag} if flag else {"entry_at": "first biopsy" if biopsies else "first visit"}
    if not _has_entry(keys):
        keys["birth"] = None
    keys |= _marker_keys(visits, subjects, own, keys) if visits else _by_visit_keys(subjects, own)
    keys["covariates"] = _covariates(subjects, own, keys)
    if parameter := subjects.sheet.find("PARAMCD"):
        keys["only"] = {parameter: (subjects.sheet[parameter].iloc[0],)}
    feeds = [one.sheet[keys["test"]] for one in visits if keys.get("test") and one.sheet.find(keys["test"])]
    keys |= _names(keys, [test for cells in feeds for test in cells.unique() if key_of(test) in _KNOWN])
    keys["time_unit"] = _time_unit(keys)
    return {key: value for key, value in keys.items() if value or key in ("markers", "covariates")}


def _has_entry(keys: dict[str, Any]) -> bool:
    return any(keys.get(key) for key in ("entry", "entry_at", "entry_flag"))


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple({key_of(name): name for name in names}.values())


def _free(source: Source) -> list[str]:
    return [one for one in source.sheet.header if one not in source.taken and source.sheet.header.count(one) == 1]


def _dated(source: Source, column: str) -> bool:
    return dates.are_dates(source.figures(column))


def _time(source: Source, constant: Sequence[str]) -> str | None:
    columns = [one for one in _free(source) if one not in constant and not hinted("birth", [one])]
    columns = columns or _free(source)
    dated = [column for column in columns if _dated(source, column)]
    return _best("time", dated) or next(iter(dated), None) or _best("time", columns)


def _biopsy_keys(source: Source, constant: Sequence[str]) -> dict[str, Any]:
    columns = [one for one in _free(source) if one not in constant and not _dated(source, one)]
    result = _best("biopsy_result", columns) or min(columns, key=lambda one: source.text(one).nunique(), default=None)
    if result is None:
        return {}
    texts = [text for text in source.text(result).unique()[:200] if text]
    if re.search(r"isup|grade group|^gg$", _words(result)):
        return {"biopsy_result": result, "biopsy_scale": "grade group"}
    grades = [grade(text, "gleason") for text in texts]
    graded = 2 * sum(one in RANKS for one in grades) > len(texts) and {*GRADES[1:], SEVEN} & set(grades)
    return {"biopsy_result": result, "biopsy_scale": "gleason" if graded or "gleason" in _words(result) else None}


def _person_keys(source: Source, columns: list[str], keys: dict[str, Any]) -> dict[str, Any]:
    dated = [column for column in columns if _dated(source, column)]
    birth = _best("birth", [one for one in columns if one in dated or "year" in _words(one)])
    entry = _best("entry", [one for one in dated if one != birth])
    few = [one for one in columns if one not in dated and source.text(one).nunique() <= MOST_CATEGORIES]
    # A status that only repeats the biopsies' result says nothing of why follow-up ended.
    result = _words(keys.get("biopsy_result") or "")
    outcome = next((one for one in hinted("outcome", few) if not result or not _words(one).endswith(result)), None)
    times = dated if entry or dated[bool(birth) :] else [one for one in columns if is_numeric(source, one)]
    ends = hinted(
        "end", [one for one in times if one not in (birth, entry, outcome) and "age" not in _words(one).split()]
    )
    suffix = _words(outcome or "").split()[-1:]
    end = next((one for one in ends if _words(one).split()[-1:] == suffix), next(iter(ends), None))
    return {"birth": birth, "entry": entry, "site": _best("site", columns), "outcome": outcome, "end": end}


def _marker_keys(visits: list[Source], subjects: Source, own: list[str], keys: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    markers, examinations = [], []
    for source in visits:
        columns = [one for one in _free(source) if source is not subjects or one not in own]
        columns = [one for one in columns if not redcap.is_bookkeeping(source.sheet, one)]
        feed = {role: _best(role, columns) for role in ("test", "value", "unit")}
        if feed["test"] and feed["value"]:
            found |= feed
            if source is not subjects:
                continue
        skipped = [*keys["time"], *feed.values(), keys.get("entry_flag"), *hinted("bookkeeping", columns)]
        skipped += [*hinted("private", columns), *hinted("age", columns if keys["birth"] else ())]
        skipped += [keys.get("biopsy_scale") and keys["biopsy_result"]]
        words = [one for one in hinted("dre", columns) if not is_numeric(source, one)]
        markers += [one for one in columns if one not in skipped and (one in words or is_marker(source, one))]
        examinations += words
    return found | {"markers": _distinct(markers), "dre": _distinct(examinations)}


def _by_visit_keys(source: Source, columns: list[str]) -> dict[str, Any]:
    """psa_6m or hcg_week_2; or psa1 with psa_date1 or date1. A bare number could be a count, so it is no time."""
    parts = {one: found for one in columns if (found := _BY_VISIT.fullmatch(_words(one)))}
    when = {(found["marker"], found["number"]): one for one, found in parts.items() if _dated(source, one)}
    visits: dict[str, dict[str, float | str]] = {}
    units = set()
    for column, found in parts.items():
        keys = ((marker, found["number"]) for marker in (found["marker"], "date", "visit"))
        dated_by, span = next(filter(None, map(when.get, keys)), None), found["before"] or found["after"]
        if column not in when.values() and (dated_by or span) and is_marker(source, column):
            visits.setdefault(found["marker"], {})[column] = dated_by or float(found["number"])
            units |= set() if dated_by else {span[0]}
    visits = {marker: one for marker, one in visits.items() if len(one) > 1}
    if not visits or len(units) > 1:
        return {}
    unit = {"y": "years", "m": "months", "w": "weeks", "d": "days"}.get("".join(units))
    return {"visit_columns": visits, "elapsed_unit": unit}


def _covariates(source: Source, columns: list[str], keys: dict[str, Any]) -> tuple[str, ...]:
    """Never what identifies a person, nor a date or another outcome, which would show a model the future."""
    skipped = [keys.get(key) for key in ("birth", "entry", "site", "outcome", "end", "biopsy_result")]
    skipped += [
        one for role in ("private", "bookkeeping", "later", "outcome", "end", "id") for one in hinted(role, columns)
    ]
    skipped += [one for visits in keys.get("visit_columns", {}).values() for one in visits]
    skipped += [one for one in columns if keys["birth"] and key_of(one) == "age"]
    return tuple(
        one
        for one in columns
        if one not in skipped
        and not redcap.is_bookkeeping(source.sheet, one)
        and filled(source.text(one)).any()
        and not _dated(source, one)
        and (is_numeric(source, one) or 1 < source.text(one).nunique() <= MOST_CATEGORIES)
    )


def _names(keys: dict[str, Any], tests: list[str]) -> dict[str, Any]:
    """Names that formulas and protocols can use: `PSA (ng/mL)` becomes psa, labelled and with its unit."""
    found: dict[str, dict[str, Any]] = {"rename": {}, "labels": {}, "units": {}, "ranges": {}}
    for column in [*keys.get("markers", ()), *keys["covariates"], *keys.get("visit_columns", ()), *tests]:
        header = _UNIT_IN_HEADER.fullmatch(column)
        label = header[1] if header else column
        name = "_".join(re.findall(r"[^\W_]+", label.casefold())) or column
        name = "dre" if keys.get("dre") == (column,) else name
        if name in found["rename"].values():
            continue
        found["rename"] |= {column: name} if name != column else {}
        found["units"] |= {name: header[2]} if header else {}
        label, highest = _KNOWN.get(name, (label, None))
        found["labels"] |= {name: label} if label != name else {}
        found["ranges"] |= {name: (0.0, highest)} if highest else {}
    return found


def _time_unit(keys: dict[str, Any]) -> str:
    names = _words(" ".join([keys["end"] or "", *keys["time"]]))
    if not _has_entry(keys):
        if found := re.search("year|month|week|day", names):
            return f"{found[0]}s"
        return keys.get("elapsed_unit") or "years"
    return "weeks" if "hcg" in keys["labels"] else "years"


def named_visits(sheets: Sequence[Sheet], time: Sequence[str]) -> list[str]:
    """The names in a time column that holds neither dates nor numbers, such as REDCap's events."""
    names: list[str] = []
    for cells in (sheet[column] for sheet in sheets for column in time if sheet.find(column)):
        given = cells[filled(cells)]
        if 2 * given.str.match(r"[-+\d.,]").sum() < len(given) and not dates.are_dates(given):
            names += given.unique()[:60].tolist()
    return names
