"""A load's account of rows, and a preview of what was read."""

from collections.abc import Mapping

import pandas as pd

from cohortwatch.cohort.records import Records
from cohortwatch.importing.account import BIOPSY, DETAIL, FATES, VALUE, Account
from cohortwatch.present.section import Headline, Section, Table
from cohortwatch.words import day

PREVIEW_ROWS = 5
# A laboratory may send every patient of the hospital.
MOST_LOST_ROWS = 200


def account_section(account: Account) -> Section:
    """Counts alone; the query list, which names patients, is `query_list`."""
    totals, reasons = account.totals, account.reasons()
    reasons = reasons[["rows", "fate", "file", "reason", "column", "first"]]
    why = Table(
        "Why rows were set aside or queried",
        reasons.rename(columns={"first": "first row"}).rename(columns=str.capitalize),
        {"Rows": 0, "First row": 0},
    )
    counts = Table(
        "Rows by file", totals.rename(columns=str.capitalize), {name.capitalize(): 0 for name in ("received", *FATES)}
    )
    return Section(
        "Account of every row",
        "Every row received is used, a duplicate, excluded or unreadable. Only used rows reach a model.",
        warnings=lost_in_words(account.lost_counts()),
        figures=[Headline(name.capitalize(), f"{totals[name].sum():,}") for name in ("received", *FATES)],
        tables=[counts, why] if len(reasons) else [counts],
        notes=account.notes,
    )


def lost_in_words(counts: Mapping[str, int]) -> list[str]:
    """A warning, if the files meant to give something that the cohort lacks."""
    nouns = {
        BIOPSY: ("biopsy", "biopsies"),
        VALUE: ("result", "results"),
        DETAIL: ("person's detail", "people's details"),
    }
    parts = [f"{counts[kind]:,} {nouns[kind][counts[kind] > 1]}" for kind in nouns if counts.get(kind)]
    if not parts:
        return []
    return [
        f"Set aside, as unreadable, impossible or under an id that matches nobody: {', '.join(parts)}. "
        "The query list has each, to send back."
    ]


def lost_table(account: Account) -> Table:
    """It names patients. Biopsies come first."""
    lost = account.lost.sort_values("lost", key=lambda kinds: kinds.map([BIOPSY, DETAIL, VALUE].index), kind="stable")
    rows = lost[["id", "lost", "value", "reason", "file", "row"]].assign(lost=lost["lost"].str.capitalize())
    rows = rows.set_axis(["Id", "What", "Cell", "Why", "File", "Row"], axis=1).astype({"Row": str})
    more = f": the first {MOST_LOST_ROWS} of the query list's {len(rows):,}" if len(rows) > MOST_LOST_ROWS else ""
    return Table(f"Set aside{more}", rows.head(MOST_LOST_ROWS))


def query_list(account: Account) -> pd.DataFrame:
    return account.worded().rename(columns=str.capitalize)


def preview_section(records: Records) -> Section:
    """Enough to see whether the files were read as meant."""
    about, people, values = records.about, records.people, records.measurements
    figures = [Headline("People", f"{len(people):,}"), Headline("Marker values", f"{len(values):,}")]
    figures += [Headline("Biopsies", f"{len(records.biopsies):,}")] if len(records.biopsies) else []
    figures += [Headline("Data to", day(about.cutoff))] if about.cutoff else []
    headings = {
        "label": "Id",
        "site": "Site",
        "entry_date": "Entry",
        "end": f"Followed for ({about.time_unit})",
        "status": "Status",
    }
    first = people.head(PREVIEW_ROWS).replace({"": None}).dropna(axis=1, how="all").rename(columns=headings)
    covariates = records.covariates.head(PREVIEW_ROWS).rename(columns=about.axis)
    tables = [Table("The first people", first.join(covariates, rsuffix=" "))]
    if len(values):
        markers = (
            values.assign(beyond=values["limit"] != 0)
            .groupby("marker")
            .agg(
                **{
                    "Values": ("value", "size"),
                    "People": ("id", "nunique"),
                    "Lowest": ("value", "min"),
                    "Median": ("value", "median"),
                    "Highest": ("value", "max"),
                    "Beyond a limit": ("beyond", "sum"),
                    f"Latest ({about.time_unit})": ("time", "max"),
                }
            )
        )
        tables.append(Table("Markers", markers.rename(index=about.axis).reset_index(names="Marker")))
    return Section("What was read", figures=figures, tables=tables)
