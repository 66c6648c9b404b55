import re

import pytest
from playwright.sync_api import expect

from benchmarks.driving import settle


@pytest.mark.slow
def test_a_study_is_run_cancelled_and_resumed(page, serve, home):
    page.goto(serve(home).link('studies?study=binary&design=likelihood&settings={"scenarios":[1],"replications":25}'))
    page.get_by_role("button", name="Run the study").click()
    page.get_by_text(re.compile(r"^[1-9]\d* of 50 replications")).wait_for()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_text("Shown: 50 of 50 replications")).to_be_visible()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Replications").click()
    assert len(download.value.path().read_text(encoding="utf-8").splitlines()) == 51
