import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cohortwatch.cohort.asking import ask
from cohortwatch.studies.hcg_cohort import GTN_SHARE, OBSERVED, QUESTION, SCENARIOS, WEEKS, best_risk, simulate


def test_the_default_cohort_has_the_size_of_the_study():
    cohort = ask(simulate(1), QUESTION)
    assert cohort.outcomes["cause"].value_counts().to_dict() == {"none": 299, "GTN": 140}
    assert cohort.history().has_values(["hcg"]).all()
    assert len(cohort.measurements) == pytest.approx(1674, rel=0.05)


def test_each_group_has_its_own_trend_spread_and_missing_weeks():
    cohort = ask(simulate(1, 20_000), QUESTION)
    table = np.log10(cohort.measurements.pivot(index="id", columns="time", values="value"))
    for cause, group in (("none", OBSERVED.uneventful), ("GTN", OBSERVED.gtn)):
        own = table[cohort.outcomes["cause"] == cause]
        mean, covariance = group.moments(WEEKS)
        np.testing.assert_allclose(own.mean(), mean, atol=0.05)
        np.testing.assert_allclose(own.cov(), covariance, rtol=0.1)
        np.testing.assert_allclose(own.isna().mean(), group.missing, atol=0.025)


@pytest.mark.parametrize(("scenario", "ceiling"), [(1, 0.961), (2, 0.836), (3, 0.820), (4, 0.738)])
def test_the_best_risk_is_calibrated_and_reaches_the_ceiling(scenario, ceiling):
    cohort = ask(simulate(2, 10_000, SCENARIOS[scenario]), QUESTION)
    risk, gtn = best_risk(cohort.history(), SCENARIOS[scenario]), cohort.outcomes["cause"] == "GTN"
    assert roc_auc_score(gtn, risk) == pytest.approx(ceiling, abs=0.02)
    assert gtn[risk > 0.5].mean() == pytest.approx(risk[risk > 0.5].mean(), abs=0.03)


@pytest.mark.parametrize("week", [0, 2])
def test_the_best_risk_without_a_value_is_the_share_with_gtn(week):
    history = ask(simulate(1, 50), QUESTION).history(week)
    np.testing.assert_allclose(best_risk(history)[~history.has_values(["hcg"])], GTN_SHARE)
