"""`cohortwatch run` against what R gives on the same analysis files."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from cohortwatch.cli import cohortwatch

SHIPPED = sorted((Path(__file__).parent / "reference" / "cases").glob("*.toml"))
NOT_SHIPPED = ["classifier-caret", "binary-hcg-two-stage", "binary-hcg-joint", "binary-hcg-bayes", "joint-prias"]


def normal(cell):
    try:
        return round(float(cell), 5)
    except ValueError:
        return cell


def assert_agrees(case, out):
    result = CliRunner().invoke(cohortwatch, ["run", str(case), "--out", str(out)], catch_exceptions=False)
    assert result.exit_code == 0
    tables = {name: pd.read_csv(out / f"{name}.csv", dtype=str) for name in ("estimates", "risks", "metrics")}
    keys = {name: table.map(normal) for name, table in tables.items()}
    tables["run"] = pd.DataFrame([json.loads((out / "run.json").read_text())])
    wrong = []
    for want in pd.read_csv(case.with_suffix(".csv"), keep_default_na=False).itertuples():
        rows = tables[want.table]
        for name, value in (pair.split("=", 1) for pair in want.key.split(";") if pair):
            rows = rows[keys[want.table].loc[rows.index, name] == normal(value)]
        if len(rows) != 1 or not abs(float(rows[want.column].iloc[0]) - want.value) <= want.tolerance:
            wrong.append((want.key, want.column, list(rows[want.column]), want.value, want.tolerance))
    assert not wrong


@pytest.mark.parametrize("case", SHIPPED, ids=lambda case: case.stem)
def test_shipped_case_agrees_with_r(case, tmp_path):
    assert_agrees(case, tmp_path)


@pytest.mark.parametrize("name", NOT_SHIPPED)
def test_other_case_agrees_with_r(name, reference, tmp_path):
    assert_agrees(reference / "reference" / "cases" / f"{name}.toml", tmp_path)
