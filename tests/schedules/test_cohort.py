from types import SimpleNamespace

import numpy as np
import pytest

from cohortwatch.errors import SpecError
from cohortwatch.models.joint.published import prias
from cohortwatch.schedules.cohort import PolicyEvaluation, default_horizon, unmatched
from cohortwatch.schedules.policies import Best, Follow
from cohortwatch.schedules.protocols import ANNUAL, PRIAS, WEEKLY_HCG
from cohortwatch.studies.policies import Trial, summarise, try_policies
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate

LOCAL_FIT = SimpleNamespace(spec=SimpleNamespace(by_class=False), summary=SimpleNamespace(borrowed=False))


class Exponential:
    def curves(self, history, times):
        return 1 - np.exp(-0.2 * np.maximum(times - history.free_until[:, None], 0))


@pytest.fixture(scope="module")
def cohort():
    return simulate(SurveillanceDesign(men=200, follow_up=(0.5, 8), treatment_rate=0.05)).cohort


def test_annual_biopsies_at_a_level_hazard_cost_what_algebra_says(cohort):
    # The horizon lies past everyone's follow-up, so the last few patients are carried forward.
    planning = unmatched(PRIAS, 10)
    cost = PolicyEvaluation.of(Exponential(), cohort, planning).expected(Follow(protocol=ANNUAL), planning)
    assert cost.biopsies == pytest.approx(np.exp(-0.2 * np.arange(10)).sum())
    assert cost.delay == pytest.approx(1 / (1 - np.exp(-0.2)) - 1 / 0.2, abs=0.002)


def test_the_matched_trade_off_keeps_the_protocols_delay_with_fewer_biopsies(cohort):
    planning = unmatched(PRIAS, 7)
    rehearsal = PolicyEvaluation.of(prias(), cohort, planning)
    planning = rehearsal.matched(planning)
    own, fixed = (rehearsal.expected(policy, planning) for policy in (Best(), Follow(protocol=PRIAS)))
    assert fixed.delay - 0.03 < own.delay <= fixed.delay + 0.005 and own.biopsies < fixed.biopsies


def test_the_horizon_ends_where_fewer_than_ten_events_remain(cohort):
    found = cohort.outcomes.query("cause == 'progression'")["right"]
    horizon = default_horizon(LOCAL_FIT, cohort, PRIAS)
    assert (found > horizon).sum() >= 10 > (found > horizon + 0.5).sum()


def test_a_small_cohort_has_a_horizon_only_from_a_published_model(cohort):
    few = cohort.take(np.arange(15))
    assert default_horizon(prias(), few, PRIAS) == 6
    with pytest.raises(SpecError, match="at least 10 events"):
        default_horizon(LOCAL_FIT, few, PRIAS)


def test_a_protocol_without_biopsies_is_nothing_to_match():
    with pytest.raises(SpecError, match="no biopsies"):
        unmatched(WEEKLY_HCG, 10)


@pytest.mark.slow
def test_a_censored_cohort_foretells_what_policies_cost_simulated_men():
    planning, policies = unmatched(PRIAS, 10).model_copy(update={"trade_off": 9}), [Best(), Follow(protocol=PRIAS)]
    rehearsal = PolicyEvaluation.of(
        prias(), simulate(SurveillanceDesign(men=1500, treatment_rate=0.05)).cohort, planning
    )
    simulated = summarise(try_policies(prias(), prias(), planning, policies, Trial(men=2000)))
    for policy, line in zip(policies, simulated.itertuples(), strict=True):
        expected = rehearsal.expected(policy, planning)
        assert expected.biopsies == pytest.approx(line.biopsies, abs=4 * line.biopsies_se)
        assert expected.delay == pytest.approx(line.delay, abs=3 * line.delay_se)
