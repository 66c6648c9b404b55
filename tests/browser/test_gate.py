"""Without a link nothing is served, from the very first request."""

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.driving import serving
from cohortwatch.access.actor import local_actor
from cohortwatch.actions.sharing import make_link, team_scope
from pages.server.navigation import PAGES

PATHS = ["", *(page.path for page in PAGES), "import_data", "media/0123.csv", "favicon.png", "app/static/x"]
PATHS += [f"_stcore/{name}" for name in ("health", "metrics", "host-config", "agent/openapi.json")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("gate") / "home") as one:
        yield one


def stream(server, **headers):
    return connect(f"{server.url.replace('http', 'ws')}/_stcore/stream", additional_headers=headers, proxy=None)


def cookie(server):
    return httpx.get(server.link(), trust_env=False).headers["set-cookie"].split(";")[0]


def test_a_cold_server_refuses_every_page_download_and_websocket(serve, home, page):
    server = serve(home)
    assert page.goto(f"{server.url}/patient?cohort=pbc").status == 401
    assert "not signed in" in page.inner_text("body")
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        assert {client.get(path).status_code for path in PATHS} == {401}
        assert client.put("_stcore/upload_file/a/b").status_code == 401
        assert client.get("?secret=wrong").status_code == 401
    with pytest.raises(InvalidStatus), stream(server, **{"X-Cohortwatch-Sign-In": "anything"}):
        pass

    page.get_by_label("Sign-in link").fill(server.link())
    page.get_by_role("button").click()
    page.get_by_role("heading", name="Patient", exact=True).wait_for()
    assert "cohort=pbc" in page.url
    assert "secret" not in page.url


def test_the_secret_is_exchanged_for_an_http_only_cookie(server):
    response = httpx.get(server.link("/elsewhere.example?cohort=pbc"), trust_env=False)
    assert (response.status_code, response.headers["location"]) == (303, "/elsewhere.example?cohort=pbc")
    assert "HttpOnly" in response.headers["set-cookie"]
    answer = httpx.get(server.url, headers={"Cookie": cookie(server)}, trust_env=False)
    assert answer.status_code == 200
    assert "default-src 'self'" in answer.headers["content-security-policy"]


def test_another_site_cannot_use_the_cookie(server):
    with stream(server, Cookie=cookie(server)) as socket:
        assert socket.ping().wait(60)
    with pytest.raises(InvalidStatus), stream(server, Cookie=cookie(server), Origin="http://localhost:1"):
        pass
    rebound = httpx.get(server.url, headers={"Cookie": cookie(server), "Host": "other.example"}, trust_env=False)
    assert rebound.status_code == 403


@pytest.mark.slow
def test_changing_links_is_asked_about_and_an_idle_page_is_cleared(serve, store, page):
    server = serve(store.home, "--idle-minutes", "0.25")
    page.goto(server.link("_stcore/health"))
    assert page.goto(server.link("studies", make_link(store, local_actor(), team_scope("Colleague")))).status == 409
    with page.expect_response(lambda response: response.request.method == "POST") as switched:
        page.get_by_role("button", name="Sign out, and open the link for Colleague").click()
    assert switched.value.status == 303
    expect(page.get_by_text("when it is left idle")).to_be_visible()
