import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from cohortwatch.numerics.turnbull import turnbull
from cohortwatch.validation.incidence import cumulative_incidence


def test_kaplan_meier_and_greenwood_by_hand(exact_cohort):
    table = cumulative_incidence(exact_cohort([1, 2, 2, 3, 4], [1, 1, 0, 1, 0]), [0.5, 2, 3, 5])
    own = table[table["outcome"] == "relapse"]
    assert own["incidence"].tolist() == pytest.approx([0, 0.4, 0.7, np.nan], nan_ok=True)
    assert own["at_risk"].tolist() == [5, 4, 2, 0]
    spread = np.exp(1.959964 * np.sqrt(1 / 20 + 1 / 12) / -np.log(0.6))
    assert own.iloc[1][["lower", "upper"]].tolist() == pytest.approx([1 - 0.6 ** (1 / spread), 1 - 0.6**spread])


def test_a_competing_event_is_not_censoring(exact_cohort):
    table = cumulative_incidence(exact_cohort([1, 2, 3, 4, 5], [2, 0, 1, 2, 0]), [4.5]).set_index("outcome")
    assert table["incidence"].to_dict() == pytest.approx({"relapse": 0.8 / 3, "death": 0.2 + 0.8 / 3})


def test_without_censoring_the_band_is_binomial(exact_cohort):
    line = cumulative_incidence(exact_cohort(np.arange(1, 11), [1, 2] * 5), [6]).iloc[0]
    spread = np.exp(1.959964 * np.sqrt(0.3 * 0.7 / 10) / (0.7 * -np.log(0.7)))
    assert [line["incidence"], line["upper"]] == pytest.approx([0.3, 1 - 0.7**spread])


def test_turnbull_reaches_the_brute_force_maximum():
    rng = np.random.default_rng(0)
    left = rng.integers(0, 8, 60).astype(float)
    right = np.where(rng.random(60) < 0.3, np.inf, left + rng.integers(1, 4, 60))
    points = np.arange(12) + 0.5
    inside = (left[:, None] < points) & (points <= right[:, None])
    best = minimize(lambda free: -np.log(inside @ softmax(free)).sum(), np.zeros(12), tol=1e-9)
    estimate = turnbull(left, right)
    assert estimate.reached(np.arange(1.0, 9)) @ estimate.mass == pytest.approx(softmax(best.x).cumsum()[:8], abs=1e-3)


def true_incidence(times, at):
    first = np.minimum(times["onset"], times["death"]).to_numpy()[:, None] <= at
    progressed = (times["onset"] < times["death"]).to_numpy()[:, None]
    return np.r_[(first & progressed).mean(axis=0), (first & ~progressed).mean(axis=0)]


def test_events_between_biopsies_match_true_times(biopsied):
    cohort, times = biopsied(20_000, 1, death_rate=0.03)
    at = np.array([2.0, 4, 6])
    table = cumulative_incidence(cohort, at)
    assert table["incidence"].to_numpy() == pytest.approx(true_incidence(times, at), abs=0.02)
    whole = cumulative_incidence(cohort)
    assert ((whole["lower"] <= whole["incidence"]) & (whole["incidence"] <= whole["upper"])).all()
    assert (whole.groupby("outcome")["incidence"].diff().dropna() >= -1e-12).all()


@pytest.mark.slow
def test_turnbull_bands_cover(biopsied):
    at = np.array([2.0, 4, 6])
    target = true_incidence(biopsied(200_000, 0, death_rate=0.03)[1], at)
    tables = [cumulative_incidence(biopsied(500, seed, death_rate=0.03)[0], at) for seed in range(1, 151)]
    covered = np.mean([(table["lower"] <= target) & (target <= table["upper"]) for table in tables], axis=0)
    assert (covered >= 0.88).all(), covered
