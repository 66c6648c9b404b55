"""How often the model check raises an alarm, in simulated cohorts whose flagged men are biopsied sooner."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Measurement
from cohortwatch.clinic.monitoring import Monitoring, monitor
from cohortwatch.clinic.predictions import forecast
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.rules import Rules
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import make_records
from cohortwatch.models.joint.published import prias
from cohortwatch.models.joint.simulation import with_hazard_times
from cohortwatch.models.target import Target
from cohortwatch.schedules.cohort import unmatched
from cohortwatch.schedules.protocols import PRIAS
from cohortwatch.studies.surveillance import Men, draw_men

MEN, REVIEWS, YEARS_APART, LONGEST_FOLLOWED, SIMULATIONS = 2000, 4, 0.5, 6, 100
QUESTION = Question(biopsy_events={"progression": (True,)}, biopsy_no_event=(False,))


def measure() -> Iterator[Measurement]:
    correct, doubled = np.sum([[one.drifted for one in checks(seed)] for seed in range(SIMULATIONS)], axis=0)
    unit = f"of {SIMULATIONS}"
    yield Measurement(
        "Model check: a doubled hazard is reported", doubled, unit, target="90 or more", met=doubled >= 90
    )
    yield Measurement(
        "Model check: a correct model is reported", correct, unit, target="10 or fewer", met=correct <= 10
    )


def checks(seed: int) -> tuple[Monitoring, Monitoring]:
    """The published model's check where it is right, and where the true hazard is twice its own.

    One seed gives the same markers under both hazards, and so the same forecasts and the same biopsies until one is
    positive.
    """
    planning = unmatched(PRIAS, LONGEST_FOLLOWED + REVIEWS * YEARS_APART)
    correct, doubled = (
        draw_men(with_hazard_times(prias(), factor), None, MEN, planning, 0.05, np.random.default_rng(seed))
        for factor in (1, 2)
    )
    forecasts, biopsies = _reviews(correct, np.random.default_rng([seed, 1]))
    return _check(correct, forecasts, biopsies), _check(doubled, forecasts, biopsies)


def _reviews(men: Men, rng: np.random.Generator) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    """A flagged man is biopsied within three months, or once a year has passed; the others at the protocol's times."""
    cohort, start = men.cohort(), rng.uniform(0, LONGEST_FOLLOWED, MEN)
    fixed = np.append(0, PRIAS.biopsies.times)
    last = fixed[np.searchsorted(fixed, start) - 1]
    forecasts, biopsies = [], [pd.DataFrame({"id": cohort.ids, "time": last})[last > 0]]
    for review in range(REVIEWS):
        today = start + review * YEARS_APART
        history = cohort.history(today)
        forecasts.append(
            forecast(RiskModel(prias(), Target(), np.inf), history.with_biopsies(np.arange(MEN), last), 1.0)
        )
        soon = np.where(forecasts[-1]["1.0"] >= Rules().threshold, today + rng.uniform(0, 0.25, MEN), np.inf)
        due = PRIAS.biopsy_after(last, soon)
        done = due <= today + YEARS_APART
        biopsies.append(pd.DataFrame({"id": cohort.ids, "time": due})[done])
        last = np.where(done, due, last)
    return forecasts, pd.concat(biopsies, ignore_index=True)


def _check(men: Men, forecasts: list[pd.DataFrame], biopsies: pd.DataFrame) -> Monitoring:
    onset = biopsies["id"].map(pd.Series(men.onset, men.subjects["id"]))
    records = make_records(men.about, men.subjects, None, biopsies.assign(result=biopsies["time"] >= onset))
    return monitor(forecasts, ask(records, QUESTION))
