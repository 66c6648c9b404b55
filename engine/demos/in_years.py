"""A shipped table with one row a person and follow-up in days, as records in years."""

import pandas as pd

from engine import ROOT
from engine.analysis.base import DAYS
from engine.cohort.records import About, Records, make_records


def records_in_years(path: str, outcome: str, about: About) -> Records:
    table = pd.read_csv(ROOT / "data" / path).rename(columns={"days": "end", outcome: "status"})
    return make_records(about, table.assign(end=table["end"] / DAYS["years"]))
