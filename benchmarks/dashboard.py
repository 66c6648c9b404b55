"""Starting, and every page of a warm server in a real browser, on a cohort of 7,813 men."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from playwright.sync_api import Page

from benchmarks.driving import COMMAND, chromium, chromium_path, serving, settle
from benchmarks.harness import Measurement, within
from cohortwatch.access.actor import local_actor
from cohortwatch.actions.approving import approve
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import scored_review
from cohortwatch.demos.demo import Demo
from cohortwatch.paths import ROOT
from cohortwatch.schedules.protocols import PRIAS, SETTING
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store
from cohortwatch.store.settings import save_setting
from cohortwatch.studies.surveillance import PRIAS_SIZED, simulate
from pages.server.navigation import PAGES

# A page counts as shown once it has been still for this long, which is then taken off its time.
STILL_MILLISECONDS = 400


def measure() -> Iterator[Measurement]:
    yield within(
        "cohortwatch --help", lambda: subprocess.run([*COMMAND, "--help"], cwd=ROOT, capture_output=True), 0.5, 5
    )
    if not chromium_path():
        return
    with TemporaryDirectory() as folder, chromium() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        started = time.perf_counter()
        # As after installing: no store, and no compiled kernels.
        with patch.dict(os.environ, NUMBA_CACHE_DIR=folder), serving(Path(folder, "new")) as server:
            page.goto(server.link())
            page.get_by_role("combobox", name=re.compile("^Decision for")).wait_for(timeout=120_000)
            yield _timed("First start, until the review shows", time.perf_counter() - started, 15)
            page.goto(server.link("patient"))
            page.get_by_text(re.compile("^Risk of progression")).first.wait_for(timeout=120_000)
            yield Measurement("First start, until a patient's risk shows", time.perf_counter() - started)
        with serving(large_store(Path(folder, "large")).home) as server:
            page.goto(server.link("import"))
            yield from _pages(page)


def large_store(home: Path) -> Store:
    simulated = simulate(PRIAS_SIZED.model_copy(update={"as_reported": True, "sites": ("A", "B", "C")}), seed=3)
    joint = {"model": {"published": "prias", "recalibrate": True}, "validate": {"method": "split"}}
    cox = {"model": {"family": "cox", "covariates": "age + log(psa_at_entry)"}}
    demo = Demo("registry", [simulated.records], {"main": simulated.question}, [("main", joint), ("main", cox)])
    run, _ = demo.save(store := Store(home), log=lambda line: None)
    save_setting(store, demo.name, SETTING, PRIAS.model_dump(mode="json"))
    approve(store, local_actor(), run_of(store, run), "Benchmark")
    scored_review(review_inputs(store, demo.name))
    return store


def _pages(page: Page) -> Iterator[Measurement]:
    titles = [one.title for one in PAGES if "team" in one.roles]

    def go(title: str) -> None:
        page.get_by_test_id("stSidebarNav").get_by_text(title, exact=True).click()
        page.get_by_role("heading", name=title, exact=True, level=1).wait_for(timeout=120_000)

    def another_patient() -> None:
        before = page.url
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: url != before)

    # The first round warms the server.
    rounds = [{title: _shown(page, lambda title=title: go(title)) for title in titles} for _ in range(4)]  # type: ignore[misc]
    for title in titles:
        yield _timed(f"{title} page, 7,813 men", sorted(one[title] for one in rounds[1:])[1], 1)
    _shown(page, lambda: go("Patient"))
    times = []
    for label in ("100", "2000", "3000", "4500", "7000"):
        page.get_by_role("combobox", name="Patient").click()
        page.keyboard.type(label)
        settle(page)
        times.append(_shown(page, another_patient))
    yield _timed("Another patient, 7,813 men (median of 5)", sorted(times)[2], 1)
    yield _timed("Another patient, 7,813 men (slowest of 5)", max(times), 1)


def _shown(page: Page, act: Callable[[], None]) -> float:
    started = time.perf_counter()
    act()
    settle(page, STILL_MILLISECONDS)
    return time.perf_counter() - started - STILL_MILLISECONDS / 1000


def _timed(what: str, seconds: float, limit: float) -> Measurement:
    return Measurement(what, seconds, target=f"{limit:g} s", met=seconds <= limit)
