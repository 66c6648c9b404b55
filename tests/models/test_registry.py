"""A family costs one module and one line of the registry."""

import ast
import subprocess
import sys

import numpy as np
import pytest

from cohortwatch.actions.approving import approve
from cohortwatch.analysis.file import Analysis
from cohortwatch.base import Frozen, checked
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import scored_review
from cohortwatch.cohort.asking import ask
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import DEMO_TEAM, Demo
from cohortwatch.errors import SpecError
from cohortwatch.models.baseline.spec import CoxSpec
from cohortwatch.models.registry import FAMILIES, AnyFit, Family, fit_model
from cohortwatch.models.spec import ModelSpec
from cohortwatch.paths import ROOT
from cohortwatch.store.cached import run_of
from tests.models.added_family import RateSpec


def test_an_added_family_is_in_the_menu_in_validation_and_in_the_review(store, open_page, monkeypatch):
    monkeypatch.setitem(FAMILIES, "rate", Family(RateSpec, "tests.models.added_family"))

    tables = {"model": {"family": "rate", "covariates": "age"}, "validate": {"folds": 3}}
    (saved,) = Demo("pbc", [pbc.records()], pbc.QUESTIONS, [("survival", tables)]).save(store)
    menu = next(one for one in open_page(store, "models").selectbox if one.label == "Kind of model")
    assert "Constant rate" in menu.options

    run = run_of(store, saved)
    assert run.validation.risks["fold"].nunique() == 3
    assert (run.validation.metrics.query("metric == 'auc'")["estimate"] > 0.5).all()

    approve(store, DEMO_TEAM, run)
    assert scored_review(review_inputs(store, "pbc")).totals.scored > 100
    assert not open_page(store, "review").error


def test_no_code_outside_the_models_decides_by_a_familys_name_or_class():
    classes = {
        base.__name__ for family in FAMILIES.values() for base in family.spec.__mro__ if issubclass(base, ModelSpec)
    }
    files = [*(ROOT / "pages").rglob("*.py"), *(ROOT / "engine").rglob("*.py")]

    def decides(node):
        if isinstance(node, ast.Compare):
            names = any(isinstance(one, ast.Constant) and one.value in FAMILIES for one in ast.walk(node))
            return names and "family" in ast.unparse(node)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            named = {one.id for one in ast.walk(node.args[1]) if isinstance(one, ast.Name)}
            return any(name in classes or name.endswith("Fit") for name in named)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            one_field = isinstance(node.args[1], ast.Constant)
            return one_field and ast.unparse(node.args[0]).endswith(("spec", "fit", "model"))
        return False

    found = [
        f"{file.name}: {ast.unparse(node)}"
        for file in files
        if "models" not in file.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if decides(node)
    ]
    assert found == []


def test_reading_an_analysis_loads_no_kernels():
    code = "import sys, cohortwatch.analysis.file; sys.exit('numba' in sys.modules or 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_unknown_family_or_key_is_named():
    with pytest.raises(SpecError, match=r"no family 'weibull'.*'cox'"):
        checked(Analysis, {"cohort": {}, "model": {"family": "weibull"}})
    with pytest.raises(SpecError, match=r"unknown key 'model\.trees'"):
        checked(Analysis, {"cohort": {}, "model": {"family": "cox", "trees": 3}})


def test_a_fit_can_hold_fits():
    class Holder(Frozen):
        members: tuple[AnyFit, ...]

    cohort, arrays = ask(pbc.records(), pbc.QUESTIONS["survival"]), {}
    fit = fit_model(CoxSpec(covariates="age"), cohort)
    (read,) = Holder.model_validate_json(Holder(members=[fit]).model_dump_json(context=arrays), context=arrays).members
    np.testing.assert_array_equal(*(one.predict(cohort.history(0), [2])["upper"] for one in (fit, read)))
