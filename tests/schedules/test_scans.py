"""Protocols with MRI, and applying a protocol to a cohort."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw
from cohortwatch.cohort.history import History
from cohortwatch.cohort.records import Metadata
from cohortwatch.cohort.variables import Variable
from cohortwatch.errors import SpecError
from cohortwatch.models.imaging import Imaging
from cohortwatch.models.joint.published import prias
from cohortwatch.schedules.applying import check_rules, compared_with, preset_for, preset_in
from cohortwatch.schedules.cohort import next_biopsies, unmatched, usual_planning
from cohortwatch.schedules.evaluation import PolicyEvaluation
from cohortwatch.schedules.plans import DecisionState
from cohortwatch.schedules.policies import Best, Follow, all_policies, scan_rules
from cohortwatch.schedules.protocols import (
    MRI_LED,
    PRIAS,
    PRIAS_WITH_MRI,
    STAND_IN,
    Timetable,
    biopsies_due,
    read_protocol,
)
from cohortwatch.schedules.replay import biopsies_under, decision_times, visits_of
from cohortwatch.studies.policy_trials import Trial, summarise, try_policies
from cohortwatch.studies.surveillance import SurveillanceDesign, draw_men, simulate, with_mri

YEARLY = MRI_LED.imaging
WITH_MRI = with_mri(prias(), "expert").at_sensitivity(0.75)


def man(scans, biopsies, now):
    values = pd.DataFrame(list(scans.items()), columns=["time", "value"], dtype=float)
    history = History.of(pd.DataFrame(index=[0]), now, ["a"], values.assign(row=0, marker="mri", limit=0))
    return history.with_biopsies([0] * len(biopsies), biopsies)


def renamed(cohort, **names):
    return replace(cohort, measurements=cohort.measurements.replace({"marker": names}))


class LevelHazard:
    """A perfect biopsy, and scans that tell nothing of the past but are suspicious in 10% and 80%."""

    def __init__(self, hazard):
        self.hazard = hazard

    def curves(self, history, times):
        return -np.expm1(-self.hazard * np.maximum(times - history.free_until[:, None], 0))

    def imaging_of(self, name):
        return Imaging(name=name, scores=((1, 2, 3), (4, 5)))

    def score_chances(self, history, name):
        return np.tile([[0.9, 0.1], [0.2, 0.8]], (len(history), 1, 1))


@pytest.fixture(scope="module")
def scanned():
    return simulate(
        SurveillanceDesign(men=80, follow_up=(3, 8), sensitivity=0.75, mri="expert", as_reported=True)
    ).cohort


@pytest.mark.parametrize(
    ("protocol", "scans", "due", "reason"),
    [
        (PRIAS_WITH_MRI, {2: 3}, 4, "fixed"),
        (PRIAS_WITH_MRI, {2.1: 4}, 2.1, "suspicious MRI"),
        (PRIAS_WITH_MRI, {2.1: 4, 3: 3}, 2.1, "suspicious MRI"),
        (PRIAS_WITH_MRI, {1.5: 5}, 2, "suspicious MRI"),
        (PRIAS_WITH_MRI, {0: 5, 1: 5}, 4, "fixed"),
        (PRIAS, {2.1: 5}, 4, "fixed"),
        (MRI_LED, {2: 3}, np.inf, "fixed"),
    ],
)
def test_a_suspicious_scan_since_the_last_biopsy_calls_for_one(protocol, scans, due, reason):
    found = biopsies_due(protocol, man(scans, [1], 3)).iloc[0]
    assert (found["due"], found["reason"]) == (due, reason)


def test_a_protocol_without_scans_is_stored_as_it_always_was_and_one_with_them_changes_unit():
    assert list(PRIAS.model_dump()) == ["name", "time_unit", "visits", "biopsies", "doubling", "minimum_gap"]
    assert read_protocol(MRI_LED.model_dump(mode="json"), "months").imaging.scans.then_every == pytest.approx(12)


@pytest.mark.parametrize(("every", "longest"), [(1, 5), (2, 5), (3, 3), (None, 3)])
def test_regular_scans_lengthen_the_longest_gap(every, longest):
    rule = YEARLY.model_copy(update={"scans": Timetable(then_every=every)})
    assert unmatched(PRIAS, 10, imaging=rule).longest_gap == longest


def test_the_longer_gap_is_only_for_those_who_have_had_their_scans():
    planning = unmatched(PRIAS, 11, imaging=YEARLY)

    def due(scans, planning):
        return next_biopsies(LevelHazard(1e-4), man(scans, [1], 3.75), planning)["due"].item()

    assert (due({3: 2}, planning), due({1: 2}, planning)) == (6, 4)
    assert due({1: 2}, planning.with_settings(longest_gap=10)) == 11


def test_a_mans_costs_under_an_mri_rule_are_those_of_simulated_men():
    state = DecisionState.of(LevelHazard(0.1), man({2: 2}, [1], 2.5), unmatched(MRI_LED, 6, imaging=YEARLY))
    plans, times, rng = Follow(protocol=MRI_LED).plan(state), np.array([3, 4, 5, 6]), np.random.default_rng(1)
    onset = 1 + rng.exponential(10, (400_000, 1))
    biopsied = (rng.random((len(onset), 4)) < np.where(onset < times, 0.8, 0.1)) | (times == 6)
    end = np.where(biopsied & (onset < times), times, 6).min(axis=1, keepdims=True)
    assert plans.burden.biopsies.item() == pytest.approx((biopsied & (times <= end)).sum(axis=1).mean(), abs=0.005)
    assert plans.burden.delay.item() == pytest.approx((end - onset)[onset < 6].mean(), abs=0.01)
    assert plans.scans(state.coming_scans(YEARLY)).item() == pytest.approx((times[:3] <= end).sum(1).mean(), abs=0.005)


@pytest.mark.parametrize(
    ("protocol", "rules"),
    [
        (PRIAS, ["PRIAS", "PRIAS with MRI", "MRI-led"]),
        (PRIAS_WITH_MRI, ["PRIAS with MRI", "MRI-led"]),
        (MRI_LED, ["MRI-led"]),
    ],
)
def test_each_plain_mri_rule_is_compared_once(protocol, rules):
    policies = all_policies(protocol, imaging=YEARLY)
    assert [one.protocol.name for one in policies if isinstance(one, Follow)] == [*rules, "Annual"]


def test_scans_that_the_protocol_does_not_mention_are_counted_on_as_the_cohort_had_them(scanned):
    planning = usual_planning(WITH_MRI, scanned, PRIAS, 6)
    assert (planning.imaging.scans.then_every, planning.longest_gap, planning.sensitivity) == (1, 5, 0.75)


def test_a_protocol_that_lists_the_scan_among_its_tests_gives_its_times(scanned):
    protocol = PRIAS.model_copy(update={"name": "x" * 60, "visits": PRIAS.visits | {"mri": Timetable(then_every=3)}})
    planning = usual_planning(WITH_MRI, scanned, protocol, 6)
    assert (planning.imaging.scans.then_every, planning.longest_gap) == (3, 3)
    rules = scan_rules(protocol, planning.imaging)
    assert [one.in_unit("months").imaging.scans.then_every for one in rules] == pytest.approx([36, 36])


def test_a_scan_some_days_late_is_acted_on_at_its_own_visit(scanned):
    values, planning = scanned.measurements, usual_planning(WITH_MRI, scanned, MRI_LED, 4)
    on_time = replace(scanned, measurements=values.assign(time=(values["time"] * 4).round() / 4))
    policy = Follow(protocol=MRI_LED)
    astray, punctual = (
        PolicyEvaluation.of(WITH_MRI, one, planning).expected(policy, planning) for one in (scanned, on_time)
    )
    assert dict(astray) == pytest.approx(dict(punctual))


def test_the_replay_biopsies_those_whose_own_schedule_says_so():
    design = SurveillanceDesign(men=60, follow_up=(4, 4), sensitivity=0.75, mri="expert", policy=Best(), trade_off=6)
    cohort = simulate(design).cohort
    planning = unmatched(PRIAS, 7, 0.75, YEARLY).with_settings(trade_off=6)
    followed = cohort.at_risk(2.9)
    history = cohort.history(3, followed).with_biopsies(*cohort.history(2.9, followed).negative_biopsies)
    due = next_biopsies(WITH_MRI, history, planning).query("due == 3")["id"]
    assert 0 < len(due) < len(followed) and set(due) == set(cohort.biopsies.query("time == 3")["id"])


@pytest.mark.slow
def test_next_biopsies_visit_by_visit_are_the_policy_that_is_evaluated():
    model = cw.fit(cw.simulate_surveillance(men=100, sensitivity=0.75), published="prias")
    settings = {"horizon": 7, "trade_off": 6}
    planning, fit = model.scheduler.planning(None, settings), model.result.fit
    men, times = draw_men(fit, None, 150, planning, 0, np.random.default_rng(2)), decision_times(planning)
    cohort = men.cohort()
    replayed = biopsies_under(Best(), planning, visits_of(fit, cohort, planning, men.attend(times)), len(cohort))
    asked = np.zeros_like(replayed)
    for step, time in enumerate(times):
        earlier, row = np.nonzero(replayed[:step])
        history = cohort.history(time).with_biopsies(row, times[earlier])
        asked[step] = next_biopsies(fit, history, planning)["due"] <= time
    # The two integrate over different points, so a man on the edge may fall either way.
    assert (asked != replayed).sum() <= 0.03 * replayed.sum()


def test_the_same_policies_are_slower_if_biopsies_miss_more(scanned):
    model = cw.fit(scanned, published="prias")
    delays = [model.policies(sensitivity=one, horizon=4, trade_off=5)["delay"] for one in (0.65, None, 0.85)]
    assert ((delays[0] > delays[1]) & (delays[1] > delays[2])).all()


def test_no_schedule_runs_past_the_models_follow_up(scanned):
    model = cw.fit(scanned, published="prias")
    for call in (model.schedule, model.policies):
        with pytest.raises(SpecError, match="horizon of 20 lies past the model's follow-up"):
            call(horizon=20)
        with pytest.raises(SpecError, match="horizon"):
            call(horizon="long")


def test_a_preset_refuses_scores_that_run_from_0_to_4():
    scanned = cw.simulate_surveillance(men=200, follow_up=(4, 6), sensitivity=0.75, mri="expert")
    values = scanned.measurements
    lowered = replace(scanned, measurements=values.assign(value=values["value"] - (values["marker"] == "mri")))
    model = cw.fit(lowered, family="joint", markers=[{"name": "psa", "transform": "log2p1"}], imaging="mri")
    with pytest.raises(SpecError, match="runs from 0 to 4"):
        model.schedule("prias-mri")


def test_a_preset_calls_yes_suspicious_where_the_scan_is_yes_or_no():
    about = Metadata(variables={"MRI": Variable(kind="yes/no")})
    rule = preset_in(MRI_LED, about, ["PSA", "MRI"]).imaging
    assert (rule.marker, rule.suspicious) == ("MRI", 1)


def test_a_rule_that_could_not_work_is_refused(scanned):
    with pytest.raises(SpecError, match="which this model does not read"):
        check_rules(MRI_LED, scanned, prias())
    with pytest.raises(SpecError, match="doubling rule reads 'psa'"):
        check_rules(PRIAS, renamed(scanned, psa="level"), prias())
    with pytest.raises(SpecError, match="scores run from 1 to 5"):
        check_rules(
            MRI_LED.model_copy(update={"imaging": YEARLY.model_copy(update={"suspicious": 6})}), scanned, WITH_MRI
        )


@pytest.mark.parametrize("name", ["PSA", "total_psa"])
def test_a_preset_takes_the_cohorts_name_for_psa(scanned, name):
    cohort = renamed(scanned, psa=name)
    fit = cw.fit(cohort, published="prias", markers=[{"name": name}]).result.fit
    assert preset_for(PRIAS, cohort, fit).doubling.marker == name


def test_no_prostate_protocol_is_applied_to_another_disease_unasked():
    prostate = simulate(SurveillanceDesign(men=150, follow_up=(4, 6))).cohort
    other = renamed(prostate, psa="length", dre="nodule")
    model = cw.fit(other, family="joint", markers=[{"name": "length", "transform": "log2p1"}])
    with pytest.raises(SpecError, match="PRIAS, is for prostate cancer"):
        model.schedule()
    with pytest.raises(SpecError, match="until this cohort has a protocol"):
        compared_with(None, other, model.result.fit)
    assert compared_with(None, prostate, prias()) == STAND_IN
    own = model.schedule({"biopsies": {"then_every": 2}, "minimum_gap": 1}, as_of=0.5, horizon=4)
    assert (own["protocol_due"] == 2).all() and own["delay"].notna().all()


@pytest.mark.slow
def test_a_cohort_under_prias_foretells_what_misses_and_scans_do_to_each_policy():
    cohort = simulate(SurveillanceDesign(men=1000, sensitivity=0.75, mri="expert", treatment_rate=0.03)).cohort
    planning = usual_planning(WITH_MRI, cohort, PRIAS, 10)
    evaluation = PolicyEvaluation.of(WITH_MRI, cohort, planning)
    planning, policies = evaluation.matched(planning), all_policies(PRIAS, imaging=planning.imaging)[:4]
    simulated = summarise(try_policies(WITH_MRI, WITH_MRI, planning, policies, Trial(men=2000, sensitivity=0.75)))
    for policy, line in zip(policies, simulated.itertuples(), strict=True):
        expected = evaluation.expected(policy, planning)
        for name, value in dict(expected).items():
            assert value == pytest.approx(getattr(line, name), abs=4 * getattr(line, f"{name}_se")), (
                policy.title,
                name,
            )
    assert simulated["biopsies"][0] < 0.5 * simulated["biopsies"][1]
