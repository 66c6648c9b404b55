import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from cohortwatch.validation import calibration
from cohortwatch.validation import metrics as measures
from cohortwatch.validation.concordance import c_index
from cohortwatch.validation.incidence import cumulative_incidence
from cohortwatch.validation.ipcw import ipc_weights, known_status
from cohortwatch.validation.sample import HIGHEST, LAST, LandmarkWindow, samples_at
from cohortwatch.validation.scoring import calibration_groups
from tests.scoring import sample_of, score

RISK = np.array([0.9, 0.6, 0.4, 0.6, 0.2, 0.1])
TRUTH = known_status([1, 1, 1, 0, 0, 0])


def test_by_hand():
    assert measures.auc(RISK, TRUTH).estimate == pytest.approx(7.5 / 9)
    assert measures.brier(RISK, TRUTH).estimate == pytest.approx(0.94 / 6)
    assert calibration.observed_over_expected(RISK, TRUTH).estimate == pytest.approx(3 / 2.8)
    assert measures.confusion(RISK, TRUTH, 0.4).tolist() == [[3, 0], [1, 2]]
    assert measures.net_benefit(RISK, TRUTH, np.array([0.4, 0.95])) == pytest.approx([(3 - 0.4 / 0.6) / 6, 0])
    assert np.trapezoid(*measures.roc(RISK, TRUTH)[:0:-1]) == pytest.approx(7.5 / 9)


def test_the_slope_and_the_smooth_curve_are_of_the_risks_that_have_log_odds():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-1, 1, 1000))
    case = rng.random(1000) < risk
    risk[:100], risk[100:105] = 0, 1
    whole, rest = (risk, known_status(case)), (risk[105:], known_status(case[105:]))
    slope, expected = (calibration.calibration_slope(*one).confidence_interval() for one in (whole, rest))
    assert slope == pytest.approx(expected, rel=1e-4) and slope[1] < 1 < slope[2]
    assert calibration.smooth_curve(*whole)["observed"] == pytest.approx(calibration.smooth_curve(*rest)["observed"])
    only_certain = risk[:105], known_status(case[:105])
    assert np.isnan(calibration.calibration_slope(*only_certain).estimate)
    assert not calibration.smooth_curve(*only_certain)


def test_a_share_has_wilsons_interval_even_at_its_limit():
    rates = measures.classification(RISK, TRUTH, 0.4)
    assert rates["sensitivity"].confidence_interval() == pytest.approx((1, 0.4385, 1), abs=1e-4)
    assert rates["specificity"].confidence_interval() == pytest.approx((2 / 3, 0.2077, 0.9385), abs=1e-4)
    assert rates["mean_error"].estimate == pytest.approx(1 / 6)


def test_those_who_stay_stand_for_those_lost_and_an_event_precedes_a_loss():
    time, status = np.array([1, 2, 2, 3, 5, 6.0]), np.array([1, 1, 0, 2, 0, 1])
    truth = ipc_weights(time, status == 1, status == 0, 4)
    assert truth.case.tolist() == [1, 1, 0, 0, 0, 0]
    assert truth.control == pytest.approx([0, 0, 0, 4 / 3, 4 / 3, 4 / 3])
    assert (truth.events, truth.unknown) == (2, 1)


def test_a_study_that_closes_at_the_horizon_reaches_it_but_no_further():
    time, event = np.array([1, 5, 5.0]), np.array([True, False, False])
    assert ipc_weights(time, event, ~event, 5).control.tolist() == [0, 1, 1]
    assert not ipc_weights(time, event, ~event, 6).reached


def test_c_index_equals_counting_pairs_of_intervals(biopsied, risks_of):
    cohort, times = biopsied(200, 0)
    sample = sample_of(risks_of(cohort, times["rate"].round(1).to_numpy() / 10, 1, 2), cohort)
    seen, risk = sample.follow_up, sample.risk
    pairs = seen.event[:, None] & (seen.right[:, None] <= seen.left)
    assert c_index(risk, seen).estimate == pytest.approx(((np.sign(risk[:, None] - risk) + 1) / 2)[pairs].mean())


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    true = expit(rng.normal(-1, 1, 20_000))
    truth, extreme = known_status(rng.random(len(true)) < true), expit(2 * logit(true))
    assert calibration.calibration_slope(extreme, truth).estimate == pytest.approx(0.5, abs=0.03)
    curve = calibration.smooth_curve(extreme, truth)
    assert curve["observed"] == pytest.approx(expit(logit(curve["predicted"]) / 2), abs=0.025)
    assert calibration.hosmer_lemeshow(true, truth)[1] > 0.01 > calibration.hosmer_lemeshow(extreme, truth)[1]


def test_hosmer_lemeshow_by_hand():
    risk, case = np.repeat([0.2, 0.5, 0.8], 10), np.r_[np.arange(10) < 4, np.arange(10) < 5, np.arange(10) < 7]
    assert calibration.hosmer_lemeshow(risk, known_status(case)) == pytest.approx((4 / 1.6 + 1 / 1.6, 0.0771), abs=1e-4)


def test_separation_has_no_slope():
    assert np.isnan(calibration.calibration_slope(RISK, known_status(RISK > 0.5)).estimate)


def test_each_tenth_gets_its_own_aalen_johansen_estimate(simulated, risks_of):
    cohort = simulated(500)
    risk = expit(cohort.covariates["x"].to_numpy())
    groups = calibration_groups(sample_of(risks_of(cohort, risk, 0, 4), cohort))
    assert groups["people"].tolist() == [50] * 10
    fifth = cohort.take(np.argsort(risk)[200:250])
    assert groups["observed"][4] == pytest.approx(cumulative_incidence(fifth, [4])["incidence"][0])


def test_the_horizon_is_inclusive_and_those_who_left_by_the_landmark_are_not_scored(exact_cohort, risks_of):
    cohort = exact_cohort([0.8, 0.9, 0.1, 9], [1, 1, 1, 0])
    sample = sample_of(risks_of(cohort, 0.5, 0.1, 0.7).iloc[::-1], cohort)
    assert sample.subject.tolist() == [0, 1, 3]
    assert sample.weights.case.tolist() == [1, 0, 0]


def test_visits_give_the_highest_the_last_and_the_latest_risk(exact_cohort, risks_of):
    cohort = exact_cohort([2.5, 9], [1, 0])
    visits = pd.concat(risks_of(cohort, risk, time) for time, risk in enumerate([[0.1, 0.2], [0.7, 0.1], [0.3, 0.4]]))
    samples = samples_at(visits, cohort, [LandmarkWindow(as_of, np.nan) for as_of in (HIGHEST, LAST, 1.5, 3)])
    assert [one.risk.tolist() for one in samples] == [[0.7, 0.4], [0.3, 0.4], [0.7, 0.1], [0.4]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("status", [[0, 0, 0], [1, 1, 1], [2, 2, 0]])
@pytest.mark.parametrize("as_of", [0, 5])
def test_a_sample_without_cases_or_controls_is_too_few(exact_cohort, risks_of, status, as_of):
    cohort = exact_cohort([1, 2, 3], status)
    metrics = score(risks_of(cohort, 0.0, as_of, 3), cohort).set_index("metric")["estimate"]
    assert metrics["enough"] == 0 and np.isnan(metrics["auc"])
