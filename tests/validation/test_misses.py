"""Where biopsies miss, what is estimated from them is held against the true times of onset."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import checked
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.observation import PERFECT
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.errors import SpecError
from cohortwatch.models.baseline.spec import CoxSpec, FineGraySpec, LdaSpec
from cohortwatch.models.joint.published import prias
from cohortwatch.models.joint.simulation import with_imaging
from cohortwatch.models.registry import fit_model, proposed_model
from cohortwatch.models.resampling import Fitted
from cohortwatch.models.scans import prompting_scans, with_scans
from cohortwatch.schedules.protocols import MRI_LED
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate
from cohortwatch.validation import metrics
from cohortwatch.validation.incidence import cumulative_incidence
from cohortwatch.validation.ipcw import known_status
from cohortwatch.validation.run import execute
from cohortwatch.validation.sample import LandmarkWindow, samples_at
from cohortwatch.validation.scoring import measure
from cohortwatch.validation.screening import CaseDefinition, watched_until

BIOPSIES = np.array([1.0, 2, 4, 6])


@cache
def simulated(men=8000):
    rng = np.random.default_rng(5)
    x = rng.normal(size=men)
    rate = 0.12 * np.exp(0.7 * x)
    onset, end = rng.exponential(1 / rate), rng.uniform(3.5, 12, men)
    biopsies = pd.DataFrame({"id": np.arange(men).repeat(4), "time": np.tile(BIOPSIES, men)})
    biopsies["result"] = (biopsies["time"] >= onset[biopsies["id"]]) & (rng.random(len(biopsies)) < 0.7)
    records = make_records(Metadata(), pd.DataFrame({"id": range(men), "end": end, "x": x}), None, biopsies)
    question = Question(biopsy_events={"progression": (True,)}, biopsy_no_event=(False,), biopsy_sensitivity=0.7)
    cohort = ask(records, question)
    order = cohort.ids.astype(int)
    return cohort, pd.Series(onset[order], cohort.ids), pd.Series(rate[order], cohort.ids)


def test_incidence_is_that_of_onset_and_not_of_detection():
    cohort, onset, _ = simulated()
    true = [(onset <= time).mean() for time in BIOPSIES]
    allowed, naive = (cumulative_incidence(one, BIOPSIES) for one in (cohort, replace(cohort, sensitivity=PERFECT)))
    assert ((allowed["lower"] < true) & (true < allowed["upper"])).all() and (naive["upper"] < true).all()


def test_turnbull_with_misses_reaches_the_brute_force_maximum():
    findings = simulated()[0].take(np.arange(300)).findings
    begun = np.r_[BIOPSIES, np.inf]
    weights = np.where(np.isinf(findings.found)[:, None], 1.0, begun <= findings.found[:, None])
    for person, time in zip(findings.person, findings.time, strict=True):
        weights[person] *= np.where(begun <= time, 0.3, 1)
    best = minimize(lambda logs: -np.log(weights @ softmax(logs)).sum(), np.zeros(5))
    np.testing.assert_allclose(findings.estimate(0.7).distribution(BIOPSIES), softmax(best.x).cumsum()[:4], atol=1e-4)


@pytest.mark.parametrize("landmark", [1.0, 2.5])
def test_true_risks_are_scored_as_they_would_be_against_true_onsets(landmark):
    cohort, onset, rate = simulated()
    ids, horizon = cohort.at_risk(landmark), 1.5
    edges = np.r_[0, BIOPSIES[landmark >= BIOPSIES], landmark + horizon, np.inf]
    mass = -np.diff(np.exp(-np.outer(rate[ids], edges))) * 0.3 ** np.r_[np.arange(len(edges) - 2)[::-1], 0]
    risk = 1 - mass[:, -1] / mass.sum(axis=1)
    table = pd.DataFrame({"id": ids, "as_of": landmark, "horizon": horizon, "outcome": "progression", "risk": risk})
    scored, naive = (
        measure(samples_at(table, one, [LandmarkWindow(landmark, horizon)])[0])
        for one in (cohort, replace(cohort, sensitivity=PERFECT))
    )
    true = metrics.auc(risk, known_status((onset[ids] <= landmark + horizon).to_numpy()))
    assert scored["auc"].estimate == pytest.approx(true.estimate, abs=0.02)
    assert scored["observed_over_expected"].estimate == pytest.approx(1, abs=0.07)
    assert naive["observed_over_expected"].estimate < 0.85


@pytest.mark.parametrize("spec", [CoxSpec(covariates="x"), FineGraySpec(covariates="x")])
def test_a_model_of_values_at_entry_states_the_true_risk_after_a_negative_biopsy(spec):
    cohort, onset, _ = simulated()
    fit, ids = fit_model(spec, cohort), cohort.at_risk(2.0)
    stated = fit.predict(cohort.history(2.0, ids), [0, 0.5, 2]).groupby("horizon")["risk"].mean()
    np.testing.assert_allclose(stated, [(onset[ids] <= 2 + ahead).mean() for ahead in stated.index], rtol=0.12)


def test_a_class_by_a_horizon_counts_the_events_that_were_missed():
    cohort, onset, _ = simulated()
    risks = fit_model(LdaSpec(covariates="x", horizon=2), cohort).predict(cohort.history(0.0))
    assert risks.query("outcome == 'progression'")["risk"].mean() == pytest.approx((onset <= 2).mean(), rel=0.06)


def test_an_alarm_counts_as_false_only_while_the_person_can_be_taken_as_free():
    cohort, _, _ = simulated()
    control = (cohort.outcomes["cause"] == "none").to_numpy()
    until, last = watched_until(cohort, CaseDefinition(("progression",))), cohort.outcomes["left"].to_numpy()
    assert (until <= last)[control].all() and 0.3 < (until < last)[control].mean() < 0.4


@cache
def led_by_scans():
    design = SurveillanceDesign(men=2500, sensitivity=0.75, mri="expert", protocol=MRI_LED, follow_up=(3, 10))
    men = simulate(design, 4)
    return men.cohort, men.onset


def test_scans_that_choose_who_is_biopsied_do_not_inflate_the_incidence_or_a_model_without_them():
    cohort, onset = led_by_scans()
    times = [1.0, 2.0, 4.0]
    true = np.array([(onset <= time).mean() for time in times])
    curve = cumulative_incidence(cohort, times)
    assert ((curve["lower"] < true) & (true < curve["upper"]) & (curve["upper"] - curve["lower"] < 0.1)).all()
    assert (cohort.findings.estimate(0.75).distribution(np.array(times)) > 1.5 * true).all()
    risks = fit_model(CoxSpec(covariates="age"), cohort).predict(cohort.history(0.0), times, False)
    np.testing.assert_allclose(risks.groupby("horizon")["risk"].mean(), true, rtol=0.12)


def test_scans_that_choose_who_is_biopsied_do_not_distort_accuracy():
    cohort, onset = led_by_scans()
    ids, window = cohort.at_risk(1.1), LandmarkWindow(1.1, 2.0)
    risks = with_imaging(prias(), "mri", "expert").at_sensitivity(0.75).predict(cohort.history(1.1, ids), [2.0], False)
    unscanned = replace(cohort, measurements=cohort.measurements.query("marker != 'mri'"))
    scored, naive = (measure(samples_at(risks, one, [window])[0]) for one in (cohort, unscanned))
    risk, true = risks["risk"].to_numpy(), known_status((onset[ids] <= 3.1).to_numpy())
    assert scored["auc"].estimate == pytest.approx(metrics.auc(risk, true).estimate, abs=0.03)
    assert scored["observed_over_expected"].estimate == pytest.approx(true.case.mean() / risk.mean(), abs=0.1)
    assert naive["observed_over_expected"].estimate > 2


def test_a_scan_among_the_terms_of_a_cox_model_still_weighs_the_risk():
    cohort = led_by_scans()[0]
    history = cohort.history(3.1, cohort.at_risk(3.1))
    without, carried = (
        fit_model(CoxSpec(covariates=formula), cohort).predict(history, [1.0], False)["risk"]
        for formula in ("age", "age + last(mri)")
    )
    assert np.abs(carried - without).mean() < 0.02 < without.std() / 3


def renamed(cohort):
    return replace(cohort, measurements=cohort.measurements.replace({"marker": {"mri": "likert"}}))


def test_scans_are_known_by_their_prompting_biopsies_and_not_by_name():
    cohort = led_by_scans()[0].take(np.arange(600))
    assert cumulative_incidence(renamed(cohort), [2.0]).equals(cumulative_incidence(cohort, [2.0]))
    visits = cohort.measurements.query("marker == 'psa'")
    results = visits.merge(cohort.biopsies[["id", "time", "positive"]], "left")["positive"]
    copies = [
        visits.assign(marker=name, value=values.to_numpy(float))
        for name, values in {
            "biopsied": results.notna(),
            "upgraded": results.eq(True),
            "year": visits["time"] // 1.5,
        }.items()
    ]
    with_copies = pd.concat([renamed(cohort).measurements, *copies]).sort_values(["subject", "time"])
    assert prompting_scans(replace(cohort, measurements=with_copies)) == ["likert"]


@pytest.mark.parametrize("family", ["joint", "landmark", "cox"])
def test_an_analysis_that_leaves_out_the_scans_which_prompted_biopsies_still_gives_true_risks(family):
    cohort, onset = led_by_scans()
    cohort, later = renamed(cohort.take(np.arange(800))), renamed(cohort.take(np.arange(800, 2500)))
    model = {"family": family} | ({} if family == "cox" else {"markers": [{"name": "psa", "transform": "log2p1"}]})
    fit = execute(checked(Analysis, {"cohort": dict(cohort.question), "model": model}), cohort).fit
    ids = later.at_risk(2.9)
    risks = fit.predict(later.history(2.9, ids), [1.0], False)["risk"]
    assert risks.mean() == pytest.approx((onset[ids] <= 3.9).mean(), rel=0.25)


def test_a_refit_learns_the_scans_accuracy_from_its_own_people():
    cohort, spec = led_by_scans()[0].take(np.arange(500)), CoxSpec(covariates="age")
    fitted, kept_out = Fitted(fit_model(spec, cohort), with_scans(cohort)), np.arange(500) >= 400
    assert np.array_equal(
        *(
            fit.predict(cohort.history(0.0), [2.0], False)["risk"]
            for fit in (fitted.without(kept_out), fit_model(spec, cohort.take(~kept_out), start=fitted.fit))
        )
    )


def test_scans_that_prompt_biopsies_are_proposed():
    cohort, settings = led_by_scans()[0].take(np.arange(400)), {"family": "joint", "markers": [{"name": "psa"}]}
    assert proposed_model(cohort, settings)["imaging"] == ["mri"]
    by_protocol = simulate(SurveillanceDesign(men=400, sensitivity=0.75, mri="expert")).cohort
    assert not proposed_model(by_protocol, settings)["imaging"]
    with pytest.raises(SpecError, match="cannot update a risk by scans"):
        checked(CoxSpec, {"imaging": ["mri"]})
