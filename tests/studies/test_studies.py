"""The study framework, and the three studies at small sizes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from statsmodels.stats.anova import anova_lm

from cohortwatch.actions.studies import results_of, run_study
from cohortwatch.cli import cohortwatch
from cohortwatch.errors import FitError, SpecError
from cohortwatch.present.studies import design_section, result_sections
from cohortwatch.store.database import Store
from cohortwatch.studies import binary_study, policy_study, screening_study
from cohortwatch.studies.blocks import Blocks, analyse
from cohortwatch.studies.catalogue import STUDIES, name_of, settings_of
from cohortwatch.studies.replications import beside_published

NOTHING = pd.DataFrame()


def published(study, **keys):
    lines = STUDIES[name_of(study)].summary(study, NOTHING)
    return lines.loc[(lines[list(keys)] == pd.Series(keys)).all(axis=1), "published"].item()


@pytest.fixture
def calls(monkeypatch):
    """The binary study with a replication that takes no time, fails for seed 3 and records what it was asked."""
    asked, kind = [], STUDIES["binary"]

    def replication(cell, seed):
        asked.append((cell.scenario, seed))
        if seed == 3:
            raise FitError("It did not converge.")
        return pd.DataFrame({"auc": [np.random.default_rng([cell.scenario, seed]).random()]})

    monkeypatch.setitem(STUDIES, "binary", replace(kind, replication=replication))
    return asked


def small(**changes):
    return settings_of("binary", **({"methods": "joint likelihood", "scenarios": (1, 2), "replications": 2} | changes))


def test_a_stopped_study_resumes_and_ends_as_if_never_stopped(store, calls, tmp_path):
    def stop_half_way(share, step):
        if share >= 0.5:
            raise KeyboardInterrupt

    study = small(replications=5)
    with pytest.raises(KeyboardInterrupt):
        run_study(store, study, progress=stop_half_way)
    assert (results_of(store, study).done, results_of(store, study).total) == (5, 10)
    run_study(store, study)
    assert len(calls) == len(set(calls)) == 10
    run_study(other := Store(tmp_path / "other"), study)
    pd.testing.assert_frame_equal(results_of(store, study).table, results_of(other, study).table)


def test_replications_are_reused_only_by_the_same_cell_and_seed(store, calls):
    run_study(store, small())
    run_study(store, small(scenarios=(2, 4)))
    assert calls[4:] == [(4, 1), (4, 2)]
    assert results_of(store, small(replications=1)).table["replication"].tolist() == [1, 1]
    assert results_of(store, small(women=500)).done == 0
    run_study(store, small(seed=2))
    assert len(set(calls)) == 10


def test_failed_replications_are_counted_and_explained(store, calls):
    run_study(store, study := small(replications=4))
    results = results_of(store, study)
    assert (results.done, len(results.table)) == (8, 6)
    assert (
        "left out: 2. Most often: It did not" in result_sections(study, results.table, results.failures)[0].warnings[0]
    )


def test_monte_carlo_error_and_agreement_by_hand():
    results = pd.DataFrame({"arm": list("aabbc"), "replication": [1, 2, 1, 2, 1], "y": [1, 3, 1, 1.2, 7]})
    table = beside_published(results, pd.DataFrame({"arm": list("abc"), "y": [4.9, 1.41, 7]}), ["arm"], 2)
    np.testing.assert_allclose(table[["estimate", "se"]], [[2, 1], [1.1, 0.1], [7, np.nan]])
    assert table["agrees"].tolist() == [True, False, pd.NA]


def test_the_block_analysis_equals_a_linear_model_and_a_printed_table():
    rng = np.random.default_rng(1)
    values = pd.DataFrame(rng.normal(size=(6, 3)) + rng.normal(size=(6, 1)) + np.arange(3), columns=list("xyz"))
    long = values.reset_index().melt("index")
    anova, blocks = anova_lm(smf.ols("value ~ C(index) + variable", long).fit()), analyse(values)
    assert [blocks.f, blocks.p_value] == pytest.approx(anova.loc["variable", ["F", "PR(>F)"]].tolist())
    # The 5% point of the studentised range of three means on ten degrees of freedom is 3.877.
    assert blocks.margin == pytest.approx(3.877 * np.sqrt(anova.loc["Residual", "mean_sq"] / 6), rel=1e-3)
    assert analyse(values.head(1)) is None


def test_tukey_groups_overlap():
    blocks = Blocks(pd.Series([9, 8.2, 7.5, 7.4, 3]), 0, 0, margin=1)
    assert blocks.groups.tolist() == ["a", "ab", "b", "b", "c"]


@pytest.mark.parametrize(("name", "preset"), [(name, one) for name, kind in STUDIES.items() for one in kind.presets])
def test_every_preset_shows_its_design_before_any_run(name, preset):
    study = settings_of(name, preset)
    published = preset not in ("imperfect", "mri")
    assert bool(design_section(study).warnings) == bool(result_sections(study, NOTHING)) == published


def test_published_figures_stand_only_beside_the_published_design():
    assert "173,250" in design_section(settings_of("screening", "one-scenario")).text
    line = {"markers": "LFB", "measure": "auc"}
    assert published(settings_of("screening"), scenario="Correlated, r = 0.5", **line) == 0.919
    assert np.isnan(published(settings_of("screening", men=80), scenario="Correlated, r = 0.5, 80 men", **line))
    line = {"scenario": "4. More of both", "method": "Joint, Bayes", "measure": "auc"}
    assert published(settings_of("binary"), **line) == 0.90
    assert np.isnan(published(settings_of("binary", week=4), **line))
    line = {"policy": "PRIAS protocol", "measure": "delay"}
    assert published(settings_of("policies", men=40), **line) == 0.92
    assert np.isnan(published(settings_of("policies", sensitivity=0.8), **line))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("screening", {"case_shares": 0.01}, "under 5 with cancer"),
        ("screening", {"men": []}, "at least 1"),
        ("screening", {"men": list(range(40, 48)), "visits": ["equal", "unequal"]}, "96 scenarios"),
        ("screening", {"man": 4}, "unknown key 'man'"),
        ("binary", {"replications": 0}, "'replications'"),
        ("policies", {"men": 20_000}, "test people"),
    ],
)
def test_bad_settings_are_refused_by_name(name, changes, message):
    with pytest.raises(SpecError, match=message):
        settings_of(name, **changes)


def test_the_orderings_are_those_of_the_published_table():
    table = pd.read_csv(screening_study.PUBLISHED).head(7).assign(scenario="first", replication=1)
    steps = screening_study.gains(table, "auc").set_index("step")["gain"]
    assert len(steps) == (steps > 0).sum() == 11
    assert steps["LF to LFB"] == pytest.approx(0.915 - 0.911)


def test_the_command_runs_the_screening_study(tmp_path):
    changes = ["replications=2", "men=40", "visits=equal,unequal", "held_out_cutoff=true"]
    arguments = ["study", "screening", "--preset", "one-scenario", "--workers", "1", "--out", str(tmp_path)]
    result = CliRunner().invoke(cohortwatch, [*arguments, *(f"--set={one}" for one in changes)], catch_exceptions=False)
    assert result.exit_code == 0
    lines, summary = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("replications", "summary"))
    assert len(lines) == 2 * 2 * 7
    np.testing.assert_allclose(lines["efficiency"], (18 * lines["sensitivity"] + 22 * lines["specificity"]) / 40)
    assert lines["efficiency_held_out"].mean() < lines["efficiency_optimal"].mean()
    auc = summary[summary["measure"] == "auc"].groupby("markers")["estimate"].mean()
    assert auc["L"] > auc["F"] > auc["B"]
    assert json.loads((tmp_path / "study.json").read_text())["settings"]["men"] == [40]
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(title in report for title in ("Table 7b", "Table 8", "Table 9", "False alarms by visits"))


def test_the_joint_model_comes_near_the_best_achievable_and_not_the_published_figure():
    (cell,) = settings_of("binary", scenarios=3, methods="joint likelihood").cells
    line = pd.concat(binary_study.replication(cell, seed) for seed in range(1, 4)).mean()
    assert line["auc_best"] - 0.02 < line["auc"] < line["auc_best"] < 0.85
    assert line["brier"] > line["brier_best"]


def test_policies_are_summed_up_by_replication_and_paired_with_the_protocol():
    biopsies = {(1, "Personalised"): 2, (1, "PRIAS protocol"): 3, (2, "Personalised"): 4, (2, "PRIAS protocol"): 5}
    results = pd.DataFrame(
        {"replication": number, "policy": policy, "biopsies": count, "progresses": True, "delay": 1.0, "missed": False}
        for (number, policy), count in biopsies.items()
        for _ in range(10)
    )
    means = policy_study.summary(settings_of("policies"), results).set_index(["policy", "measure"])
    assert means.loc[("Personalised", "biopsies"), ["estimate", "se"]].tolist() == [3, 1]
    assert means.loc[("Personalised", "biopsies_against"), ["estimate", "se"]].tolist() == [-1, 0]
