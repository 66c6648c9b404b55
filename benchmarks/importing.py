"""Loading a registry export into the store with `cohortwatch import`, from start to exit."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.driving import COMMAND
from benchmarks.harness import Measurement, within
from cohortwatch.paths import ROOT

MAPPING = """[cohort]
subjects = "subjects.csv"
visits = "visits.csv"
biopsies = "biopsies.csv"
time = "date"
entry = "entry"
birth = "born"
end = "exit"
outcome = "status"
events = { treatment = ["treated"] }
no_event = ["active"]
biopsy_result = "gleason"
biopsy_scale = "gleason"
biopsy_events = { progression = ["GG2"] }
biopsy_no_event = ["Benign", "GG1"]
"""


def write_export(folder: Path, people: int, visits: int) -> Path:
    """Calendar dates, one value a row, and some values below the assay's limit. Returns the mapping's file."""
    rng = np.random.default_rng(1)
    ids = np.array([f"{number:07}" for number in range(people)], dtype=object)
    days = pd.date_range("2000-01-01", periods=9000).strftime("%d/%m/%Y").to_numpy()
    entry, treated = rng.integers(0, 4000, people), rng.random(people) < 0.2
    subjects = {
        "id": ids,
        "born": (pd.Timestamp("1935-01-01") + pd.to_timedelta(rng.integers(0, 9000, people), "D")).strftime("%Y-%m-%d"),
        "entry": days[entry],
        "exit": np.where(treated, days[entry + 150 * visits], ""),
        "status": np.where(treated, "treated", "active"),
    }
    psa = pd.Series(rng.lognormal(1.5, 1.5, people * visits).round(2))
    when = days[(entry[:, None] + 180 * np.arange(visits)).ravel()]
    results = rng.choice(["benign", "3+3", "3+4=7"], people, p=[0.4, 0.5, 0.1])
    tables = {
        "subjects": subjects,
        "visits": {"id": ids.repeat(visits), "date": when, "psa": psa.astype(object).mask(psa < 0.1, "<0.1")},
        "biopsies": {"id": ids, "date": days[entry + 365], "gleason": results},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    (folder / "mapping.toml").write_text(MAPPING, encoding="utf-8")
    return folder / "mapping.toml"


def measure() -> Iterator[Measurement]:
    for people, visits, seconds, gigabytes in ((10_000, 10, None, None), (100_000, 10, 10, 2), (250_000, 20, 50, 10)):
        with tempfile.TemporaryDirectory() as folder:
            command = [*COMMAND, "import", "registry", "--mapping", str(write_export(Path(folder), people, visits))]
            home = os.environ | {"COHORTWATCH_HOME": str(Path(folder, "home"))}
            load = partial(subprocess.run, command, cwd=ROOT, env=home, check=True, capture_output=True)
            found = within(f"Import {people * visits:,} values of {people:,} people", load, seconds)
            later = _next_month(Path(folder), home, people * visits)
        if gigabytes:
            small = (found.megabytes or 0) <= 1000 * gigabytes
            found = replace(found, target=f"{found.target} and {gigabytes} GB", met=bool(found.met and small))
        yield found
        yield later


def _next_month(folder: Path, home: dict[str, str], values: int) -> Measurement:
    """Each run has one more result, so that each is compared with the current data and stored."""

    def load() -> None:
        with (folder / "visits.csv").open("a") as visits:
            visits.write(f"{next(people):07},13/01/2024,5\n")
        subprocess.run([*COMMAND, "import", "registry", folder], cwd=ROOT, env=home, check=True, capture_output=True)

    people = count()
    return within(f"Import the next month's {values:,} values, compared with those", load, None)
