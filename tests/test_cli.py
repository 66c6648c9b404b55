import subprocess
import sys

import pytest

from benchmarks.driving import COMMAND
from cohortwatch.paths import ROOT

CASE = (ROOT / "tests/reference/cases/lda-colon.toml").read_text().replace("../../..", ROOT.as_posix())


def test_help_loads_none_of_the_heavy_libraries():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], cwd=ROOT, capture_output=True, text=True
    )
    assert "run " in done.stdout
    assert not {"numpy", "pandas", "streamlit", "duckdb"} & set(done.stderr.split())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("no_event = [0]", "no_event = [2]", "colon.csv, row 3, column 'died': '0' has no meaning"),
        ("colon.csv", "absent.csv", "absent.csv"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_needs_no_store(tmp_path, home, old, new, message):
    (tmp_path / "a.toml").write_text(CASE.replace(old, new))
    arguments = ["run", tmp_path / "a.toml", "--out", tmp_path / "out"]
    done = subprocess.run([*COMMAND, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr
    assert not home.exists()
    assert not (tmp_path / "out").exists()
