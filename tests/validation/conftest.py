import numpy as np
import pandas as pd
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records

EXACT = Question(events={"relapse": (1,), "death": (2,)}, no_event=(0,))
BY_BIOPSY = Question(biopsy_events={"progression": (1,)}, biopsy_no_event=(0,), events={"death": (2,)}, no_event=(0,))


def ids(count):
    return [f"{n:06}" for n in range(count)]


@pytest.fixture
def exact_cohort():
    """exact_cohort(times, statuses, x=...): status 1 is the event, 2 competes and 0 is censored."""

    def make(end, status, visits=None, **columns):
        subjects = pd.DataFrame({"id": ids(len(end)), "end": end, "status": status, **columns})
        return ask(make_records(Metadata(), subjects, visits), EXACT)

    return make


@pytest.fixture
def simulated(exact_cohort):
    """simulated(people, seed): a cohort whose hazard rises with `x` and with the level of the marker `y`."""

    def make(people, seed=0, noise=0):
        rng = np.random.default_rng(seed)
        x, level = rng.normal(size=(2, people))
        times = np.c_[rng.exponential(5 * np.exp(-0.8 * x - 0.6 * level)), rng.exponential(20, people)]
        times = np.c_[rng.uniform(1, 12, people), times]
        visits = pd.DataFrame({"id": np.repeat(ids(people), 4), "time": np.tile([0, 1, 2, 3], people)})
        visits["y"] = np.repeat(level, 4) * (1 + visits["time"] / 2) + rng.normal(size=len(visits))
        extra = {f"noise{n}": rng.normal(size=people) for n in range(noise)}
        site = rng.choice(["north", "south", "west"], people)
        return exact_cohort(times.min(axis=1), times.argmin(axis=1), visits, x=x, site=site, **extra)

    return make


@pytest.fixture
def biopsied():
    """biopsied(people, seed, gap): a cohort whose events are found by biopsy, and the true times by id."""

    def make(people, seed, gap=(1, 3), death_rate=0.08):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=people)
        rate = 0.15 * np.exp(0.9 * x)
        onset = (rng.exponential(size=people) / rate) ** (1 / 0.8)
        death, lost = rng.exponential(np.exp(-0.3 * x) / death_rate), rng.uniform(2, 14, people)
        when = np.cumsum(rng.uniform(*gap, (people, 14)), axis=1)
        done = when < np.minimum(death, lost)[:, None]
        row, column = np.nonzero(done & (np.c_[np.zeros(people), when[:, :-1]] < onset[:, None]))
        biopsies = pd.DataFrame({"id": np.array(ids(people))[row], "time": when[row, column]})
        biopsies["result"] = (biopsies["time"] >= onset[row]).astype(int)
        subjects = pd.DataFrame(
            {"id": ids(people), "end": np.minimum(death, lost), "status": 2 * (death < lost), "x": x}
        )
        truth = pd.DataFrame({"onset": onset, "death": death, "rate": rate}, index=ids(people))
        return ask(make_records(Metadata(), subjects, None, biopsies), BY_BIOPSY), truth

    return make


@pytest.fixture
def risks_of():
    """risks_of(cohort, risk, as_of, horizon): a risk table for everyone."""

    def make(cohort, risk, as_of=0.0, horizon=np.nan):
        return pd.DataFrame(
            {"id": cohort.ids, "as_of": as_of, "horizon": horizon, "outcome": cohort.event, "risk": risk}
        )

    return make
