"""What every model family promises."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from cohortwatch.base import checked
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.models.contract import RISK_COLUMNS
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes
from cohortwatch.models.registry import FAMILIES, fit_model

pytestmark = pytest.mark.parametrize("family", FAMILIES)

QUESTION = Question(events={"progression": ("progressed",), "death": ("died",)}, no_event=("well",))
AS_OF, HORIZONS = 1.0, np.array([0.5, 1, 2, 3])


@cache
def frames():
    rng, n = np.random.default_rng(7), 240
    age, level, slope = rng.normal(65, 6, n), rng.normal(2, 0.5, n), rng.normal(0.1, 0.15, n)
    progression = rng.exponential(7 * np.exp(-(level - 2) - 2 * slope - 0.04 * (age - 65)))
    times = np.column_stack([progression, rng.exponential(18, n), rng.uniform(5, 8, n)]) + 0.1
    subjects = pd.DataFrame(
        {
            "id": range(n),
            "age": age,
            "arm": rng.choice(["a", "b"], n),
            "end": times.min(axis=1).round(3),
            "status": np.array(["progressed", "died", "well"])[times.argmin(axis=1)],
        }
    )
    visits = (
        subjects[["id", "end"]].merge(pd.DataFrame({"time": [0, 0.5, 1, 2, 3, 4]}), how="cross").query("time < end")
    )
    visits["psa"] = np.exp(level[visits["id"]] + slope[visits["id"]] * visits["time"] + rng.normal(0, 0.2, len(visits)))
    return subjects, visits.drop(columns="end")


def cohort_of(subjects, visits, unit="years"):
    return ask(make_records(Metadata(time_unit=unit), subjects, visits), QUESTION)


def fitted(family, cohort):
    settings = {"covariates": "age + arm"} | ({"trees": 60} if family == "forest" else {})
    if FAMILIES[family].spec.marker_settings:
        fixed = "time * group" if family == "classifier" else "time"
        settings = {"markers": [{"name": "psa", "transform": "log", "fixed": fixed}], "covariates": "age"}
    return fit_model(checked(FAMILIES[family].spec, settings), cohort, seed=3)


@cache
def usual(family):
    cohort = cohort_of(*frames())
    return fitted(family, cohort), cohort


def risks(fit, cohort, scale=1.0, bands=False):
    table = fit.predict(cohort.history(AS_OF * scale, cohort.at_risk(AS_OF * scale)), list(HORIZONS * scale), bands)
    return table.assign(id=table["id"].str.removeprefix("P").astype(int)).sort_values(
        "id", kind="stable", ignore_index=True
    )


def test_risks_are_probabilities_inside_their_bands(family):
    table = risks(*usual(family), bands=True)
    assert list(table) == RISK_COLUMNS
    assert table["risk"].between(0, 1).all()
    assert table["risk"].std() > 0.01
    assert (table.groupby(["id", "horizon"], dropna=False)["risk"].sum() <= 1 + 1e-9).all()
    banded = table.dropna(subset="lower")
    assert ((banded["lower"] >= 0) & (banded["lower"] <= banded["upper"]) & (banded["upper"] <= 1)).all()


def test_risk_never_falls_with_the_horizon(family):
    steps = risks(*usual(family)).groupby(["id", "outcome"])["risk"].diff()
    assert not (steps < -1e-12).any()


def test_row_order_and_id_type_change_nothing(family):
    shuffled = [frame.sample(frac=1, random_state=1) for frame in frames()]
    cohort = cohort_of(*(frame.assign(id=frame["id"].map("P{:04}".format)) for frame in shuffled))
    np.testing.assert_allclose(risks(fitted(family, cohort), cohort)["risk"], risks(*usual(family))["risk"], atol=1e-4)


def test_time_unit_changes_nothing(family):
    subjects, visits = frames()
    cohort = cohort_of(
        subjects.assign(end=subjects["end"] * 365.25), visits.assign(time=visits["time"] * 365.25), "days"
    )
    in_days = risks(fitted(family, cohort), cohort, 365.25)
    np.testing.assert_allclose(in_days["risk"], risks(*usual(family))["risk"], atol=1e-4)


def test_later_values_and_the_outcome_change_nothing(family):
    fit, cohort = usual(family)
    values = cohort.measurements
    changed = replace(
        cohort,
        measurements=values.assign(value=values["value"].mask(values["time"] > AS_OF, 999.0)),
        outcomes=cohort.outcomes.assign(cause="progression"),
    )
    pd.testing.assert_frame_equal(risks(fit, changed), risks(fit, cohort))


def test_a_risk_does_not_depend_on_who_else_is_predicted(family):
    fit, cohort = usual(family)
    one = cohort.at_risk(AS_OF)[17]
    alone, together = fit.predict(cohort.history(AS_OF, [one]), list(HORIZONS), False), risks(fit, cohort)
    np.testing.assert_allclose(alone["risk"], together.loc[together["id"] == int(one), "risk"], atol=1e-6)


def test_a_saved_fit_predicts_the_same(family):
    fit, cohort = usual(family)
    pd.testing.assert_frame_equal(
        risks(fit_from_bytes(fit_to_bytes(fit)), cohort, bands=True), risks(fit, cohort, bands=True)
    )


def test_a_seed_repeats(family):
    fit, cohort = usual(family)
    pd.testing.assert_frame_equal(risks(fitted(family, cohort), cohort, bands=True), risks(fit, cohort, bands=True))
