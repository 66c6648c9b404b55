from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.prior_ranks import uniformity
from cohortwatch.analysis.file import Analysis
from cohortwatch.api.altair_charts import self_contained
from cohortwatch.base import checked
from cohortwatch.cohort.asking import ask
from cohortwatch.errors import FitError, SpecError
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.models.registry import fit_model
from cohortwatch.present.diagnostics.binary import sections
from cohortwatch.studies.hcg_cohort import MARKER, QUESTION, SCENARIOS, best_risk, simulate
from cohortwatch.validation.run import execute

METHODS = ["joint", "two-stage"]


@pytest.fixture(scope="module")
def cohort():
    return ask(simulate(1, 150, SCENARIOS[2]), QUESTION)


def spec(**settings):
    return checked(BinarySpec, {"markers": [MARKER], **settings})


def estimates(fit, column="estimate"):
    return fit.summary.table().set_index(["part", "term"])[column]


def with_causes(cohort, event):
    return replace(cohort, outcomes=cohort.outcomes.assign(cause=np.where(event, "GTN", "none")))


def _zigzag(values):
    """Noise with no slope for anyone who has three values or more."""

    def residuals(time):
        return (-1) ** time - np.polyval(np.polyfit(time, (-1) ** time, 1), time) if len(time) > 2 else 0 * time

    return values.groupby("subject")["time"].transform(residuals)


def had_gtn(cohort):
    return (cohort.outcomes["cause"] == "GTN").to_numpy()


def test_known_parameters_are_recovered_with_two_markers_a_curve_and_covariates():
    rng, base = np.random.default_rng(1), ask(simulate(1, 1500), QUESTION)
    values, age = base.measurements, base.covariates["age"].to_numpy()
    who, time, own = values["subject"].to_numpy(), values["time"].to_numpy() - 2, rng.normal(size=(1500, 3))
    first = 1 + 0.02 * age[who] - 0.05 * time**2 + 0.5 * own[who, 0] + 0.2 * own[who, 1] * time
    second = 3 + 2 * own[who, 2] + rng.normal(size=len(who))
    values = values.assign(time=time, value=first + 0.3 * rng.normal(size=len(who)))
    both = values.loc[values.index.repeat(2)].reset_index(drop=True)
    both.loc[1::2, ["marker", "value"]] = values.assign(marker="other", value=second)[["marker", "value"]].to_numpy()
    event = rng.random(1500) < expit(-2 + 0.04 * age + own @ [0.5, 1.5, -1])
    cohort = with_causes(replace(base, measurements=both.astype({"value": float})), event)
    markers = [{"name": "hcg", "fixed": "age + time + I(time**2)"}, {"name": "other", "fixed": "1", "random": "1"}]
    fit = fit_model(spec(markers=markers, covariates="age"), cohort)
    truth = {
        "hcg": {"age": 0.02, "sd(Intercept)": 0.5, "sd(time)": 0.2, "cor(Intercept, time)": 0, "residual sd": 0.3},
        "other": {"Intercept": 3, "sd(Intercept)": 2, "cor(hcg:time, Intercept)": 0, "residual sd": 1},
        "event": {"Intercept": -2, "age": 0.04, "hcg:Intercept": 0.5, "hcg:time": 1.5, "other:Intercept": -1},
    }
    found, errors = estimates(fit), estimates(fit, "se")
    z = np.array(
        [(found[part, term] - one) / errors[part, term] for part in truth for term, one in truth[part].items()]
    )
    assert np.abs(z).max() < 3.5 and z.std() > 0.4


@pytest.mark.parametrize("method", METHODS)
def test_a_spline_trend_comes_near_the_best_possible_risk(method):
    cohort = ask(simulate(2), QUESTION)
    marker = MARKER | {"fixed": "ns(time, df=2)"}
    risk = fit_model(spec(markers=[marker], method=method), cohort).predict(cohort.history(), bands=False)["risk"]
    assert np.mean((risk - had_gtn(cohort)) ** 2) < np.mean((best_risk(cohort.history()) - had_gtn(cohort)) ** 2) + 0.01


