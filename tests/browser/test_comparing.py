"""A statistician reads a model's summary, compares it with another, and sets someone else's risks beside it."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import cohortwatch as cw
from benchmarks.driving import settle
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo
from cohortwatch.store.database import Store
from tests.browser.using import cell, choose, go, shows

pytestmark = pytest.mark.slow


def test_summary_comparison_and_risks_from_elsewhere(tmp_path, monkeypatch, page, serve):
    monkeypatch.setenv("COHORTWATCH_HOME", str(tmp_path / "home"))
    Demo("pbc", [pbc.records()], {"survival": pbc.QUESTIONS["survival"]}).save(Store())
    stored, plan = cw.StoredCohort("pbc"), {"folds": 3, "as_of": 0, "horizons": 5}
    small = stored.fit(name="Small", family="cox", covariates="age", validate=plan)
    large = stored.fit(name="Large", family="cox", covariates="age + log(bili_at_entry)", validate=plan)
    page.goto(serve(tmp_path / "home").link(f"models?cohort=pbc&run={small.result.id}"))
    settle(page)
    shows(page, "Reverse Kaplan-Meier")
    choose(page, "Intervals", "90%")
    with page.expect_download() as download:
        page.get_by_role("button", name="Estimates and covariances as numbers").click()
    cells = pd.read_excel(download.value.path(), header=None, engine="calamine").to_numpy().ravel()
    assert pytest.approx(small.summary(0.9).table["ratio_lower"].item()) in list(cells)

    page.get_by_text("Compare", exact=True).click()
    settle(page)
    page.reload()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Comparison as numbers").click()
    table = pd.read_csv(download.value.path()).iloc[1]
    assert table[["lr", "auc_gain"]].tolist() == pytest.approx(
        cw.compare(small, large).table.iloc[1][["lr", "auc_gain"]].tolist()
    )

    go(page, "Accuracy")
    page.get_by_text("Add risks computed elsewhere").click()
    risks = large.risks[["id", "risk"]]
    for name, given in (("percent", risks.assign(risk=100 * risks["risk"])), ("right", risks)):
        given.to_csv(tmp_path / f"{name}.csv", index=False)
        page.locator("input[type=file]").set_input_files(tmp_path / f"{name}.csv")
        settle(page)
        shows(page, "Divide percentages by 100" if name == "percent" else "Paired differences on the same people")
    expect(cell(page, "Computed elsewhere")).to_be_attached()
    page.locator("input[type=file]").set_input_files(tmp_path / "percent.csv")
    shows(page, "Divide percentages by 100")
    page.get_by_text("judge it by its ranks only").click()
    settle(page)
    shows(page, "Paired differences on the same people")


def test_the_form_of_a_model_outlasts_a_reload(tmp_path, page, serve):
    Demo("pbc", [pbc.records()], {"survival": pbc.QUESTIONS["survival"]}).save(Store(tmp_path / "home"))
    page.goto(serve(tmp_path / "home").link("models?cohort=pbc"))
    settle(page)
    assert "form=" not in page.url
    choose(page, "Kind of model", "Landmark model")
    choose(page, "Biomarkers", "Albumin")
    page.get_by_text("Advanced", exact=True).click()
    page.get_by_label("Seed", exact=True).fill("7")
    page.keyboard.press("Enter")
    settle(page)
    page.reload()
    settle(page)
    shows(page, "from summaries of each marker so far")
    expect(page.get_by_test_id("stMultiSelect").first).to_contain_text("Albumin")
    page.get_by_text("Advanced", exact=True).click()
    expect(page.get_by_label("Seed", exact=True)).to_have_value("7")
