from pathlib import Path

import pandas as pd
import pytest

from cohortwatch.base import per_year
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records

DATA = Path(__file__).parents[2] / "reference" / "cases"


@pytest.fixture(scope="session")
def pbc():
    """pbc(...) is the PBC cohort with death and transplant competing; `staged` puts stage 4 between stagings first."""
    from cohortwatch.analysis.file import read_analysis

    files = read_analysis(DATA / "joint-pbc.toml").cohort.beside(DATA)
    subjects = pd.read_csv(files.subjects).rename(columns={"years": "end"})
    (visits,) = (pd.read_csv(name).rename(columns={"year": "time"}) for name in pd.Series(files.visits))

    def cohort(staged=False, unit="years", limits=None, **events):
        timed = visits.assign(time=visits["time"] * per_year(unit))
        records = make_records(
            Metadata(time_unit=unit),
            subjects.assign(end=subjects["end"] * per_year(unit)),
            timed.drop(columns="stage"),
            timed.dropna(subset="stage").assign(result=lambda own: own["stage"].astype(int)),
        )
        if limits:
            values, own = records.measurements, records.measurements["marker"] == "bili"
            values.loc[own & (values["value"] < limits[0]), ["value", "limit"]] = limits[0], -1
            values.loc[own & (values["value"] > limits[1]), ["value", "limit"]] = limits[1], 1
        stages = {"biopsy_events": {"stage 4": (4,)}, "biopsy_no_event": (1, 2, 3)} if staged else {}
        exits = {"death": ("death",), "transplant": ("transplant",)} | events
        return ask(records, Question(events=exits, no_event=("alive",), **stages))

    return cohort
