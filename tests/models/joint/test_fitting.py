from dataclasses import replace

import numpy as np
import pytest

from cohortwatch.api.altair_charts import self_contained
from cohortwatch.errors import DataError, SpecError
from cohortwatch.models.contract import posterior_quantiles
from cohortwatch.models.inference import coefficient_table
from cohortwatch.models.joint import fitting as joint
from cohortwatch.models.joint.checks import against_simulation, residuals
from cohortwatch.models.joint.spec import PRESETS, JointSpec
from cohortwatch.models.stack import fitting as stack
from cohortwatch.models.stack.spec import StackSpec
from cohortwatch.present.diagnostics.joint import sections
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate

BILI = {"name": "bili", "transform": "log"}


def fit(cohort, *markers, start=None, **settings):
    return joint.fit(JointSpec(markers=markers or [BILI], **{"covariates": "age"} | settings), cohort, start=start)


def estimates(fitted):
    return fitted.summary.table().set_index(["part", "term"])


@pytest.fixture(scope="module")
def usual(pbc):
    return fit(pbc())


@pytest.mark.parametrize(
    ("settings", "marker"),
    [
        ({}, {"name": "chol", "association": ["value", "slope"]}),
        ({}, {"name": "ascites", "distribution": "binary"}),
        ({"staged": True}, {"name": "platelet"}),
        ({"staged": True}, PRESETS["psa"].model_dump() | {"name": "bili"}),
        ({"limits": (1, 10)}, BILI),
    ],
    ids=["skewed", "rare binary", "between stagings", "two modes", "half censored"],
)
def test_awkward_markers_are_integrated_to_a_tenth_of_a_standard_error(pbc, settings, marker):
    summary = fit(pbc(**settings), marker).summary
    assert summary.diagnostics["integration error, in standard errors"] < 0.1
    assert (summary.table()["se"] > 0).all()


def test_a_nearly_singular_covariance_is_found_in_few_steps(pbc):
    curved = {"transform": "log", "fixed": "ns(time, df=3)", "random": "ns(time, df=3)"}
    spec = JointSpec(markers=[curved | {"name": name} for name in ("bili", "albumin", "protime")], covariates="age")
    steps = []
    summary = joint.fit(spec, pbc(), progress=lambda share, step: steps.append(step)).summary
    assert steps.count("Searching") < 120
    assert summary.diagnostics["integration error, in standard errors"] < 0.1
    assert (summary.table()["se"] > 0).all()


def test_days_rescale_only_the_rates(pbc):
    marker = BILI | {"association": ["value", "slope", "area"]}
    years, days = (estimates(fit(pbc(unit=unit), marker))["estimate"] for unit in ("years", "days"))
    factor = {"slope(bili)": 365.25, "time": 1 / 365.25, "sd(time)": 1 / 365.25}
    np.testing.assert_allclose(days, years * [factor.get(term, 1) for _, term in years.index], rtol=1e-4)


def test_censoring_at_the_limits_keeps_the_trend_that_clipping_flattens(pbc, usual):
    limited = pbc(limits=(0.7, 8))
    clipped = replace(limited, measurements=limited.measurements.assign(limit=0))
    full, censored, flat = (
        estimates(one).loc[("bili", "time"), "estimate"] for one in (usual, fit(limited), fit(clipped))
    )
    assert abs(censored - full) < abs(flat - full) / 2


def test_a_refit_equals_a_fresh_fit(pbc, usual):
    fold = pbc().take(np.arange(312) % 10 > 0)
    fresh, refit = estimates(fit(fold)), estimates(fit(fold, start=usual))
    assert ((fresh["estimate"] - refit["estimate"]).abs() < 0.05 * fresh["se"]).all()


def test_a_cause_seen_once_is_fitted_and_one_never_seen_has_no_risk(pbc):
    cohort = pbc(stroke=("stroke",))
    transplanted = (cohort.outcomes["cause"] == "transplant").to_numpy()
    cohort = cohort.take(~transplanted | (transplanted.cumsum() == 1))
    fitted = fit(cohort)
    risks = fitted.predict(cohort.history(2, cohort.at_risk(2)), [5]).groupby("outcome")["risk"].mean()
    assert risks["stroke"] == 0 < risks["transplant"] < 0.02 < risks["death"]
    assert any("'transplant' has few events (1)" in note for note in fitted.summary.notes)


