import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.demos import breast
from cohortwatch.paths import ROOT


@pytest.fixture(scope="session")
def from_r():
    return json.loads(Path(__file__).with_name("from_r.json").read_text())


@pytest.fixture(scope="session")
def rotterdam():
    return ask(breast.records("rotterdam"), breast.QUESTIONS["relapse"])


@pytest.fixture(scope="session")
def mgus():
    table = pd.read_csv(ROOT / "tests/reference/data/mgus2.csv").rename(columns={"months": "end"})
    question = Question(events={"progression": ("progression",), "death": ("death",)}, no_event=("alive",))
    return ask(make_records(Metadata(time_unit="months"), table), question)


@pytest.fixture(scope="session")
def cohort_of():
    """cohort_of(end, status, **columns): status 0 is no event, and 1, 2, ... are the events "a", "b", ..."""

    def make(end, status, **columns):
        table = pd.DataFrame({"end": end, "status": np.asarray(status, dtype=int), **columns})
        events = {"abcd"[n]: (n + 1,) for n in range(max(table["status"].max(), 1))}
        return ask(
            make_records(Metadata(), table.assign(id=table.index.map("{:05}".format))),
            Question(events=events, no_event=(0,)),
        )

    return make