@pytest.mark.parametrize("inference", ["likelihood", pytest.param("bayes", marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", METHODS)
def test_a_persons_own_outcome_never_changes_a_held_out_risk(cohort, method, inference):
    """Not even through the full fit that a refit starts from, beyond the search's tolerance or sampling error."""
    settings, others, history = spec(method=method, inference=inference), np.arange(1, 150), cohort.history().take([0])
    risks = []
    for event in (had_gtn(cohort), had_gtn(cohort) ^ (np.arange(150) == 0)):
        changed = with_causes(cohort, event)
        refit = fit_model(settings, changed.take(others), start=fit_model(settings, changed))
        risks.append(refit.predict(history)["risk"].item())
    assert risks[0] == pytest.approx(risks[1], abs=1e-5 if inference == "likelihood" else 2e-3)


def test_leave_one_out_validation_does_not_see_the_outcome(cohort):
    few = cohort.take(np.arange(50))
    tables = {"cohort": dict(QUESTION), "model": spec(), "validate": {"method": "leave-one-out", "as_of": [7]}}
    first, second = (
        execute(checked(Analysis, tables), with_causes(few, event), compare=False).validation.risks["risk"]
        for event in (had_gtn(few), had_gtn(few) ^ (np.arange(50) == 0))
    )
    assert first[0] == pytest.approx(second[0], abs=1e-4)
    assert np.abs(first - second).max() > 0.01


@pytest.mark.parametrize("method", METHODS)
def test_units_change_nothing_under_the_weak_priors(cohort, method):
    values = cohort.measurements.assign(value=np.log10(cohort.measurements["value"]))
    rescaled = replace(
        cohort,
        measurements=values.assign(value=1e4 + 1e3 * values["value"], time=7 * values["time"]),
        covariates=cohort.covariates * 365,
    )
    settings = spec(markers=[{"name": "hcg"}], covariates="age", method=method, penalised=True)
    first, second = (
        fit_model(settings, one).predict(one.history())[["risk", "lower", "upper"]]
        for one in (replace(cohort, measurements=values), rescaled)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_bayes_is_near_the_likelihood_and_reports_convergence(cohort, method):
    bayes, plain = (fit_model(spec(method=method, inference=one), cohort) for one in ("bayes", "likelihood"))
    assert bayes.summary.smallest_ess >= 500 and bayes.summary.diagnostics["largest R-hat"] <= 1.01
    assert ((estimates(bayes) - estimates(plain)).abs() < 0.6 * estimates(plain, "se")).all()
    np.testing.assert_allclose(estimates(bayes, "se"), estimates(plain, "se"), rtol=0.25)
    for fit in (bayes, plain):
        assert all(
            self_contained(chart.chart).to_dict() for section in sections(fit, cohort) for chart in section.charts
        )


def test_a_coefficient_follows_its_own_prior(cohort):
    priors = {"event": {"age": {"mean": 0.1, "sd": 1e-4}}, "hcg": {"time": {"mean": -0.5, "sd": 1e-4}}}
    found = estimates(fit_model(spec(covariates="age", penalised=True, coefficient_priors=priors), cohort))
    assert [found["event", "age"], found["hcg", "time"]] == pytest.approx([0.1, -0.5], abs=1e-4)
    with pytest.raises(SpecError, match=r"'event\.age'.*'event\.hcg:time'"):
        fit_model(spec(penalised=True, coefficient_priors=priors), cohort)


@pytest.mark.parametrize("method", METHODS)
def test_quick_bands_are_near_those_of_full_refits(cohort, method):
    """The seed gives both the same resamples, so any gap is the approximation's own."""
    quick, full = (
        fit_model(spec(method=method, bootstrap=kind, draws=100), cohort).predict(cohort.history(5))
        for kind in ("quick", "refit")
    )
    width = (full["upper"] - full["lower"]).mean()
    assert (quick["upper"] - quick["lower"]).mean() == pytest.approx(width, rel=0.1)
    assert (quick[["lower", "upper"]] - full[["lower", "upper"]]).abs().mean().max() < 0.015


def test_plug_in_risks_are_more_extreme_than_integrated_ones(cohort):
    integrated, plugged = (fit_model(spec(plug_in=one), cohort).predict(cohort.history(2))["risk"] for one in (0, 1))
    assert ((plugged - 0.5).abs() > (integrated - 0.5).abs()).all()


def test_a_fitted_course_follows_the_values_within_a_band_that_widens_beyond_them(cohort):
    history = cohort.history().take([int(cohort.measurements["subject"].mode()[0])])
    seen = history.measurements
    course = fit_model(spec(), cohort).trajectories(history, np.r_[seen["time"], 20])
    np.testing.assert_allclose(np.log10(course["fitted"][:-1]), np.log10(seen["value"]), atol=0.6)
    assert (course["upper"] / course["lower"]).argmax() == len(seen)


def test_a_horizon_sets_the_outcome_and_counts_whom_it_leaves_out(cohort):
    event, number = had_gtn(cohort), np.arange(150)
    end = np.where(event, np.where(number < 120, 7.5, 20), np.where(number < 10, 7.2, 30))
    timed = replace(cohort, outcomes=cohort.outcomes.assign(left=end, end=end, right=np.where(event, end, np.inf)))
    fit, lost = fit_model(spec(horizon=8), timed), (~event[:10]).sum()
    assert (fit.summary.events, fit.summary.subjects) == (event[:120].sum(), 150 - lost)
    assert any(f"{lost} people whose follow-up ends before 8" in note for note in fit.summary.notes)
    assert set(fit.predict(timed.history(3))["horizon"]) == {5}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cause", ["category", "course", "events", "duplicate", "singular"])
def test_what_likelihood_cannot_fit_is_named_and_the_penalised_fit_copes(cohort, method, cause):
    settings, event = {"method": method}, had_gtn(cohort)
    if cause == "category":
        ward = np.where(event & (np.arange(150) < 20), "B", "A")
        cohort, message = replace(cohort, covariates=cohort.covariates.assign(ward=ward)), r"Separation.*'ward\[B\]'\."
        settings["covariates"] = "age + ward"
    elif cause == "course":
        values = cohort.measurements
        raised = values.assign(value=values["value"] * 1e15 ** event[values["subject"]])
        cohort, message = replace(cohort, measurements=raised), r"Separation.*'hcg:Intercept'"
    elif cause == "events":
        cohort, message = with_causes(cohort, np.arange(150) < 3), "Too few events: 3 of 150"
    elif cause == "duplicate":
        settings["covariates"], message = "age + I(2 * age)", "combination of the outcome's other terms"
    else:
        values = cohort.measurements
        alike = values.assign(value=10.0 ** (values["subject"] % 7 + 0.1 * _zigzag(values)))
        cohort, message = replace(cohort, measurements=alike), 'singular.*random = "1"'
    with pytest.raises(FitError, match=message + r".*penalised = true"):
        fit_model(spec(**settings), cohort)
    fit = fit_model(spec(**settings, penalised=True), cohort)
    assert np.isfinite(fit.summary.table()[["estimate", "se"]]).all(axis=None)
    assert fit.predict(cohort.history())[["risk", "lower", "upper"]].notna().all(axis=None)


def test_no_events_a_wrong_marker_and_a_marker_that_is_not_normal_are_refused(cohort):
    with pytest.raises(FitError, match="0 of 150 people"):
        fit_model(spec(inference="bayes"), with_causes(cohort, np.zeros(150, dtype=bool)))
    with pytest.raises(SpecError, match="no values of the marker 'psa'"):
        fit_model(spec(markers=[{"name": "psa"}]), cohort)
    with pytest.raises(SpecError, match="takes normal markers"):
        spec(markers=[MARKER | {"distribution": "t"}])


@pytest.mark.slow
def test_true_parameters_have_uniform_ranks_among_the_draws():
    p_values = uniformity(200)
    assert p_values.min() > 0.01 / len(p_values)