@pytest.mark.parametrize(
    ("marker", "covariates", "words"),
    [
        (BILI | {"random": "1", "association": ["slope"]}, "age", "same for everyone"),
        (BILI | {"fixed": "time + I(2 * time)"}, "age", "follows from the other terms"),
        (BILI | {"random": "0"}, "age", "differs between people"),
        (BILI, "age + I(age - 50)", "follows from the other terms"),
        (BILI | {"random": "poly(time, 12) * sex"}, "age", "may have 24"),
    ],
)
def test_a_model_that_cannot_be_estimated_is_refused(pbc, marker, covariates, words):
    with pytest.raises(SpecError, match=words):
        fit(pbc(), marker, covariates=covariates)


def test_too_few_events_are_refused(pbc):
    with pytest.raises(DataError, match="at least 5"):
        fit(pbc().take(np.arange(5)))


def test_bands_widen_with_the_uncertainty_of_the_parameters(pbc, usual):
    history = pbc().history(5, pbc().at_risk(5)[:40])
    both, patient = (one.predict(history, [3]) for one in (usual, usual.model_copy(update={"draws": ()})))
    np.testing.assert_array_equal(both["risk"], patient["risk"])
    assert 0 < 1.1 * (patient["upper"] - patient["lower"]).mean() < (both["upper"] - both["lower"]).mean()


def test_trajectories_follow_the_values_in_laboratory_units_whatever_the_markers_order(pbc):
    cohort = pbc()
    fitted = fit(cohort, {"name": "hepato", "distribution": "binary", "random": "1"}, BILI)
    courses = fitted.trajectories(cohort.history(), np.array([0.0])).set_index(["marker", "row"])
    assert courses.loc["hepato", "fitted"].between(0, 1).all()
    misses = np.log(courses.loc["bili", "fitted"] / cohort.covariates["bili_at_entry"].to_numpy())
    assert np.sqrt((misses**2).mean()) < estimates(fitted).loc[("bili", "residual sd"), "estimate"]


def test_nobody_to_predict_gives_empty_results(pbc, usual):
    nobody = pbc().history(1, [])
    assert usual.predict(nobody, [1]).empty
    assert usual.trajectories(nobody, np.array([1.0])).empty
    assert usual.curves(nobody, np.array([1.0, 2])).shape == (0, 2)


def test_recalibrating_to_the_same_cohort_changes_little(pbc, usual):
    history = pbc().history(5, pbc().at_risk(5))
    before, after = (one.predict(history, [3], bands=False)["risk"] for one in (usual, usual.recalibrated(pbc())))
    np.testing.assert_allclose(after, before, atol=0.003)


def test_the_checks_pass_a_true_model_and_fail_a_wrong_one(usual, pbc):
    rng = np.random.default_rng(1)
    cohort = simulate(SurveillanceDesign(men=400, follow_up=(2, 8)), 3).cohort
    true = joint.fit(JointSpec(published="prias"), cohort)
    for frame in residuals(true, cohort, rng).values():
        assert (frame["residual"].mean(), frame["residual"].std()) == pytest.approx((0, 1), abs=0.07)
    markers = against_simulation(true, cohort, rng)[0]
    assert markers["observed"].between(markers["lower"], markers["upper"]).mean() > 0.8
    raw = fit(pbc(), {"name": "bili"})
    markers = against_simulation(raw, pbc(), rng)[0]
    assert markers["observed"].between(markers["lower"], markers["upper"]).mean() < 0.5


def test_every_chart_of_the_diagnostics_is_valid(pbc, usual):
    charts = [chart for section in sections(usual, pbc()) for chart in section.charts]
    assert [chart.title for chart in charts] == ["Events", "bili", "bili: over time", "bili: shape"]
    assert all(self_contained(chart.chart).to_dict()["datasets"] for chart in charts)


