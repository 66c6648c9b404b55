"""The form for a question: which statuses and biopsy results are events, and who is eligible."""

import pandas as pd
import streamlit as st

from cohortwatch.base import checked
from cohortwatch.cohort.clock import possible_origins
from cohortwatch.cohort.cohort import NO_EVENT
from cohortwatch.cohort.question import Codes, Question
from cohortwatch.cohort.records import Records
from cohortwatch.errors import CohortwatchError, listing
from cohortwatch.formula.expressions import code
from cohortwatch.importing.first_question import PROGRESSION, is_graded, propose_question
from cohortwatch.presets.gleason import RANKS, UPGRADE, grade_rule
from pages.forms.sensitivity import sensitivity_form
from pages.widgets.text import message, plain
from pages.widgets.time_scale import origin_menu

MOST_VALUES = 40
_NOT_DONE = "Inadequate: counts as not done"
_WELL, _UNKNOWN = "No event", "Unknown: leave out"
_GRADE_RULES = {
    0: "Any upgrade from the grade at entry",
    1: "Any cancer",
    2: "Grade group 2 or higher (Gleason 3+4 and above)",
    3: "Grade group 3 or higher (Gleason 4+3 and above)",
    4: "Grade group 4 or higher (Gleason 8 and above)",
    5: "Grade group 5 (Gleason 9 or 10)",
}

# Each value with its event's name, or NO_EVENT.
Meanings = dict[bool | int | float | str, str]


def question_form(records: Records, start: Question | None, key: str) -> Question | None:
    """The question as filled in; None, with the reason on screen, while it is incomplete.

    Left as it is, the form gives back a question equal to `start`, so that its runs still belong to it.
    """
    start = start or propose_question(records)
    statuses, results = records.people["status"], records.biopsies["result"]
    if max(statuses.nunique(), results.nunique()) > MOST_VALUES:
        st.error(f"The status or the biopsy result has over {MOST_VALUES} different values. Check its column.")
        return None
    by_biopsy = len(results) > 0 and st.checkbox(
        "Biopsies find the event of interest", bool(start.biopsy_events), f"{key}.by"
    )
    biopsy = _biopsy_meanings(results, start, key) if by_biopsy else {}
    detection = sensitivity_form(start, is_graded(results), key) if by_biopsy else {}
    listed = _meanings(start.events, start.no_event)
    status: Meanings | None = listed
    if (statuses != "").any():
        st.markdown("**Status at the end of follow-up**")
        st.caption("Choose a meaning, or type the name of an event. Values given the same name are one event.")
        status = _ask(statuses, listed, f"{key}.status", ("death", "treatment", "lost"), blank=True)
    if biopsy is None or status is None or detection is None:
        # Drawn all the same, since a control that is not drawn forgets what was typed in it.
        _description(records, start, key)
        st.info("Say what each value means." if None in (biopsy, status) else "Say how often a biopsy finds the event.")
        return None

    events, no_event = _lists(status, start.events, start.no_event)
    not_done = tuple(value for value, meaning in biopsy.items() if meaning == _NOT_DONE)
    biopsy = {value: meaning for value, meaning in biopsy.items() if meaning != _NOT_DONE}
    biopsy_events, biopsy_no_event = _lists(biopsy, start.biopsy_events, start.biopsy_no_event)
    if len(events) > 1 and not by_biopsy:
        first = st.selectbox("Event of interest", list(events), key=f"{key}.first", help="The others compete with it.")
        events = {first: events[first]} | events
    keys = {"events": events, "no_event": no_event, "biopsy_events": biopsy_events, "biopsy_no_event": biopsy_no_event}
    keys |= {"biopsy_not_done": not_done} | detection | _description(records, start, key)
    if not events and not biopsy_events:
        st.info("No value counts as an event yet. A question needs a status or a biopsy result that does.")
        return None
    try:
        return checked(Question, keys, "The question")
    except CohortwatchError as error:
        st.error(message(error))
        return None


