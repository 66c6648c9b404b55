"""The rules of docs/architecture.md that a program can check."""

import ast
import re
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import grimp
import pytest
from importlinter.cli import lint_imports
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cohortwatch.paths import ROOT

PACKAGE = ROOT / "engine" / "cohortwatch"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("cohortwatch", "pages", include_external_packages=True, cache_dir=None)


def test_imports_point_down(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert lint_imports(no_cache=True) == 0


def test_no_files_import_each_other_in_a_circle(imports):
    needs = {module: imports.find_modules_directly_imported_by(module) for module in imports.modules}
    assert len(list(TopologicalSorter(needs).static_order())) == len(needs)


def test_a_class_name_has_one_meaning():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_the_architecture_page_shows_every_folder():
    tree = re.search(r"```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.S)[1]
    folders = {file.parent.name for top in (PACKAGE, ROOT / "pages") for file in top.glob("*/__init__.py")}
    assert set(re.findall(r"^  (\w+)/", tree, re.M)) == folders


def test_every_library_that_is_imported_is_declared(imports):
    extras = [line for name, lines in PROJECT["optional-dependencies"].items() if name != "test" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"] + extras}
    libraries = {name for name in imports.modules if "." not in name} - {"cohortwatch", "pages"}
    suppliers = packages_distributions()
    assert [
        name
        for name in sorted(libraries - sys.stdlib_module_names)
        if not declared & set(map(canonicalize_name, suppliers[name]))
    ] == []


def test_the_lock_holds_every_dependency_within_its_range():
    pins = re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "requirements.txt").read_text(encoding="utf-8"), re.M)
    for wanted in map(Requirement, PROJECT["dependencies"]):
        locked = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert locked and all(version in wanted.specifier for version in locked), wanted
