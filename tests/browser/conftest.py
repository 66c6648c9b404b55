from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from benchmarks.driving import chromium, chromium_path, serving

expect.set_options(timeout=120_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        pytest.skip("BROWSER TESTS DID NOT RUN: install Chromium and put it on PATH")
    with chromium() as one:
        yield one


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1366, "height": 900}) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@pytest.fixture
def serve():
    """serve(home) starts the app and returns its Server; benchmarks.driving.settle waits for a page."""
    with ExitStack() as stack:
        yield lambda home, *options, **settings: stack.enter_context(serving(home, *options, **settings))
