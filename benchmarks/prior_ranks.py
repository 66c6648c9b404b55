"""Simulation-based calibration of the Bayesian joint model for a yes/no outcome.

When parameters are drawn from the prior and data from them, each true value's rank among the posterior draws is
uniform, unless the likelihood, the prior or the sampler is wrong.
"""

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import chisquare, invwishart

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.models.binary.estimation import Estimator
from cohortwatch.models.binary.inputs import training
from cohortwatch.models.binary.priors import TUTORIAL_SD
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.numerics.arrays import Floats
from cohortwatch.parallel import quiet

PEOPLE, TIMES, DRAWS, BINS = 60, np.arange(4.0), 99, 10
OUTCOME_SD = {"Intercept": 1.0, "y:Intercept": 1.5, "y:time": 1.5}
SPEC = BinarySpec.model_validate(
    {
        "markers": [{"name": "y"}],
        "inference": "bayes",
        "priors": "tutorial",
        "coefficient_priors": {"event": {term: {"sd": sd} for term, sd in OUTCOME_SD.items()}},
        "draws": DRAWS + 1,
    }
)


def uniformity(datasets: int) -> Floats:
    """For each of the nine parameters, the p-value of a chi-squared test that its ranks are uniform."""
    ranks = np.array([_ranks(seed) for seed in range(datasets)])
    return np.array([chisquare(np.bincount(own * BINS // (DRAWS + 1), minlength=BINS)).pvalue for own in ranks.T])


def _ranks(seed: int) -> Floats:
    truth, cohort = _from_prior(np.random.default_rng(seed))
    estimator = Estimator(SPEC, training(SPEC, cohort, None))
    draws = estimator.posterior(estimator.maximum().theta, seed, quiet).draws[:DRAWS]
    return (estimator.layout.natural(estimator.layout.readable(draws)) < truth).sum(axis=0)


def _from_prior(rng: np.random.Generator) -> tuple[Floats, Cohort]:
    """Most of the prior for σ lies beyond any real data. Choosing among data sets by the data alone biases no rank."""
    line = np.column_stack([np.ones(len(TIMES)), TIMES])
    while True:
        beta, outcome = rng.normal(0, TUTORIAL_SD, 2), rng.normal(0, list(OUTCOME_SD.values()))
        effects, sigma = invwishart.rvs(3, np.eye(2), random_state=rng), max(rng.gamma(0.01, 100), 1e-100) ** -0.5
        own, sd = rng.multivariate_normal([0, 0], effects, PEOPLE), np.sqrt(np.diag(effects))
        values = (beta + own) @ line.T + rng.normal(0, sigma, (PEOPLE, len(TIMES)))
        event = rng.random(PEOPLE) < expit(outcome[0] + (own / sd) @ outcome[1:])
        if np.diff(values, 2).std() < 5 and 0 < event.sum() < PEOPLE:
            break
    ids = np.arange(PEOPLE)
    visits = pd.DataFrame({"id": ids.repeat(len(TIMES)), "time": np.tile(TIMES, PEOPLE), "y": values.ravel()})
    records = make_records(Metadata(), pd.DataFrame({"id": ids, "status": event.astype(int)}), visits)
    truth = np.r_[beta, sd[0], effects[0, 1] / sd.prod(), sd[1], sigma, outcome]
    return truth, ask(records, Question(events={"event": (1,)}, no_event=(0,)))
