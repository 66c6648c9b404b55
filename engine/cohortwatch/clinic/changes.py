"""What changed between two snapshots of a cohort."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cohortwatch.clinic.standing import ACTIVE
from cohortwatch.cohort.records import Records

NEW_PERSON, REMOVED_PERSON, EXIT, RETURN, DETAIL = (
    "New person",
    "Person no longer in the data",
    "Exit",
    "Back under surveillance",
    "Corrected detail",
)
NEW_VALUE, LATE_VALUE, CORRECTED_VALUE, DELETED_VALUE = VALUES = (
    "New result",
    "Late result with an old date",
    "Corrected value",
    "Deleted value",
)
NEW_BIOPSY, LATE_BIOPSY, REGRADED_BIOPSY, DELETED_BIOPSY = BIOPSIES = (
    "New biopsy",
    "Late biopsy with an old date",
    "Regraded biopsy",
    "Deleted biopsy",
)
# What a meeting should look at comes first.
KINDS = (
    *(REGRADED_BIOPSY, DELETED_BIOPSY, CORRECTED_VALUE, DELETED_VALUE, REMOVED_PERSON, RETURN, DETAIL),
    *(LATE_BIOPSY, LATE_VALUE, EXIT, NEW_PERSON, NEW_BIOPSY, NEW_VALUE),
)
COLUMNS = ["id", "kind", "what", "time", "date", "before", "after"]


def changes_between(
    earlier: Records, later: Records, standings: tuple[pd.Series, pd.Series] | None = None
) -> pd.DataFrame:
    """A row of COLUMNS for each change, in the order of KINDS. `before` and `after` are text.

    With each person's standing in the two snapshots, exits are told from other changes of status. The results of a
    person who is no longer in the data are not listed one by one.
    """
    exits = _exits(later, *standings) if standings else pd.DataFrame(columns=COLUMNS)
    details = _details(earlier, later)
    parts = [
        pd.DataFrame({"id": later.people.index.difference(earlier.people.index), "kind": NEW_PERSON}),
        pd.DataFrame({"id": earlier.people.index.difference(later.people.index), "kind": REMOVED_PERSON}),
        exits,
        details[~((details["what"] == "status") & details["id"].isin(exits["id"]))],
        _results(earlier, later, _values, VALUES),
        _results(earlier, later, _biopsies, BIOPSIES),
    ]
    table = pd.concat([part.dropna(axis=1, how="all") for part in parts], ignore_index=True).reindex(columns=COLUMNS)
    texts = ["id", "kind", "what", "before", "after"]
    table[texts] = table[texts].astype("string").fillna("").astype(object)
    table = table.astype({"time": float, "date": "datetime64[ns]"})
    order = table.assign(kind=table["kind"].map(KINDS.index)).sort_values(["kind", "id", "time", "what"]).index
    return table.loc[order].reset_index(drop=True)


def count_changes(changes: pd.DataFrame) -> dict[str, int]:
    counts = changes["kind"].value_counts()
    return {kind: int(counts[kind]) for kind in KINDS if kind in counts}


def _exits(later: Records, before: pd.Series, after: pd.Series) -> pd.DataFrame:
    """Someone who both joined and left between the snapshots has an exit too."""
    table = pd.DataFrame({"before": before.reindex(after.index, fill_value=ACTIVE), "after": after})
    table = table[table["before"] != table["after"]].rename_axis("id").reset_index()
    kind = np.select([table["before"] == ACTIVE, table["after"] == ACTIVE], [EXIT, RETURN], DETAIL)
    people = later.people.loc[table["id"]].reset_index(drop=True)
    time = people["end"].where(kind == EXIT)
    return table.assign(kind=kind, what="status", time=time, date=later.about.date_at(people["entry_date"], time))


def _details(earlier: Records, later: Records) -> pd.DataFrame:
    """Changed covariates, sites, entry dates and statuses. A column in only one snapshot is no change to a person."""
    both = earlier.people.index.intersection(later.people.index)
    old, new = (
        one.people[["site", "entry_date", "status"]].join(one.covariates, rsuffix="_").loc[both]
        for one in (earlier, later)
    )
    found = []
    for name in old.columns.intersection(new.columns):
        differs = (old[name] != new[name]) & (old[name].notna() | new[name].notna())
        texts = {
            key: one.loc[differs, name].map(_text).astype(object) for key, one in (("before", old), ("after", new))
        }
        found.append(pd.DataFrame(texts).rename_axis("id").reset_index().assign(kind=DETAIL, what=name))
    return pd.concat(found, ignore_index=True)


def _text(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _values(records: Records) -> pd.DataFrame:
    values = records.measurements
    codes, distinct = pd.factorize(values["value"], use_na_sentinel=False)
    numbers = np.array([_text(value) for value in distinct], dtype=object)[codes]
    signs = np.array(["<", "", ">"], dtype=object)[values["limit"].to_numpy(dtype=int) + 1]
    return values[["id", "time"]].assign(what=values["marker"], text=signs + numbers)


def _biopsies(records: Records) -> pd.DataFrame:
    return records.biopsies[["id", "time"]].assign(what="biopsy", text=records.biopsies["result"])


def _results(
    earlier: Records, later: Records, rows_of: Callable[[Records], pd.DataFrame], kinds: tuple[str, ...]
) -> pd.DataFrame:
    new, late, corrected, deleted = kinds
    dated = earlier.people["entry_date"].dropna().index.intersection(later.people["entry_date"].dropna().index)
    old_rows, new_rows = (_placed(rows_of(one), one, dated) for one in (earlier, later))
    last_known = old_rows.groupby("id")["time"].max()
    old_rows = old_rows[old_rows["id"].isin(later.people.index)]

    # What is the same in both is set aside first, so that one of two results of a day can change alone.
    place = ["id", "what", "when"]
    unmatched = _paired(old_rows, new_rows, [*place, "text"], ["time", "date"])
    gone, come = (
        unmatched[unmatched["_merge"] == side].rename(columns={f"time{suffix}": "time", f"date{suffix}": "date"})
        for side, suffix in (("left_only", "_old"), ("right_only", "_new"))
    )
    pairs = _paired(gone, come, place, ["time", "date", "text"])
    pairs = pairs.assign(
        time=pairs["time_new"].fillna(pairs["time_old"]), date=pairs["date_new"].fillna(pairs["date_old"])
    ).rename(columns={"text_old": "before", "text_new": "after"})

    old_date = pairs["date"] <= pd.Timestamp(earlier.about.cutoff)
    out_of_order = pairs["date"].isna() & (pairs["time"] < last_known.reindex(pairs["id"]).to_numpy())
    is_late = (old_date | out_of_order) & pairs["id"].isin(earlier.people.index)
    # A biopsy whose result was awaited is late, not regraded.
    awaited = (pairs["before"] == "") & (pairs["_merge"] == "both")
    cases = [awaited, pairs["_merge"] == "both", pairs["_merge"] == "left_only", is_late]
    return pairs.assign(kind=np.select(cases, [late, corrected, deleted, late], new))[COLUMNS]


def _placed(rows: pd.DataFrame, records: Records, dated: pd.Index) -> pd.DataFrame:
    """Results are matched by calendar day where they have one: a corrected entry date moves their times, not them."""
    entry = pd.Series(records.people["entry_date"].reindex(rows["id"]).to_numpy(), rows.index)
    date = pd.Series(records.about.date_at(entry, rows["time"]), dtype="datetime64[ns]")
    days = (date - pd.Timestamp(0)).dt.days.astype(float)
    return rows.assign(date=date, when=days.where(rows["id"].isin(dated), rows["time"].round(6)))


def _paired(old: pd.DataFrame, new: pd.DataFrame, keys: list[str], more: list[str]) -> pd.DataFrame:
    """An outer join in which each row is used once, however many share its keys."""
    old, new = (one[keys + more].assign(nth=one.groupby(keys, sort=False).cumcount()) for one in (old, new))
    return old.merge(new, "outer", on=[*keys, "nth"], suffixes=("_old", "_new"), indicator=True)
