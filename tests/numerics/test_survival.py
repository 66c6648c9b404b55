import numpy as np
import pytest
from lifelines import AalenJohansenFitter, CoxPHFitter, KaplanMeierFitter, NelsonAalenFitter
from lifelines.statistics import multivariate_logrank_test
from numpy.testing import assert_allclose
from pandas import DataFrame
from scipy.stats import chi2

from cohortwatch.numerics.partial_likelihood import PartialLikelihood, maximise
from cohortwatch.numerics.survival import RiskSets, aalen_johansen, cloglog_band, exposure, life_table, log_rank

AT = np.array([2.0, 4, 6, 9])


def late_entrants(tied):
    """Entries fall between the times of events, where libraries differ on who is at risk."""
    rng = np.random.default_rng(3)
    x, entry = rng.normal(size=300), rng.integers(0, 5, 300) + 0.25
    end = entry + rng.exponential(5 * np.exp(-x / 2))
    return entry, np.ceil(end) if tied else end, rng.choice(3, 300, p=[0.3, 0.5, 0.2]), x


def test_risk_sets_equal_counting():
    entry, end, _, x = late_entrants(tied=True)
    times = np.array([0.25, 1, 1.25, 3, 7, 99])
    member = (entry < times[:, None]) & (times[:, None] <= end)
    sets = RiskSets.at(times, end, entry)
    assert_allclose(sets.totals(), member.sum(axis=1))
    assert_allclose(sets.totals(x**2, x[:, None])[:, 0], member @ x**3, atol=1e-10)
    assert_allclose(sets.while_at_risk(times), times @ member)


@pytest.mark.parametrize("tied", [False, True])
def test_kaplan_meier_its_band_and_nelson_aalen_equal_lifelines(tied):
    entry, end, cause, _ = late_entrants(tied)
    table = life_table(end, cause > 0, entry)
    peer = KaplanMeierFitter().fit(end, cause > 0, entry=entry)
    assert_allclose(table.kaplan_meier(AT), peer.predict(AT))
    limits = 1 - peer.confidence_interval_.asof(AT).to_numpy().T[::-1]
    assert_allclose(cloglog_band(*aalen_johansen(table, end[cause > 0], AT)), limits)
    hazard = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(end, cause > 0, entry=entry)
    assert_allclose(table.nelson_aalen(AT), hazard.predict(AT))


def test_aalen_johansen_equals_lifelines():
    entry, end, cause, _ = late_entrants(tied=False)
    peer = AalenJohansenFitter(calculate_variance=False).fit(end, cause, 1, entry=entry)
    incidence, _ = aalen_johansen(life_table(end, cause > 0, entry), end[cause == 1], AT)
    assert_allclose(incidence, peer.predict(AT))


def test_cox_with_entry_times_equals_lifelines():
    entry, end, cause, x = late_entrants(tied=True)
    peer = CoxPHFitter().fit(DataFrame({"a": entry, "b": end, "d": cause == 1, "x": x}), "b", "d", entry_col="a")
    best = maximise(PartialLikelihood(end, cause == 1, entry=entry), x[:, None])
    assert_allclose(best.beta, peer.params_, rtol=1e-5)
    assert_allclose(best.at.information[0] ** -0.5, peer.standard_errors_, rtol=1e-5)


def test_the_tie_rule_decides_who_is_at_risk_of_being_lost():
    end, lost = np.array([1.0, 1, 2, 3]), np.array([True, False, False, False])
    assert life_table(end, lost).kaplan_meier(end[:1]) == pytest.approx(3 / 4)
    assert life_table(end, lost, others="leave first").kaplan_meier(end[:1]) == pytest.approx(2 / 3)
    assert life_table(end, lost).kaplan_meier(end[:1], just_before=True) == 1


def test_exposure_splits_each_interval_at_the_edges():
    assert exposure(np.array([0.5, 2]), np.array([2.5, 1]), np.arange(4.0)).tolist() == [[0.5, 1, 0.5], [0, 0, 0]]


def test_the_log_rank_test_equals_lifelines_and_with_entry_times_the_cox_score_test():
    entry, end, cause, x = late_entrants(tied=True)
    group = np.digitize(x, [-0.5, 0.5])
    assert_allclose(log_rank(end, cause == 1, group), multivariate_logrank_test(end, group, cause == 1).p_value)
    entry, end, cause, x = late_entrants(tied=False)
    at = PartialLikelihood(end, cause == 1, entry=entry).evaluate(np.eye(3)[group, 1:], np.zeros(2))
    assert_allclose(
        log_rank(end, cause == 1, group, entry), chi2.sf(at.score @ np.linalg.solve(at.information, at.score), 2)
    )
