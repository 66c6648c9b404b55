"""People to predict for, who have as yet no outcome and no end of follow-up."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Records


def as_newcomers(records: Records, question: Question) -> Cohort:
    """Everyone as still under surveillance, to their last result. Any biopsies mean what `question` says."""
    last = pd.Series(0.0, records.people.index)
    for table in (records.measurements, records.biopsies):
        last = np.fmax(last, table.groupby("id")["time"].max().reindex(last.index))
    people = records.people.assign(status=NO_EVENT, end=np.fmax(last, records.people["end"]))
    changes = {"events": {cause: (f"event {n}",) for n, cause in enumerate(question.events)}, "no_event": (NO_EVENT,)}
    if not (question.biopsy_events and records.biopsies.empty):
        return ask(replace(records, people=people), question.model_copy(update=changes))
    # A question about biopsies needs at least one, and everyone is free of the event at entry.
    at_entry = pd.DataFrame({"id": people.index, "time": 0.0, "result": NO_EVENT})
    changes["biopsy_events"] = {cause: (f"event {n}",) for n, cause in enumerate(question.biopsy_events)}
    changes["biopsy_no_event"] = (NO_EVENT,)
    cohort = ask(replace(records, people=people, biopsies=at_entry), question.model_copy(update=changes))
    return replace(cohort, biopsies=cohort.biopsies.iloc[:0])
