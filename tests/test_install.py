"""The wheel, installed outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from benchmarks.driving import chromium, chromium_path, serving, settle
from cohortwatch.paths import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("uv"), reason="THE WHEEL WAS NOT CHECKED: no uv")]


def test_the_wheel_holds_one_package_that_runs_anywhere(tmp_path, home, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run(["uv", "build", "-q", "--out-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    top = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in top if not name.endswith(".dist-info")} == {"cohortwatch"}

    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", tmp_path / "venv", wheel], check=True)
    (command,) = (tmp_path / "venv").glob("*/cohortwatch*")
    case = ROOT / "tests/reference/cases/joint-pbc.toml"
    subprocess.run([command, "run", case, "--out", "out"], cwd=tmp_path, check=True)
    assert "value(bili)" in (tmp_path / "out/estimates.csv").read_text()

    if not chromium_path():
        pytest.skip("THE INSTALLED APP WAS NOT OPENED: install Chromium")
    with serving(home, command=[str(command)], cwd=tmp_path) as server, chromium() as browser:
        page = browser.new_page()
        page.goto(server.link("patient"))
        settle(page)
        assert page.get_by_role("tab", name="Biopsy schedules").is_visible()
