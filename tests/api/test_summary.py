"""The summary and the comparison of models, against lifelines and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from lifelines import CoxPHFitter, KaplanMeierFitter
from scipy import stats

import cohortwatch as cw
from cohortwatch.cli import cohortwatch
from cohortwatch.cohort.asking import ask
from cohortwatch.demos import pbc
from cohortwatch.models.contract import Estimate, posterior_quantiles
from cohortwatch.models.inference import coefficient_table
from cohortwatch.paths import ROOT

WHEN = {"as_of": 0, "horizons": 4, "folds": 5}


def peer(study, formula, level=0.95):
    table = study.subjects.assign(event=study.subjects["status"] == "event")
    return CoxPHFitter(alpha=1 - level).fit(table, "end", "event", formula=formula, fit_options={"precision": 1e-12})


def test_ratios_limits_p_values_and_covariance_are_lifelines(study):
    summary = study.fit("cox", covariates="age + C(arm, ref='placebo')").summary(0.9)
    theirs = peer(study, "age + C(arm, contr.treatment('placebo'))", 0.9)
    assert summary.table["term"].tolist() == ["age", "arm[high]", "arm[low]"]
    columns = ["exp(coef)", "exp(coef) lower 90%", "exp(coef) upper 90%", "p"]
    np.testing.assert_allclose(
        summary.table[["ratio", "ratio_lower", "ratio_upper", "p"]], theirs.summary[columns], 1e-4
    )
    np.testing.assert_allclose(summary.covariance, theirs.variance_matrix_, 1e-4)
    reverse = KaplanMeierFitter().fit(study.subjects["end"], study.subjects["status"] == "none")
    assert summary.follow_up["lower_quartile"] == pytest.approx(reverse.percentile(0.75))
    assert summary.follow_up["median"] == pytest.approx(reverse.median_survival_time_)
    assert "Hazard ratio (90% interval)" in repr(summary)


@pytest.mark.parametrize("family", ["joint", "binary", "classifier", "lda", "fine-gray"])
def test_the_covariance_holds_the_squared_standard_errors(study, family, joint):
    summary = (joint if family == "joint" else study.fit(family)).summary()
    errors = summary.table.set_index(["part", "term"])["se"][summary.covariance.index]
    np.testing.assert_allclose(np.sqrt(np.diag(summary.covariance)), errors, 1e-9)
    assert len(summary.correlations) == (0 if family in ("lda", "fine-gray") else 2)
    assert summary.table.loc[summary.table["term"].str.startswith(("sd(", "cor(")), "p"].isna().all()


def test_each_kind_of_interval_keeps_its_scale_at_another_level(cox):
    half = 0.2 * stats.t.ppf(0.975, 7)
    rows = [Estimate(part="event", term="pooled", estimate=0.5, se=0.2, lower=0.5 - half, upper=0.5 + half)]
    rows.append(Estimate.log_wald("y", "sd(time)", 2.0, 0.5))
    fit = cox.result.fit

    def table(**fields):
        return coefficient_table(fit.model_copy(update={"summary": fit.summary.model_copy(update=fields)}), 0.8)

    pooled, spread = table(estimates=rows).itertuples()
    assert (pooled.upper, pooled.p) == pytest.approx((0.5 + 0.2 * stats.t.ppf(0.9, 7), 2 * stats.t.sf(2.5, 7)))
    assert spread.upper == pytest.approx(2 * np.exp(0.25 * stats.norm.ppf(0.9)))
    draws = np.random.default_rng(1).gamma(3, size=(4000, 1)) - 1
    (skewed,) = table(estimates=rows[:1], quantiles=posterior_quantiles(draws)).itertuples()
    assert (skewed.lower, skewed.upper) == pytest.approx(np.quantile(draws, [0.1, 0.9]), abs=1e-9)
    assert skewed.p == pytest.approx(2 * (draws < 0).mean(), abs=0.005)


def test_a_users_text_stays_text_in_a_notebook(study):
    cohort = study.load(study.subjects.assign(arm=study.subjects["arm"] + "<script>"), labels={"arm": "<script>"})
    assert "<script>" not in study.fit("cox", cohort, "arm")._repr_html_()


def test_nested_models_are_tested_and_others_are_not(study, cox):
    blank = study.load(study.subjects.assign(age=study.subjects["age"].mask(study.subjects["id"] == 1)))
    models = {
        "age": study.fit("cox"),
        "both": cox,
        "curved": study.fit("cox", covariates="ns(age, 3) + arm"),
        "log": study.fit("cox", covariates="log(age)"),
        "fewer people": study.fit("cox", blank, "age + arm"),
        "forest": study.fit("forest", trees=5),
    }
    comparison = cw.compare(models)
    table, small, large = comparison.table, peer(study, "age"), peer(study, "age + arm")
    statistic = 2 * (large.log_likelihood_ - small.log_likelihood_)
    assert table.loc["both", ["lr", "df", "p"]].tolist() == pytest.approx([statistic, 2, stats.chi2.sf(statistic, 2)])
    assert table.loc["both", "aic_difference"] == pytest.approx(large.AIC_partial_ - small.AIC_partial_)
    assert table["against"].dropna().to_dict() == {"both": "age", "curved": "both"}
    assert any("'fewer people'" in note for note in comparison.notes)
    assert "Likelihood ratio" in repr(comparison)


def test_risks_from_elsewhere_are_scored_as_our_own(study, cox):
    model = cox.validate(**WHEN)
    theirs = cw.score(model.risks[["id", "risk"]].astype({"id": int}), model.cohort, horizon=4)
    wanted = "metric in ['auc', 'brier', 'c_index', 'calibration_slope']"
    pd.testing.assert_frame_equal(theirs.metrics.query(wanted), model.metrics.query(wanted))
    age = cw.score("age", model.cohort, horizon=4, ranks_only=True)
    assert "brier" not in set(age.metrics["metric"])
    comparison = cw.compare({"ours": model, "theirs": theirs, "age": age})
    assert comparison.table.loc["theirs", ["auc_gain", "brier_gain"]].tolist() == [0, 0]
    assert comparison.table.loc["age", "auc_gain"] == pytest.approx(comparison.table["auc"].diff().iloc[-1])
    assert set(comparison.differences().query("other == 'age'")["metric"]) == {"auc", "c_index"}
    assert set(comparison.charts()) == {"ROC curve", "Calibration", "Net benefit"}
    with pytest.raises(cw.SpecError, match="not validated alike"):
        cw.compare(model, cox.validate(**WHEN | {"folds": 3}))


@pytest.mark.parametrize(
    ("risks", "said"),
    [
        ({"id": [1, 2], "risk": [12, 40]}, "between 0 and 1"),
        ({"id": [1, 1], "risk": [0.1, 0.2]}, "two risks"),
        ({"id": [1, 999], "risk": [0.1, 0.2]}, "'999'"),
        ({"id": [1, 2], "risk": ["0.1", "high"]}, "'high'"),
        ({"id": [1, 2], "score": [0.1, 0.2]}, "`risk`"),
    ],
)
def test_risks_that_cannot_be_scored_are_refused(cox, risks, said):
    with pytest.raises(cw.DataError, match=said):
        cw.score(risks, cox.cohort, horizon=4)


def test_a_decision_curves_limits_are_those_of_a_mean_over_people(study, cox):
    model = cox.validate(as_of=0, horizons=3, method="apparent")
    curve = model.decision_curves([0.3]).iloc[0]
    outcomes = study.subjects.astype({"id": str}).set_index("id").loc[model.risks["id"]]
    event = ((outcomes["status"] == "event") & (outcomes["end"] <= 3)).to_numpy()
    benefit = (model.risks["risk"].to_numpy() >= 0.3) * np.where(event, 1, -0.3 / 0.7)
    margin = stats.norm.ppf(0.975) * benefit.std() / np.sqrt(len(benefit))
    assert curve[["net_benefit", "upper"]].tolist() == pytest.approx([benefit.mean(), benefit.mean() + margin])
    assert set(model.subgroups("arm")["group"]) == {"placebo", "low", "high"}


def test_the_commands_write_the_summary_and_the_comparison(tmp_path):
    cohort = f"""[cohort]\nsubjects = "{(ROOT / "data/pbc/subjects.csv").as_posix()}"\nend = "years"\noutcome = "status"
    events = {{ death = ["death", "transplant"] }}\nno_event = ["alive"]\n[validate]\nas_of = [0]\nhorizons = [5]\n"""
    for name, formula in (("small", "age"), ("large", "age + sex")):
        (tmp_path / f"{name}.toml").write_text(f'{cohort}[model]\nfamily = "cox"\ncovariates = "{formula}"')
    for words in (
        ["run", "large.toml", "--out", "one", "--level", "0.9"],
        ["compare", "small.toml", "large.toml", "one/risks.csv", "--out", "all"],
    ):
        paths = [word if word.startswith(("-", "0", "run", "compare")) else str(tmp_path / word) for word in words]
        CliRunner().invoke(cohortwatch, paths, catch_exceptions=False)
    summary, covariance = (pd.read_csv(tmp_path / f"one/{name}.csv") for name in ("summary", "covariance"))
    np.testing.assert_allclose(summary["upper"], summary["estimate"] + stats.norm.ppf(0.95) * summary["se"])
    np.testing.assert_allclose(covariance.query("term == other_term")["covariance"], summary["se"] ** 2)
    table = pd.read_csv(tmp_path / "all/comparison.csv", index_col="model")
    assert table.loc["large", "against"] == "small"
    assert table.loc["risks", "auc"] == pytest.approx(table.loc["large", "auc"])


def test_a_validated_model_gives_its_comparator_and_lead_time_and_can_be_pickled(joint):
    model = joint.validate(method="apparent", as_of=2, horizons=3)
    own, theirs = (one.metrics.set_index("metric").loc["auc", "estimate"] for one in (model, model.comparator))
    assert model.differences().set_index("metric").loc["auc", "estimate"] == pytest.approx(own - theirs)
    assert model.lead_time().table.equals(model.tables["lead_time"])
    assert model.lead_time(cutoff=0.05).table["caught"].item() > model.lead_time(cutoff=0.6).table["caught"].item()
    assert model.pooled("arm").query("metric == 'auc'")["sites"].tolist() == [3, 3]
    assert pickle.loads(pickle.dumps(model)).metrics.equals(model.metrics)


@pytest.mark.parametrize(("marker", "is_said"), [({"name": "bili", "transform": "log"}, True), ("bili", False)])
def test_a_summary_names_a_transform_that_its_terms_do_not(marker, is_said):
    printed = str(cw.fit(ask(pbc.records(), pbc.QUESTIONS["survival"]), family="joint", markers=[marker]).summary())
    assert ("bili stands for log(bili)" in printed) == is_said != ("value(log(bili))" in printed)
