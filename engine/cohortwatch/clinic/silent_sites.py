"""Sites whose data have stopped coming. That is one problem with a feed, not many overdue patients."""

from datetime import date

import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.records import Records

# A site that kept its pace would send nothing, when this many visits were expected, once in 150 months.
FEWEST_EXPECTED = 5
SHORTEST_SILENCE_DAYS = 14
# With fewer patients, silence is theirs and not the feed's.
FEWEST_PATIENTS = 3
# After that, its patients are overdue whatever the cause.
LONGEST_HOLD_DAYS = 120
YEAR = pd.Timedelta(days=365)


class SilentSite(Frozen):
    """`site` is "" where the cohort names none. `last_result` is None if the site's people are missing altogether."""

    site: str
    patients: int
    last_result: date | None = None
    holds_back: bool = True


def silent_sites(records: Records, active: pd.Index, earlier: Records | None = None) -> list[SilentSite]:
    """Sites that have been quiet for longer than their own last year explains, or that `earlier` had and this lacks."""
    patients = records.people.loc[active, "site"].value_counts()
    cutoff = pd.Timestamp(records.about.cutoff)
    found = [
        SilentSite(
            site=site,
            patients=patients[site],
            last_result=days.max().date(),
            holds_back=(cutoff - days.max()).days <= LONGEST_HOLD_DAYS,
        )
        for site, days in _visit_days(records)
        if patients.get(site, 0) >= FEWEST_PATIENTS and _has_stopped(days, cutoff)
    ]
    if earlier is not None:
        still_there = pd.Series(earlier.people.index.isin(records.people.index), earlier.people.index)
        sites = still_there.groupby(earlier.people["site"]).agg(["any", "size"])
        gone = sites[~sites["any"] & ~sites.index.isin(records.people["site"]) & (sites["size"] > 1)]
        found += [SilentSite(site=site, patients=size) for site, size in gone["size"].items()]
    return found


def _visit_days(records: Records) -> list[tuple[str, pd.Series]]:
    if records.about.cutoff is None:
        return []
    visits = pd.concat([one[["id", "time"]] for one in (records.measurements, records.biopsies)]).drop_duplicates()
    visits = visits.join(records.people[["site", "entry_date"]], on="id").reset_index(drop=True)
    days = pd.Series(records.about.date_at(visits["entry_date"], visits["time"]))
    known = days <= pd.Timestamp(records.about.cutoff)
    return list(days[known].groupby(visits.loc[known, "site"]))


def _has_stopped(days: pd.Series, cutoff: pd.Timestamp) -> bool:
    last = days.max()
    silence = (cutoff - last).days
    recent = days[days > last - YEAR].sort_values()
    span = max((last - recent.iloc[0]).days, SHORTEST_SILENCE_DAYS)
    longest_gap = recent.diff().dt.days.fillna(0).max()
    return silence > max(longest_gap, SHORTEST_SILENCE_DAYS) and len(recent) / span * silence >= FEWEST_EXPECTED
