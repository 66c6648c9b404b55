import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from cohortwatch.errors import SpecError
from cohortwatch.models.baseline.spec import CoxSpec, ForestSpec, NeuralSpec
from cohortwatch.models.forest import _leaf_hazards
from cohortwatch.models.neural import Loss
from cohortwatch.models.registry import fit_model
from cohortwatch.paths import ROOT
from cohortwatch.validation.scoring import measure
from tests.scoring import sample_of


@pytest.mark.parametrize("kind", [ForestSpec, NeuralSpec])
def test_a_planted_non_linear_effect_is_found_where_cox_misses_it(cohort_of, kind):
    rng = np.random.default_rng(1)

    def draw():
        a, b, c, noise = rng.normal(size=(4, 1200))
        event, lost = rng.exponential(8 * np.exp(-(0.7 * a**2 + 0.7 * b * c + 0.3 * b))), rng.uniform(0, 10, 1200)
        return cohort_of(np.minimum(event, lost), event < lost, a=a, b=b, c=c, noise=noise)

    train, test = draw(), draw()
    fits = (fit_model(one(covariates="a + b + c + noise"), train) for one in (kind, CoxSpec))
    flexible, cox = (measure(sample_of(fit.predict(test.history(0), [3]), test)) for fit in fits)
    assert (flexible["c_index"] - cox["c_index"]).confidence_interval()[1] > 0.05
    assert (flexible["brier"] - cox["brier"]).confidence_interval()[2] < 0


def test_leaf_hazards_are_nelson_and_aalens_worked_by_hand():
    # Leaf 1 has events at ranks 0 and 2 (tied with a censoring); leaf 2 has one at rank 1.
    leaf, rank, cell = np.array([[1, 2, 1, 1, 2, 1], [0, 1, 2, 2, 4, 5], [0, 0, 1, -1, -1, -1]])
    entries, cells, steps = _leaf_hazards(leaf, 3, rank, cell, 2, rounded=False)
    assert (entries.tolist(), cells.tolist()) == ([0, 2, 1], [0, 1, 0])
    assert_allclose(steps, [1 / 4, 1 / 3, 1 / 2], rtol=1e-6)


def test_the_networks_gradient_matches_differences():
    rng = np.random.default_rng(2)
    loss = Loss(
        rng.normal(size=(20, 3)), 1.0 * (rng.random((20, 8)) < 0.1), rng.random((20, 8)), np.zeros((4, 2)), 5, 2
    )
    weights = rng.normal(0, 0.3, sum(loss.sizes))
    assert_allclose(loss(weights)[1], approx_fprime(weights, lambda w: loss(w)[0]), rtol=1e-4, atol=1e-3)


def test_fits_can_be_sent_to_a_new_process(mgus):
    fits = [fit_model(spec, mgus) for spec in (ForestSpec(covariates="age", trees=5), NeuralSpec(), CoxSpec())]
    script = "import pickle, sys; print(*(fit.spec.family for fit in pickle.load(sys.stdin.buffer)))"
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(fits), capture_output=True, cwd=ROOT)
    assert done.stdout.split() == [b"forest", b"neural", b"cox"], done.stderr


def test_a_forest_without_covariates_or_beyond_memory_is_refused(cohort_of):
    cohort = cohort_of(np.arange(1, 20_001), np.ones(20_000), x=np.arange(20_000))
    with pytest.raises(SpecError, match="at least one covariate"):
        fit_model(ForestSpec(), cohort)
    with pytest.raises(SpecError, match="fewer trees"):
        fit_model(ForestSpec(covariates="x", trees=5000, min_leaf=1), cohort)


def test_a_forest_too_small_to_split_says_so(cohort_of):
    fit = fit_model(ForestSpec(covariates="x", trees=5), cohort_of(np.arange(1, 31), np.ones(30), x=np.arange(30)))
    assert "everyone has the same risk" in fit.summary.notes[-1]
