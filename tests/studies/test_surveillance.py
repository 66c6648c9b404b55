from datetime import date

import numpy as np
import pandas as pd
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.models.joint.published import prias
from cohortwatch.schedules.policies import Threshold
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate

MESSY = SurveillanceDesign(
    men=400, treatment_rate=0.08, death_rate=0.02, loss_rate=0.03, missed_visits=0.1, as_reported=True
)


@pytest.fixture(scope="module")
def messy():
    return simulate(MESSY, seed=2)


def test_progression_lies_between_the_last_negative_and_the_positive_biopsy(messy):
    outcomes, onset = messy.cohort.outcomes, messy.onset
    found = outcomes["cause"] == "progression"
    assert set(outcomes["cause"]) == {"progression", "treatment", "death", "none"}
    assert (outcomes["left"] < onset).all() and (onset[found] <= outcomes["right"][found]).all()
    assert len(messy.cohort) == 400 and not messy.cohort.unused


def test_a_seed_repeats(messy):
    pd.testing.assert_frame_equal(simulate(MESSY, seed=2).records.measurements, messy.records.measurements)


def test_an_earlier_extract_holds_nothing_later(messy):
    earlier = messy.extract(date(2020, 6, 30))
    for long in (earlier.measurements, earlier.biopsies):
        assert earlier.about.date_at(long["id"].map(earlier.people["entry_date"]), long["time"]).max() <= pd.Timestamp(
            "2020-06-30"
        )
    then, now = (ask(records, messy.question).outcomes["cause"] for records in (earlier, messy.records))
    assert len(then) < len(now) and ((then == "none") | (then == now[then.index])).all()


def test_exact_times_follow_the_published_cumulative_risk():
    simulated = simulate(SurveillanceDesign(men=3000, exact_times=True))
    assert [(simulated.onset <= year).mean() for year in (1, 5, 10)] == pytest.approx([0.14, 0.333, 0.451], abs=0.025)
    found = simulated.cohort.outcomes.query("cause == 'progression'")
    assert (found["left"] == simulated.onset[found.index]).all()


def test_an_insensitive_biopsy_misses_that_share_of_progression():
    simulated = simulate(SurveillanceDesign(men=1000, follow_up=(3, 3), sensitivity=0.7, hazard_multiplier=4))
    biopsies = simulated.cohort.biopsies
    assert biopsies["positive"][biopsies["time"] >= biopsies["id"].map(simulated.onset)].mean() == pytest.approx(
        0.7, abs=0.05
    )
    assert (simulated.onset <= 1).mean() > 0.3


def test_a_risk_driven_policy_biopsies_exactly_those_over_its_threshold():
    cohort = simulate(SurveillanceDesign(men=100, follow_up=(4, 4), policy=Threshold(risk=0.1))).cohort
    history = cohort.history(3, cohort.at_risk(2.9))
    history = history.with_biopsies(*cohort.history(2.9, cohort.at_risk(2.9)).negative_biopsies)
    due = (prias().curves(history, np.array([3.0]))[:, 0] >= 0.1) & (history.free_until <= 2)
    assert due.any() and set(history.rows["id"][due]) == set(cohort.biopsies.query("time == 3")["id"])
