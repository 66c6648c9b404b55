"""A shipped table with one row a person and follow-up in days, as records in years."""

import pandas as pd

from cohortwatch.base import DAYS
from cohortwatch.cohort.records import Metadata, Records, make_records
from cohortwatch.paths import ROOT


def records_in_years(path: str, outcome: str, about: Metadata) -> Records:
    table = pd.read_csv(ROOT / "data" / path).rename(columns={"days": "end", outcome: "status"})
    return make_records(about, table.assign(end=table["end"] / DAYS["years"]))
