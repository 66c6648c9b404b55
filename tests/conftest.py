import os
from pathlib import Path

import pytest

from cohortwatch.access.links import Scope
from cohortwatch.present.theme import skip_chart_checks
from cohortwatch.store.database import Store

skip_chart_checks()

TEAM = Scope(role="team", recipient="Tester")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test reaches the user's own store."""
    monkeypatch.setenv("COHORTWATCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def store(home):
    return Store(home)


@pytest.fixture(scope="session")
def reference():
    """The folder of files that may not be shipped: it holds reference/ and exports/."""
    if not os.environ.get("COHORTWATCH_REFERENCE"):
        pytest.skip("COHORTWATCH_REFERENCE is not set")
    return Path(os.environ["COHORTWATCH_REFERENCE"])


@pytest.fixture
def open_page():
    """open_page(store, "patient", cohort="pbc") runs one page without a browser and returns its AppTest."""
    from streamlit.testing.v1 import AppTest

    from pages.server.navigation import PAGES
    from pages.widgets.view import Visitor

    def script(page, visitor):
        from pages.server.navigation import open_page

        open_page(page, visitor)

    def opened(store, name, scope=TEAM, **parameters):
        (page,) = (page for page in PAGES if name in (page.module, page.path))
        test = AppTest.from_function(script, args=(page, Visitor(store, scope.actor)), default_timeout=300)
        test.query_params.update(parameters)
        test.run()
        assert not test.exception, test.exception[0].stack_trace
        return test

    return opened
