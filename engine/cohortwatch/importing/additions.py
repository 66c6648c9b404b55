"""Files that hold only what is new, added to a cohort's current data. Nothing is ever deleted this way."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.base import DAYS
from cohortwatch.cohort.records import Records
from cohortwatch.errors import DataError
from cohortwatch.formula.expressions import code
from cohortwatch.importing.account import stack
from cohortwatch.importing.values import one_spelling


def added_to(known: Records, new: Records) -> Records:
    """A new result replaces the known ones of its person, test and day. A blank cell keeps what was known.

    The ends that were open are open again, for `with_known_ends` to settle once they have been closed.
    """
    ids = known.people.index.union(new.people.index, sort=False)
    before, now = known.people.reindex(ids), new.people.reindex(ids)
    people = now.assign(
        label=ids,
        site=_words(now["site"], before["site"]),
        status=_words(now["status"], before["status"]),
        entry_date=now["entry_date"].fillna(before["entry_date"]),
    )
    shift = _shift(known, people)
    results = pd.concat([table[["id", "time"]] for table in (known.measurements, known.biopsies)])
    last = results.groupby("id")["time"].max().reindex(ids).fillna(0).clip(lower=0)
    stated = before["end"].where(before["end"] != last) + shift
    people["end"] = now["end"].fillna(stated.where(people["status"] == before["status"]))

    covariates = known.covariates.reindex(ids)
    for name, values in new.covariates.reindex(ids).items():
        covariates[name] = _covariate(name, values, covariates[name]) if name in covariates else values
    days = DAYS[known.about.time_unit]
    measurements = _results(known.measurements, new.measurements, ["id", "marker"], shift, days)
    biopsies = _results(known.biopsies, new.biopsies, ["id"], shift, days)
    return Records(new.about, people, covariates, measurements, biopsies)


def with_known_ends(known: Records, records: Records) -> Records:
    """Whoever has no end now, and the same status, keeps the end that they had."""
    people, before = records.people, known.people.reindex(records.people.index)
    ends = (before["end"] + _shift(known, people)).where(people["status"] == before["status"])
    return replace(records, people=people.assign(end=people["end"].fillna(ends)))


def _shift(known: Records, people: pd.DataFrame) -> pd.Series:
    """What a corrected date of entry adds to a person's times."""
    return known.about.time_at(people["entry_date"], known.people["entry_date"].reindex(people.index)).fillna(0)


def _words(new: pd.Series, known: pd.Series) -> pd.Series:
    return one_spelling(new.where(new.notna() & (new != ""), known).fillna("").astype("string"))


def _covariate(name: str, new: pd.Series, known: pd.Series) -> pd.Series:
    if known.isna().all():
        return new
    if known.dtype.kind != "f":
        words = _words(new.map(code, na_action="ignore") if new.dtype.kind == "f" else new, known)
        return words.where(words != "", None)
    if new.dtype.kind != "f" and new.notna().any():
        raise DataError(f"The column '{name}' has held numbers, and now holds text. Correct the file.")
    return new.astype(float).fillna(known)


def _results(known: pd.DataFrame, new: pd.DataFrame, keys: list[str], shift: pd.Series, days: float) -> pd.DataFrame:
    """Known rows come from no file, so their `source` and `row` are -1."""
    moved = known["id"].map(shift).astype(float)
    time = known["time"].where(moved == 0, np.round((known["time"] + moved) * days) / days)
    known = known.assign(time=time, source=-1, row=-1)
    old, fresh = (pd.MultiIndex.from_frame(one[keys].assign(time=one["time"].round(6))) for one in (known, new))
    table = stack([known[~old.isin(fresh)], new], list(new)).reindex(columns=list(new))
    return table.assign(entry=table.index).astype(new.dtypes.drop("person").to_dict())
