"""Delayed entry, changing covariates, imputation, interval censoring and discrete markers, against R on one thread."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import known_cohorts
from benchmarks.harness import Measurement, against, peer_on, seconds
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.registry import FAMILIES, fit_model

PEER = Path(__file__).parent / "peers" / "hazards.R"
REGRESSION = "x + z + group"


def measure() -> Iterator[Measurement]:
    FAMILIES["joint"].load()
    for what, case, peer, cohort, settings in cases():
        spec = FAMILIES[settings["family"]].spec.model_validate(settings)
        # A fit of some milliseconds is timed more often, on both sides.
        taken = seconds(partial(fit_model, spec, cohort), 15 if case == "weibull" else 3)
        yield against(f"{what}, {len(cohort):,} people", taken, peer_on(cohort, PEER, case).get("fit"), peer, 2)


def cases() -> Iterator[tuple[str, str, str, Cohort, dict[str, Any]]]:
    cox = {"family": "cox", "covariates": "x + last(y) + strata(centre)"}
    yield "Cox with origin, strata and last", "counting", "tmerge and coxph", _by_age(20_000), cox
    fine_gray = {"family": "fine-gray", "covariates": "x"}
    yield "Fine-Gray with origin", "fine-gray", "finegray and coxph", _by_age(3_000, competing=True), fine_gray
    cox = {"family": "cox", "covariates": REGRESSION}
    missing = known_cohorts.missing_covariates(17_500, 1)
    yield "Cox with 10 imputations", "imputation", "mice and coxph", missing, cox | {"impute": True}
    biopsied = known_cohorts.biopsied(5_000, 1)
    yield "Interval-censored Cox", "intervals", "flexsurvspline", biopsied, cox
    for cohort in (biopsied, known_cohorts.biopsied(50_000, 1)):
        yield "Interval-censored Cox, against a stepped baseline", "steps", "icenReg", cohort, cox
        yield "Interval-censored Cox, against a Weibull baseline", "weibull", "survreg", cohort, cox
    joint = {"family": "joint", "covariates": "x"}
    marker = {"name": "y"}
    yield (
        "Joint model with origin",
        "joint",
        "JMbayes2",
        _by_age(500),
        joint | {"markers": [marker | {"transform": "sqrt"}]},
    )
    for distribution in known_cohorts.DISCRETE:
        settings = joint | {"markers": [marker | {"distribution": distribution}]}
        cohort = known_cohorts.discrete_marker(distribution, 500, 1)
        yield f"Joint model of one {distribution} marker", distribution, "JMbayes2", cohort, settings


def _by_age(people: int, competing: bool = False) -> Cohort:
    cohort, rng = known_cohorts.discrete_marker("count", people, 1), np.random.default_rng(1)
    covariates = cohort.covariates.assign(age=rng.uniform(50, 70, people), centre=rng.choice(list("ABCDE"), people))
    cause = cohort.outcomes["cause"]
    cause = cause.mask(competing & (cause == "relapse") & (rng.random(people) < 0.4), "death")
    events = cohort.question.events | ({"death": (2,)} if competing else {})
    question = cohort.question.model_copy(update={"origin": "age", "events": events})
    return replace(cohort, covariates=covariates, question=question, outcomes=cohort.outcomes.assign(cause=cause))
