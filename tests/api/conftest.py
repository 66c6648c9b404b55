import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw

QUESTION = {"end": "end", "outcome": "status", "events": {"event": ["event"]}, "no_event": ["none"]}


class Study:
    """People with a yearly marker `y`, whose level and age raise the hazard; followed for up to eight years."""

    def __init__(self, people=160, seed=1):
        rng = np.random.default_rng(seed)
        age, level, slope = rng.normal(60, 8, people), rng.normal(1, 0.5, people), rng.normal(0.1, 0.1, people)
        onset = rng.exponential(9 * np.exp(-0.05 * (age - 60) - 1.2 * (level - 1)))
        end = np.minimum(onset, rng.uniform(4, 12, people).clip(max=8))
        self.subjects = pd.DataFrame(
            {
                "id": np.arange(1, people + 1),
                "age": age.round(1),
                "arm": rng.choice(["placebo", "low", "high"], people),
                "end": end,
                "status": np.where(onset == end, "event", "none"),
            }
        )
        person, time = np.nonzero(np.arange(8) <= end[:, None])
        y = np.exp(level[person] + slope[person] * time + rng.normal(0, 0.2, len(time)))
        self.visits = pd.DataFrame({"id": person + 1, "time": time * 1.0, "y": y.round(3)})

    def load(self, subjects=None, visits=None, **keys):
        subjects, visits = self.subjects if subjects is None else subjects, self.visits if visits is None else visits
        return cw.load(subjects=subjects, visits=visits, **QUESTION | keys)

    def fit(self, family, cohort=None, covariates="age", **keys):
        markers = (
            {"markers": [{"name": "y", "transform": "log"}]} if family in ("joint", "classifier", "binary") else {}
        )
        return cw.fit(cohort or self.load(), family=family, covariates=covariates, **markers | keys)


@pytest.fixture(scope="session")
def study():
    return Study()


@pytest.fixture(scope="session")
def cox(study):
    return study.fit("cox", study.load(units={"age": "years"}), "age + arm")


@pytest.fixture(scope="session")
def joint(study):
    return study.fit("joint", study.load(units={"y": "ng/mL"}))
