import numpy as np
import pandas as pd
import pytest

from cohortwatch.validation import calibration
from cohortwatch.validation import metrics as measures
from cohortwatch.validation.incidence import cumulative_incidence
from cohortwatch.validation.interval_censoring import model_weighted
from cohortwatch.validation.ipcw import known_status
from tests.scoring import sample_of, score

AS_OF, HORIZON = 2.0, 2.5


def true_curve(cohort, times, horizon):
    start = cohort.history(AS_OF).free_until
    return -np.expm1(-times["rate"].to_numpy() * ((AS_OF + horizon) ** 0.8 - start**0.8))


def scored(cohort, times, risks_of, distort=lambda risk: risk):
    sample = sample_of(risks_of(cohort, distort(true_curve(cohort, times, HORIZON)), AS_OF, HORIZON), cohort)
    own = times.iloc[sample.subject]
    return sample, known_status(own["onset"] <= np.minimum(own["death"], AS_OF + HORIZON))


@pytest.mark.parametrize("distort", [lambda risk: risk, lambda risk: risk**3], ids=["right", "miscalibrated"])
@pytest.mark.parametrize("gap", [(1, 3), (2.9, 3.1)], ids=["irregular", "protocol"])
def test_model_free_measures_match_those_from_true_times(biopsied, risks_of, distort, gap):
    sample, exact = scored(*biopsied(20_000, 1, gap), risks_of, distort)
    assert sample.weights.unknown > len(sample) / 3
    for measure, tolerance in ((measures.auc, 0.01), (measures.brier, 0.01)):
        assert measure(sample.risk, sample.weights).estimate == pytest.approx(
            measure(sample.risk, exact).estimate, abs=tolerance
        )
    for measure in (calibration.observed_over_expected, calibration.calibration_slope):
        assert measure(sample.risk, sample.weights).estimate == pytest.approx(
            measure(sample.risk, exact).estimate, rel=0.05
        )


def test_model_free_weights_use_only_the_order_of_the_risks(biopsied, risks_of):
    data = biopsied(500, 2)
    plain, squashed = scored(*data, risks_of)[0], scored(*data, risks_of, lambda risk: risk**2 / 10)[0]
    assert plain.weights.case == pytest.approx(squashed.weights.case)


def test_weights_from_the_true_model_match_true_times(biopsied, risks_of):
    cohort, times = biopsied(20_000, 3)
    sample, exact = scored(cohort, times, risks_of)
    grid = np.array([0.05, 0.6, 1.25, 2.5, 3.75, 5])
    curves = np.column_stack([true_curve(cohort, times, step) for step in grid])[sample.subject]
    truth = model_weighted(sample.follow_up, HORIZON, grid, curves, curves)
    for measure in (measures.auc, measures.brier):
        assert measure(sample.risk, truth).estimate == pytest.approx(measure(sample.risk, exact).estimate, abs=0.006)


def test_a_status_that_biopsies_settle_is_kept(biopsied, risks_of):
    sample, exact = scored(*biopsied(500, 4), risks_of)
    settled = (sample.follow_up.left >= HORIZON) | (sample.follow_up.found & (sample.follow_up.right <= HORIZON))
    assert sample.weights.unknown == (~settled).sum()
    assert sample.weights.case[settled] == pytest.approx(exact.case[settled])


@pytest.mark.slow
def test_intervals_cover_the_true_values(biopsied, risks_of):
    kinds = (measures.auc, measures.brier, calibration.observed_over_expected, calibration.calibration_slope)
    large, exact = scored(*biopsied(200_000, 0), risks_of)
    targets = np.array([measure(large.risk, exact).estimate for measure in kinds])
    samples = (scored(*biopsied(600, seed), risks_of)[0] for seed in range(1, 201))
    limits = np.array([[measure(one.risk, one.weights).confidence_interval() for measure in kinds] for one in samples])
    covered = ((limits[..., 1] <= targets) & (targets <= limits[..., 2])).mean(axis=0)
    assert (covered >= 0.9).all() and (covered < 0.995).all(), covered


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [0, 1, 2, 5, 9, 14, 16, 23])
def test_tiny_cohorts_give_sound_tables(biopsied, risks_of, seed):
    cohort, times = biopsied(2 + seed, seed, death_rate=0.02 + seed % 3 / 5)
    risk = np.minimum(times["rate"].to_numpy(), 1) * (seed % 2)
    metrics = pd.concat(score(risks_of(cohort, risk, *window), cohort) for window in ((0, 0.5), (2, 3), (9, 9)))
    assert metrics.query("metric in ('auc', 'brier')")["estimate"].dropna().between(0, 1).all()
    curves = cumulative_incidence(cohort)
    assert curves[["incidence", "lower", "upper"]].notna().all().all()
    assert curves.groupby("time")["incidence"].sum().max() <= 1 + 1e-6
