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

    lock = tmp_path / "lock.txt"
    lock.write_text((ROOT / "requirements.txt").read_text().replace("-e .", ""))
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", tmp_path / "venv", "-c", lock, wheel], check=True)
    (command,) = (tmp_path / "venv").glob("*/cohortwatch*")
    case = ROOT / "tests/reference/cases/joint-pbc.toml"
    subprocess.run([command, "run", case, "--out", "out"], cwd=tmp_path, check=True)
    assert "value(bili)" in (tmp_path / "out/estimates.csv").read_text()

    (tmp_path / "typed.py").write_text("import cohortwatch as cw\nreveal_type(cw.fit(cw.load()))\ncw.fitt(1)\n")
    python = shutil.which("python", path=command.parent)
    checking = [sys.executable, "-m", "mypy", "--python-executable", python, "typed.py"]
    said = subprocess.run(checking, cwd=tmp_path, capture_output=True, text=True).stdout
    assert '.Model"' in said and 'has no attribute "fitt"' in said

    if not chromium_path():
        pytest.skip("THE INSTALLED APP WAS NOT OPENED: install Chromium")
    with serving(home, command=[str(command)], cwd=tmp_path) as server, chromium() as browser:
        page = browser.new_page()
        page.goto(server.link("patient"))
        settle(page)
        assert page.get_by_role("tab", name="Biopsy schedules").is_visible()
