"""A simulated clinic's monthly extracts, as files."""

from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import pandas as pd

from cohortwatch.api.stored_cohort import StoredCohort
from cohortwatch.store.cached import records_of
from cohortwatch.store.snapshots import list_snapshots
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate

MAPPING = """[cohort]
subjects = "people.csv"
visits = "lab.csv"
biopsies = "biopsies.csv"
time = "date"
entry = "entry"
birth = "born"
end = "exit"
outcome = "status"
site = "site"
covariates = ["volume"]
markers = ["psa"]
biopsy_result = "result"
events = { treatment = ["treatment"], death = ["death"] }
no_event = ["active", "lost", "progressed"]
biopsy_events = { progression = ["upgraded"] }
biopsy_no_event = ["negative"]
biopsy_sensitivity = 1
"""
MONTHS = [day.date() for day in pd.date_range(end="2025-12-31", periods=37, freq="ME")]
OCTOBER, NOVEMBER, DECEMBER = MONTHS[-3:]


@cache
def _simulated(men, seed):
    rates = {"treatment_rate": 0.04, "death_rate": 0.01, "loss_rate": 0.02, "missed_visits": 0.1}
    return simulate(
        SurveillanceDesign(men=men, follow_up=(0.1, 8), as_reported=True, sites=("Leeds", "York"), **rates), seed
    )


def tables(month, men=80, seed=1):
    """`referred from` and `first seen` are there to be mistaken for the site and the date of birth."""
    records = _simulated(men, seed).extract(month)
    about, people = records.about, records.people.rename(columns={"entry_date": "entry"})
    number = people.index.astype(int)
    people = people.assign(
        exit=about.date_at(people["entry"], people["end"]).where(people["status"] != "active"),
        born=about.date_at(people["entry"], -records.covariates["age"]),
        volume=30 + number % 40,
        **{"referred from": people["site"].map({"Leeds": "York", "York": "Leeds"})},
        **{"first seen": people["entry"] - pd.Timedelta(days=60)},
    )
    lab, biopsies = (
        rows.assign(date=about.date_at(rows["id"].map(people["entry"]), rows["time"]))
        for rows in (records.measurements.query("marker == 'psa'"), records.biopsies)
    )
    found = {
        "people": people.drop(columns=["label", "end"]).reset_index(),
        "lab": lab.rename(columns={"value": "psa"})[["id", "date", "psa"]],
        "biopsies": biopsies[["id", "date", "result"]],
    }
    return {name: table.assign(id=table["id"].str.zfill(4)).reset_index(drop=True) for name, table in found.items()}


@dataclass
class Clinic:
    store: object
    folder: Path

    def __post_init__(self):
        self.cohort, self._numbers = StoredCohort("Clinic"), count()

    def write(self, tables, mapping=MAPPING):
        (folder := self.folder / f"extract-{next(self._numbers)}").mkdir()
        for name, table in tables.items():
            table.to_csv(folder / f"{name}.csv", index=False)
        (folder / "mapping.toml").write_text(mapping)
        return folder

    def load(self, tables, cutoff=None, mapping=None, **options):
        if mapping:
            return self.cohort.load(mapping=self.write(tables, mapping) / "mapping.toml", cutoff=cutoff, **options)
        return self.cohort.load(self.write(tables), cutoff=cutoff, **options)

    @property
    def current(self):
        return list_snapshots(self.store, "clinic")[-1]

    def data(self, snapshot=None):
        """In an order that does not depend on how they were loaded."""
        records = records_of(self.store, snapshot or self.current.id).by_label()
        long = (one.sort_values(list(one)) for one in (records.measurements, records.biopsies))
        people = records.people.join(records.covariates).sort_index().sort_index(axis=1)
        return [people.to_csv(), *(one.to_csv(index=False) for one in long)]
