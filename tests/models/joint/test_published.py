import json
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import checked, per_year
from cohortwatch.cohort.history import History
from cohortwatch.errors import DataError, SpecError
from cohortwatch.models.joint import fitting as joint
from cohortwatch.models.joint import simulation
from cohortwatch.models.joint.published import prias
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate

TIMES = np.array([0, 0.5, 1, 1.5, 2, 3])


def man(psa, time=TIMES, dre=0.0, free=1.0, age=66.0):
    values = pd.DataFrame({"time": time, "psa": psa, "dre": dre}).melt("time", var_name="marker").dropna()
    history = History.of(pd.DataFrame({"age": [float(age)]}), time[-1], ["a"], values.assign(row=0, limit=0))
    return history.after_negative_biopsy(free)


@pytest.fixture(scope="module")
def riskier():
    return simulate(SurveillanceDesign(men=600, follow_up=(2, 8), hazard_multiplier=2, treatment_rate=0.05), 1)


def test_the_demo_patients_risks_are_those_of_the_paper(reference):
    demo = json.loads((reference / "prias_parameters.json").read_text())["demo_patient"]
    psa, dre = np.exp2(demo["log2_psa_plus_1"]) - 1, np.array(demo["dre"], dtype=float)
    history = man(psa, np.array(demo["time"]), dre, demo["last_negative_biopsy"], demo["age"])
    risks = prias().curves(history, np.array(demo["risk_years"]))[0]
    np.testing.assert_allclose(risks, demo["risk_read_from_figure"], atol=0.01)


def test_the_time_unit_changes_no_risk():
    psa, year = [5, 5.5, 6, 7, 7, 9], per_year("days")
    in_days = prias(time_unit="days").curves(man(psa, TIMES * year, free=year), np.array([3, 6, 15]) * year)
    np.testing.assert_allclose(in_days, prias().curves(man(psa), np.array([3, 6, 15])), atol=1e-6)


def test_one_spike_moves_the_risk_less_than_a_rise_to_the_same_value():
    level, spike, rise = (
        prias().curves(man(psa), np.array([4.0]))[0, 0] for psa in ([5] * 6, [5, 5, 5, 5, 15, 5], [5, 6, 8, 10, 12, 15])
    )
    assert abs(spike - level) < 0.1 * (rise - level)


def test_simulated_men_progress_as_the_model_predicts():
    model = simulation.with_exit(prias(), "death", 0.05)
    ages, none = pd.DataFrame({"age": np.full(4000, 66.0)}), pd.DataFrame(columns=["row", "time", "marker"])
    times = simulation.simulate(model, ages, none, 5, np.random.default_rng(1)).event_times
    first = [((times[name] == times.min(axis=1)) & np.isfinite(times[name])).mean() for name in times]
    unknown = man([np.nan], np.zeros(1), np.nan, free=0.0)
    np.testing.assert_allclose(model.predict(unknown, [5])["risk"], first, atol=0.02)


def test_it_is_borrowed_until_recalibration_finds_the_local_risk(riskier):
    cohort = riskier.cohort
    borrowed, local = (joint.fit(JointSpec(published="prias", recalibrate=again), cohort) for again in (False, True))
    assert borrowed.summary.borrowed
    assert not borrowed.draws
    assert any("patient only" in note for note in borrowed.summary.notes)
    assert not local.summary.borrowed
    assert local.summary.estimates == borrowed.summary.estimates
    true = (riskier.onset <= 4).mean()
    before, after = (one.curves(cohort.history(0), np.array([4.0])).mean() for one in (borrowed, local))
    assert before < true - 0.1
    assert after == pytest.approx(true, abs=0.04)


def test_local_names_serve_and_an_unlisted_dre_is_not_read(riskier):
    cohort = riskier.cohort.take(np.arange(50))
    values = cohort.measurements
    renamed = replace(
        cohort,
        covariates=cohort.covariates.rename(columns={"age": "age at entry"}),
        measurements=values.assign(marker=values["marker"].replace("psa", "PSA total")),
    )
    local = joint.fit(JointSpec(published="prias", age="age at entry", markers=[{"name": "PSA total"}]), renamed)
    without_dre = replace(cohort, measurements=values[values["marker"] == "psa"])
    expected = prias().curves(without_dre.history(2), np.array([5.0]))
    np.testing.assert_allclose(local.curves(renamed.history(2), np.array([5.0])), expected, atol=1e-3)
    assert set(local.trajectories(renamed.history(2), TIMES)["marker"]) == {"PSA total"}


def test_a_missing_marker_or_an_age_that_is_not_in_years_is_refused(riskier):
    with pytest.raises(SpecError, match="needs the marker 'total'"):
        joint.fit(JointSpec(published="prias", markers=[{"name": "total"}]), riskier.cohort)
    with pytest.raises(DataError, match="in years"):
        joint.fit(JointSpec(published="prias"), replace(riskier.cohort, covariates=riskier.cohort.covariates * 12))


@pytest.mark.parametrize(
    "model",
    [
        {"recalibrate": True, "markers": [{"name": "psa"}]},
        {"published": "prias", "inference": "bayes"},
        {"published": "prias", "markers": [{"name": "dre"}]},
    ],
)
def test_settings_that_contradict_each_other_are_refused(model):
    with pytest.raises(SpecError, match="published"):
        checked(JointSpec, model)


def test_an_exported_analysis_reads_back_the_same():
    model = {"published": "prias", "age": "years old", "markers": [{"name": "DRE"}, {"name": "tPSA"}]}
    analysis = checked(Analysis, {"cohort": {"events": {"progression": [1]}}, "model": model})
    assert [marker.name for marker in analysis.model.markers] == ["tPSA", "DRE"]
    assert checked(Analysis, tomllib.loads(analysis.to_toml())) == analysis