def _biopsy_meanings(results: pd.Series, start: Question, key: str) -> Meanings | None:
    given = _meanings(start.biopsy_events, start.biopsy_no_event)
    st.markdown("**Biopsy results**")
    if is_graded(results):
        name = next(iter(start.biopsy_events), PROGRESSION)
        listed = start.biopsy_events.get(name, ())
        lowest = 0 if UPGRADE in listed else max(1, int(min((RANKS.get(str(one), 5) for one in listed), default=2)))
        threshold = st.selectbox(
            "Progression is",
            list(_GRADE_RULES),
            lowest,
            _GRADE_RULES.__getitem__,
            key=f"{key}.rule",
            help="A benign biopsy is negative. Whoever is at that grade on entry is left out, and counted. "
            "An upgrade needs a biopsy at entry to compare with.",
        )
        positive, negative = grade_rule(threshold) if threshold else ((UPGRADE,), tuple(RANKS))
        if not given or threshold != lowest:
            others = {value: meaning for value, meaning in given.items() if value not in (*RANKS, UPGRADE)}
            given = others | _meanings({name: positive}, negative)
        results = results[~results.isin([*positive, *negative])]
    plainly = [
        result for result in results.unique() if start.is_not_done(result) and result not in start.biopsy_not_done
    ]
    if plainly:
        st.caption(plain(f"Counted as not done: {listing(plainly)} ({results.isin(plainly).sum():,} biopsies)."))
    given |= dict.fromkeys(start.biopsy_not_done, _NOT_DONE)
    return _ask(results[~results.isin(["", *plainly])], given, f"{key}.biopsy", (PROGRESSION, _NOT_DONE))


def _meanings(events: dict[str, Codes], none: Codes) -> Meanings:
    return {value: name for name, values in (events | {NO_EVENT: none}).items() for value in values}


def _lists(meanings: Meanings, events: dict[str, Codes], none: Codes) -> tuple[dict[str, Codes], Codes]:
    if meanings == _meanings(events, none):
        return events, none
    lists = {name: tuple(value for value in meanings if meanings[value] == name) for name in meanings.values()}
    return {name: values for name, values in lists.items() if name != NO_EVENT}, lists.get(NO_EVENT, ())


def _ask(values: pd.Series, given: Meanings, key: str, names: tuple[str, ...], blank: bool = False) -> Meanings | None:
    """`given`, with a meaning chosen for each of the values; None until all have one."""
    listed = {code(value): value for value in given}
    options = [_WELL, *(name for name in dict.fromkeys([*given.values(), *names]) if name != NO_EVENT)]
    chosen, complete = dict(given), True
    counts = values.value_counts().sort_index()
    for at, (value, count) in enumerate(counts.items()):
        if at % 4 == 0:
            columns = st.columns(4)
        known = listed.get(code(value), value)
        choices = [_UNKNOWN, *options] if value == "" and blank else options
        before = {NO_EVENT: _WELL}.get(given[known], given[known]) if known in given else None if value else _UNKNOWN
        answer = columns[at % 4].selectbox(
            plain(f"{f'“{value}”' if value else 'A blank'} means ({count:,} {'people' if blank else 'biopsies'})"),
            choices,
            None if before is None else choices.index(before),
            key=f"{key}.{value}",
            accept_new_options=True,
        )
        complete &= answer is not None
        if answer in (None, _UNKNOWN):
            chosen.pop(known, None)
        else:
            chosen[known] = NO_EVENT if answer == _WELL else answer.strip()
    return chosen if complete else None


def _description(records: Records, start: Question, key: str) -> dict:
    left, right = st.columns(2)
    names = [*records.covariates, *sorted(records.measurements["marker"].unique())]
    conditions = left.text_area(
        "Who is eligible (one condition a line)",
        "\n".join(start.include),
        key=f"{key}.include",
        placeholder='Everyone. Or, for example:\nage >= 55\nsex == "m"',
        height=152,
    )
    left.caption(plain(f"Conditions are on values at entry: {', '.join(names[:30]) or 'this cohort has none'}."))
    title = right.text_input("Title of the question", start.title, key=f"{key}.title", placeholder="The event's name")
    caveat = right.text_input("A caution to show beside it", start.caveat, key=f"{key}.caveat")
    case_control = right.checkbox(
        "Cases and controls were sampled separately",
        start.sampling == "case-control",
        f"{key}.sampling",
        help="Probabilities are then called scores, since the share of cases is not the population's.",
    )
    offered = possible_origins(records.covariates, records.about) if records.people["end"].notna().any() else []
    return {
        "origin": origin_menu(right, offered, start.origin, records.about, f"{key}.origin"),
        "title": title.strip(),
        "caveat": caveat.strip(),
        "include": tuple(line.strip() for line in conditions.splitlines() if line.strip()),
        "sampling": "case-control" if case_control else "cohort",
    }
