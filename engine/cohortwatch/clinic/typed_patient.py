"""A patient who is typed in by hand."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cohortwatch.base import DAYS
from cohortwatch.clinic.patient import TYPED, Patient, yes_no_markers
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.errors import DataError

MOST_TYPED_ROWS = 500
MOST_TYPED_YEARS = 100


def typed_patient(
    like: Cohort,
    covariates: Mapping[str, object],
    visits: pd.DataFrame,
    negative_biopsies: ArrayLike = (),
    now: float | None = None,
    entry_date: pd.Timestamp | None = None,
) -> Patient:
    """Someone still under surveillance, in the terms of the cohort `like`. Nothing is stored.

    visits: `time` since entry and a column for each marker. `now` defaults to the latest result.
    """
    biopsies = np.asarray(negative_biopsies, dtype=float)
    times = np.append(visits["time"].to_numpy(dtype=float), biopsies)
    now = times.max(initial=0) if now is None else now
    yes_no = yes_no_markers(like)
    _check_typed(like.about, visits, times, now, yes_no)
    subject = pd.DataFrame([{**covariates, "id": TYPED, "end": now, "status": NO_EVENT, "entry_date": entry_date}])
    # A question about biopsies needs at least one, and everyone is free of the event at entry.
    negative = pd.DataFrame({"time": np.append(0.0, biopsies), "id": TYPED, "result": NO_EVENT})
    question = Question(
        events={cause: (f"event {n}",) for n, cause in enumerate(like.question.events)},
        no_event=(NO_EVENT,),
        biopsy_events={cause: (f"event {n}",) for n, cause in enumerate(like.question.biopsy_events)},
        biopsy_no_event=(NO_EVENT,),
        sampling=like.question.sampling,
    )
    cohort = ask(make_records(like.about, subject, visits.assign(id=TYPED), negative), question)
    cohort = replace(cohort, biopsies=cohort.biopsies[cohort.biopsies["time"] > 0].assign(result="negative"))
    return Patient(cohort, cohort.history(now), yes_no)


def _check_typed(about: Metadata, visits: pd.DataFrame, times: np.ndarray, now: float, yes_no: frozenset[str]) -> None:
    if len(times) > MOST_TYPED_ROWS:
        raise DataError(f"A typed-in patient may have {MOST_TYPED_ROWS} results. Load more on the Import page.")
    if np.isnan(times).any():
        raise DataError("A row has a result but does not say when. Fill that in, or delete the row.")
    if not 0 <= now * DAYS[about.time_unit] <= MOST_TYPED_YEARS * DAYS["years"]:
        raise DataError(f"Entry must be in the past, and within {MOST_TYPED_YEARS} years. Correct it.")
    if ((times < 0) | (times > now)).any():
        raise DataError("A result lies before entry or in the future. Correct its date or time.")
    for marker, values in visits.drop(columns="time").items():
        if not (values.dropna().isin((0, 1)) if marker in yes_no else np.isfinite(values.dropna().astype(float))).all():
            kind = "0 for no or 1 for yes" if marker in yes_no else "a number"
            raise DataError(f"Each value of {about.name(marker)} must be {kind}. Correct it, or leave it blank.")
