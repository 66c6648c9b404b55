"""What a question makes of the rows. They stay in the records; the account says which of them no fit will see."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Records
from cohortwatch.formula.expressions import code
from cohortwatch.importing.people import Roster
from cohortwatch.importing.sheets import distinct
from cohortwatch.importing.source import Source
from cohortwatch.importing.visits import note_rows


def close_open_ends(records: Records, question: Question | None, has_status: bool) -> Records:
    """Whoever is still under surveillance, with no end date, is followed to the last visit or biopsy.

    The cut-off date would count someone who stopped attending as known to be free of the event.
    """
    people = records.people
    well = set(map(code, question.no_event if question else ()))
    still_in = (
        people["status"].map({one: code(one) in well for one in people["status"].unique()}) if has_status else True
    )
    today = records.about.time_at(people["entry_date"], records.about.cutoff)
    last = pd.Series(0.0, index=people.index)
    for table in (records.measurements, records.biopsies):
        past = table[table["time"] <= table["id"].map(today)]
        last = np.fmax(last, past.groupby("id")["time"].max().reindex(people.index))
    return replace(records, people=people.assign(end=people["end"].mask(people["end"].isna() & still_in, last)))


def check_codes(
    source: Source, column: str, values: pd.Series, meanings: Sequence[Sequence[object]], keys: str
) -> None:
    """Refuse a status or result to which the question gives no meaning. `values` are indexed by row."""
    known = {code(one) for listed in meanings for one in listed} | {""}
    index, texts = distinct(values)
    unlisted = np.zeros(len(source.sheet), dtype=bool)
    unlisted[values.index] = np.array([code(text) not in known for text in texts], dtype=bool)[index]
    source.refuse(unlisted, column, f"has no meaning in the question. Add it to {keys}, or correct the data")


def account_for(records: Records, question: Question, roster: Roster, sources: Sequence[Source]) -> Cohort:
    """Note each row that the question leaves out. The long tables of `records` have `source`, `row` and `entry`."""
    cohort = ask(records, question)
    reasons = _left_out(records, question, cohort)
    person = roster.person(roster.source)
    for reason, ids in reasons.groupby(reasons).groups.items():
        roster.source.ledger.note(roster.supplying & (person >= 0) & roster.ids.isin(ids)[person], "excluded", reason)

    for table, kept in ((records.measurements, cohort.measurements), (records.biopsies, cohort.biopsies)):
        if table is records.biopsies and not question.biopsy_events:
            continue
        left = table.drop(kept["entry"]).query("source >= 0")
        why = left["id"].map(reasons).astype(object)
        if table is records.biopsies:
            why = why.mask(why.isna() & (left["result"] == ""), "a biopsy without a result")
            not_done = left["result"].isin(list(filter(question.is_not_done, left["result"].unique())))
            why = why.mask(why.isna() & not_done, "the biopsy was not assessable, so it counts as not done")
        else:
            why = why.mask(why.isna() & (left["time"] < 0), "before entry")
        found = left["id"].map(cohort.outcomes["cause"]).isin(list(question.biopsy_events))
        why = why.mask(why.isna() & found, "after the first positive biopsy").fillna("after the end of follow-up")
        for reason, rows in left.groupby(why):
            note_rows(sources, rows, "excluded", reason)
    return cohort


def _left_out(records: Records, question: Question, cohort: Cohort) -> pd.Series:
    """Why each person who is not in the cohort is not."""
    reasons = pd.Series(None, index=records.people.index.difference(cohort.ids), dtype=object)
    if reasons.empty:
        return reasons
    at_entry = replace(records, measurements=records.measurements[records.measurements["time"] <= 0])
    for count in range(len(question.include) + 1):
        stage = ask(at_entry, question.model_copy(update={"include": question.include[:count]}))
        why = f"not known to have {question.include[count - 1]}" if count else " or ".join(stage.excluded)
        reasons[reasons.isna() & ~reasons.index.isin(stage.ids)] = f"the question leaves the person out: {why}"
    return reasons
