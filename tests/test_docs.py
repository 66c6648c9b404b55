"""The manual's examples run, and it names every setting."""

import re
import shlex
import shutil
import tomllib
from importlib.util import find_spec

import click
import pytest

from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.analysis.plan import Plan
from cohortwatch.base import checked
from cohortwatch.cli import cohortwatch
from cohortwatch.models.registry import FAMILIES
from cohortwatch.models.spec import Marker
from cohortwatch.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def having(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@having("python")
def test_python_examples_run(page, monkeypatch, tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data", ignore=shutil.ignore_patterns("demo_store"))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    if page.name == "worked-example.md":
        check_worked_example(names, " ".join(page.read_text(encoding="utf-8").split()))


def check_worked_example(names, text):
    """The figures in its text are those that it gives, and each table and figure is written."""
    summary, table = names["joint"].result.fit.summary, names["comparison"].table
    assert f"{summary.subjects} people and {summary.events} events" in text
    assert f"Kaplan-Meier is {summary.follow_up.median:.1f} years" in text
    assert f"the hazard by {names['doubling']['estimate']:.1f}." in text
    assert table["against"].dropna().to_dict() == {"With albumin": "At entry"}
    assert table.loc["Joint", "auc_gain"] > 0
    assert names["risks"]["risk"].is_monotonic_increasing
    written = sorted(path.stem.split(",")[0] for path in names["out"].iterdir() if path.stat().st_size > 200)
    assert written == ["decision curves", "figure 1", *["figure 2"] * 3, "model", "table 1", "table 2", "table 3"]


@having("toml")
def test_toml_examples_are_analyses_or_parts_of_one(page):
    for block in blocks(page, "toml"):
        checked(Analysis, {"cohort": {}, "model": {"family": "cox"}} | tomllib.loads(block))


@having("sh")
def test_commands_have_the_options_shown(page):
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines if line.startswith("cohortwatch ")):
        command, rest = cohortwatch, words[1:]
        while isinstance(command, click.Group):
            command, rest = command.get_command(None, rest[0]), rest[1:]
        command.make_parser(click.Context(command)).parse_args(rest)


def test_every_key_of_an_analysis_file_is_documented():
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    keys = {
        key
        for kind in (CohortSpec, Marker, Plan, *(one.spec for one in FAMILIES.values()))
        for key in kind.model_fields
    }
    assert [key for key in sorted(keys) if not re.search(rf"`\[*(\w+\.)*{key}\b", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_glossary_names_modules_that_exist():
    modules = re.findall(r"`([\w.]+)` \|$", (ROOT / "docs/glossary.md").read_text(encoding="utf-8"), re.M)
    assert modules
    assert [module for module in modules if not find_spec(f"cohortwatch.{module}")] == []