@pytest.mark.slow
def test_the_posterior_agrees_with_the_likelihood_where_events_are_many(pbc, usual):
    bayes = fit(pbc(), inference="bayes")
    assert bayes.summary.smallest_ess >= 400
    assert bayes.summary.diagnostics["largest R-hat"] < 1.02
    sampled, curved = estimates(bayes), estimates(usual)
    assert ((sampled["estimate"] - curved["estimate"]).abs() < 0.4 * curved["se"]).all()
    np.testing.assert_allclose(sampled["se"], curved["se"], rtol=0.15)


@pytest.mark.slow
def test_the_associations_of_a_simulated_cohort_are_recovered():
    from benchmarks.joint_recovery import associations

    table = associations(seed=1000)
    assert ((table["estimate"] - table["true"]).abs() < 3 * table["se"]).all()


@pytest.mark.parametrize("name", ["residual volume", "sensitivity"])
def test_a_covariate_is_not_taken_for_a_spread_or_a_share_by_its_name(pbc, usual, name):
    cohort = pbc()
    renamed = fit(replace(cohort, covariates=cohort.covariates.rename(columns={"age": name})), covariates=f"`{name}`")
    ours, theirs = (coefficient_table(one).loc[0, ["lower", "upper", "p"]].astype(float) for one in (renamed, usual))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_a_marker_that_is_always_beyond_a_limit_is_refused(pbc):
    cohort = pbc()
    with pytest.raises(DataError, match="Every value of 'bili' lies beyond a limit"):
        fit(replace(cohort, measurements=cohort.measurements.assign(limit=-1)))


@pytest.mark.parametrize("setting", [{"fixed": "time + centre"}, {"association_by": "centre"}], ids=["fixed", "by"])
@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_refit_predicts_for_a_category_of_a_marker_that_only_the_held_out_have(pbc, setting, rare):
    cohort, held_out = pbc(), np.arange(312) % 100 == 1
    cohort = replace(cohort, covariates=cohort.covariates.assign(centre=np.where(held_out, rare, "m")))
    plain = cohort.take(~held_out)
    refit = fit(plain, BILI | setting, start=fit(cohort, BILI | setting))
    assert refit.predict(cohort.history(1, cohort.ids[held_out]), [3], False)["risk"].between(0, 1).all()
    ours, theirs = (one.predict(plain.history(1), [3], False)["risk"] for one in (refit, fit(plain)))
    np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_recalibration_adds_a_cause_that_has_covariates_of_its_own(pbc):
    cohort = pbc()
    untransplanted = cohort.take((cohort.outcomes["cause"] != "transplant").to_numpy())
    moved = fit(untransplanted, cause_covariates={"transplant": "age + sex"}).recalibrated(cohort)
    risks = moved.predict(cohort.history(2, cohort.at_risk(2)), [3], bands=False)
    assert risks.loc[risks["outcome"] == "transplant", "risk"].between(0.001, 0.2).all()


def test_posterior_quantiles_stay_with_their_estimates_when_recalibration_drops_a_cause(pbc, usual):
    cohort, rng = pbc(), np.random.default_rng(1)
    table = usual.summary.table()
    quantiles = posterior_quantiles(rng.normal(table["estimate"], table["se"], (4000, len(table))))
    sampled = usual.model_copy(update={"summary": usual.summary.model_copy(update={"quantiles": quantiles})})
    moved = coefficient_table(sampled.recalibrated(cohort.take(cohort.outcomes["cause"] != "transplant")), 0.5)
    assert "transplant" not in set(moved["part"])
    assert moved["estimate"].between(moved["lower"], moved["upper"]).all()


def test_a_stack_on_the_age_scale_learns_its_weights(pbc):
    cohort = pbc()
    on_age = replace(cohort, question=cohort.question.model_copy(update={"origin": "age"}))
    stacked = stack.fit(StackSpec(markers=[BILI]), on_age)
    assert np.isfinite(list(stacked.summary.diagnostics.values())).all()
    assert stacked.joint_weight != 0.5
