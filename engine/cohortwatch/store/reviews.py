"""Closed reviews. Their totals name nobody and outlast an erasure; their patient rows are saved frames."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime

import pandas as pd

from cohortwatch.base import short_id
from cohortwatch.errors import SpecError
from cohortwatch.store.database import Store, insert_row, now
from cohortwatch.store.frames import write_frames
from cohortwatch.store.snapshots import Snapshot


@dataclass(frozen=True)
class Closed:
    """`id` owns the review's frames. `question` is its name, and `totals` is JSON."""

    id: str
    cohort: str
    question: str
    snapshot: str
    closed_at: datetime
    closed_by: str
    totals: str


def closed_reviews(store: Store, cohort: str, question_name: str) -> dict[str, Closed]:
    """By snapshot, in the order of closing."""
    columns = ", ".join(field.name for field in fields(Closed))
    sql = f"SELECT {columns} FROM reviews WHERE cohort = ? AND question = ? ORDER BY closed_at"
    return {one.snapshot: one for one in (Closed(*row) for row in store.rows(sql, cohort, question_name))}


def save_review(
    store: Store,
    snapshot: Snapshot,
    question_name: str,
    by: str,
    totals: str,
    frames: Mapping[str, pd.DataFrame],
    at: datetime | None = None,
) -> None:
    review = short_id(json.dumps(["review", snapshot.id, question_name]))
    closed = Closed(review, snapshot.cohort, question_name, snapshot.id, at or now(), by, totals)
    with store.transaction() as con:
        if not insert_row(con, "reviews", vars(closed), "IGNORE"):
            raise SpecError("This review is already closed, and stays as it was. Load a new extract for the next one.")
        write_frames(con, review, frames)
