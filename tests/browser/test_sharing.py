"""What each kind of link receives, watched at the wire."""

import io
import re
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchmarks.driving import serving, settle
from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import link_for
from cohortwatch.access.listing import audit_table
from cohortwatch.actions.approving import approve
from cohortwatch.actions.fitting import start_runs
from cohortwatch.actions.sharing import make_link, outside_scope, revoke_link, summary_to_share, team_scope
from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.base import checked
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import review_of
from cohortwatch.cohort.variables import Variable
from cohortwatch.demos.demo import Demo
from cohortwatch.jobs import process
from cohortwatch.schedules.protocols import PRIAS, SETTING
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store
from cohortwatch.store.settings import save_setting
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate
from pages.server.navigation import PAGES

pytestmark = pytest.mark.slow

MARKUP = "![x](/fetched.png) <img src=/fetched.png> **bold** >65"
VALUE = 77.731
VALUES = [b"77.7", struct.pack("<d", VALUE)]


@pytest.fixture(scope="module")
def basis(tmp_path_factory):
    """Ids carry their site's name. Every man at Far has one PSA value that nobody else has."""
    store = Store(tmp_path_factory.mktemp("sharing") / "home")
    design = SurveillanceDesign(
        men=400, follow_up=(0.5, 9), missed_visits=0.2, cutoff=date(2025, 12, 31), sites=("Near", "Far")
    )
    simulated = simulate(design, 1)
    people, values = simulated.records.people, simulated.records.measurements
    planted = (values["id"].map(people["site"]) == "Far") & (values["marker"] == "psa") & (values["time"] == 0)
    records = replace(
        simulated.records,
        about=simulated.records.about.model_copy(
            update={"title": MARKUP, "variables": {"psa": Variable(label=MARKUP)}}
        ),
        people=people.assign(label="CANARY" + people["site"] + people["label"]),
        measurements=values.assign(value=values["value"].mask(planted, VALUE)),
    )
    question = simulated.question.model_copy(update={"caveat": MARKUP})
    analysis = {"model": {"published": "prias"}, "validate": {"method": "apparent", "as_of": [1], "horizons": [3]}}
    (run,) = Demo("canary", [records], {"main": question}, [("main", analysis)]).save(store)
    save_setting(store, "canary", SETTING, PRIAS.model_dump(mode="json"))
    approve(store, local_actor(), run_of(store, run), "Tester")
    return review_inputs(store, "canary")


@pytest.fixture(scope="module")
def server(basis):
    with serving(basis.store.home) as one:
        yield one


@cache
def summary_of(basis):
    return summary_to_share(basis, None, 10)


def secret_for(basis, role, days=1, **reach):
    if role == "team":
        return make_link(basis.store, local_actor(), team_scope("A team member"), days)
    scope = outside_scope(role, f"A {role}", basis, summary_of(basis), **reach)
    return make_link(basis.store, local_actor(), scope, days)


def keys_at(basis, site):
    people = basis.records().people
    return list(people.index[(people["site"] == site) & (people["status"] == people["status"].mode()[0])])


@dataclass
class Wire:
    received: list = field(default_factory=list)
    requested: list = field(default_factory=list)
    downloads: list = field(default_factory=list)
    # The words on screen and in PDFs.
    read: list = field(default_factory=list)

    def holds(self, text):
        return any(text in one for one in self.received)


def take_downloads(page, wire):
    assert not page.get_by_text("A fault in Cohortwatch").count(), page.url
    wire.read.append(page.inner_text("body"))
    for button in page.locator("[data-testid=stDownloadButton] button:visible").all():
        with page.expect_download() as download:
            button.click()
        data = Path(download.value.path()).read_bytes()
        if data.startswith(b"%PDF"):
            data = "".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(data)).pages).encode()
            wire.read.append(data.decode())
        wire.received.append(data)
        wire.downloads.append(download.value.url)


def visit_everything(page, server, secret, role, query):
    """Open every page, those of other roles first, and take every download. Outside the team, open every tab too."""
    wire = Wire()
    page.on("websocket", lambda socket: socket.on("framereceived", wire.received.append))
    page.on("request", lambda request: wire.requested.append(request.url))
    own = [one for one in PAGES if role in one.roles]
    for one in (*(one for one in PAGES if one not in own), *own):
        wire.received.append(page.goto(server.link(f"{one.path}?{query}", secret)).body())
        settle(page)
        assert page.locator("h1").inner_text() == (one if one in own else own[0]).title
        if one in own:
            take_downloads(page, wire)
        for tab in page.get_by_role("tab").all()[1:] if role != "team" else ():
            tab.click()
            settle(page)
            take_downloads(page, wire)
    assert all(url.startswith((server.url, "blob:", "data:")) and "fetched" not in url for url in wire.requested)
    assert not any("CANARY" in url for url in wire.requested)
    assert "CANARY" not in server.log.read_text()
    return wire


def get(server, secret, url):
    with httpx.Client(trust_env=False) as client:
        client.get(server.link(secret=secret))
        return client.get(url).status_code


def test_the_team_receives_the_canaries_and_nobody_else_can_fetch_its_downloads(basis, server, page):
    secret = secret_for(basis, "team")
    wire = visit_everything(page, server, secret, "team", f"patient={keys_at(basis, 'Far')[0]}")
    assert wire.holds(b"CANARYFar")
    assert all(map(wire.holds, VALUES))
    with page.expect_download() as download:
        page.get_by_role("button", name="Report as HTML").click()
    url = download.value.url
    assert [get(server, one, url) for one in (secret, secret_for(basis, "viewer"), "no secret")] == [200, 403, 401]


@pytest.mark.parametrize("cold", [True, False])
def test_a_viewer_receives_no_patient(basis, server, serve, page, cold):
    server = serve(basis.store.home) if cold else server
    secret, key = secret_for(basis, "viewer"), keys_at(basis, "Far")[0]
    wire = visit_everything(page, server, secret, "viewer", f"cohort=canary&patient={key}&run={basis.run}")
    assert wire.downloads
    assert wire.holds(b"Under surveillance")
    assert not any(map(wire.holds, [b"CANARY", *VALUES, *(one.encode() for one in keys_at(basis, "Near"))]))
    expect(page.get_by_text(MARKUP).first).to_be_visible()
    assert get(server, secret, f"{server.url}/_stcore/metrics") == 403


@pytest.mark.parametrize("cold", [True, False])
def test_a_clinician_receives_only_the_named_patients(basis, server, serve, page, cold):
    server, (asked, *others) = serve(basis.store.home) if cold else server, keys_at(basis, "Far")
    secret = secret_for(basis, "clinician", sites=["Near"])
    wire = visit_everything(page, server, secret, "clinician", f"patient={asked}&decide={asked}&part=changes")
    assert wire.holds(b"CANARYNear")
    assert not any(map(wire.holds, [b"CANARYFar", *VALUES, *(one.encode() for one in others)]))
    totals = review_of(basis).totals
    counts = (len(basis.cohort()), *(count for count in totals.people.values() if count > 31 and count % 5))
    assert not [count for count in counts if any(re.search(rf"(?<![\w.]){count}(?!\w|\.\d)", one) for one in wire.read)]
    log = audit_table(basis.store, local_actor()).query("Who == 'A clinician'")
    assert {"signed in", "opened patient", "exported"} <= set(log["Did"])
    assert not log["Patient"].str.contains("Far").any()
    assert set(log.query("What == 'One-page PDF'")["Patient"].str[:10]) == {"CANARYNear"}


def test_revoking_a_link_ends_its_open_session(basis, server, page):
    secret = secret_for(basis, "viewer")
    page.goto(server.link(secret=secret))
    settle(page)
    # The browser leaves for the sign-in page and may never report its socket's closing, so a second client watches.
    address, headers = f"{server.url.replace('http', 'ws')}/_stcore/stream", {"Cookie": cookie_for(server, secret)}
    with connect(address, additional_headers=headers, proxy=None) as socket:
        revoke_link(basis.store, local_actor(), link_for(basis.store, secret).id)
        with pytest.raises(ConnectionClosed):
            while True:
                socket.recv(60)
    expect(page.get_by_text("You are not signed in")).to_be_visible()
    expect(page.get_by_text("Under surveillance")).to_have_count(0)
    assert page.reload().status == 401
    assert page.goto(server.link(secret=secret)).status == 401


def session(server, cookie, path, query=""):
    """Everything that one run of a page sends, asked for as the browser does."""
    request = BackMsg()
    request.rerun_script.page_name, request.rerun_script.query_string = path, query
    address = f"{server.url.replace('http', 'ws')}/_stcore/stream"
    with connect(address, additional_headers={"Cookie": cookie}, proxy=None, max_size=None, open_timeout=120) as socket:
        socket.send(request.SerializeToString())
        frames = [socket.recv(300)]
        while ForwardMsg.FromString(frames[-1]).WhichOneof("type") != "script_finished":
            frames.append(socket.recv(300))
    return b"".join(frames)


def cookie_for(server, secret):
    return httpx.get(server.link(secret=secret), trust_env=False, timeout=60).headers["set-cookie"].split(";")[0]


def test_an_expired_link_fails(basis, server):
    secret = secret_for(basis, "viewer", days=4 / 86400)
    cookie = cookie_for(server, secret)
    while link_for(basis.store, secret):
        time.sleep(0.2)
    assert get(server, secret, server.url) == 401
    with pytest.raises(InvalidStatus):
        session(server, cookie, "summary")


def test_twenty_people_browsing_during_a_fit_each_get_their_own_view(basis, server):
    labels = basis.records().people.loc[keys_at(basis, "Near")[:20], "label"]
    cookies = [cookie_for(server, secret_for(basis, "clinician", patients=[label])) for label in labels]
    tables = {"model": {"markers": [{"name": "psa", "transform": "log2p1"}]}, "validate": {"method": "bootstrap"}}
    job = start_runs(
        basis.store,
        local_actor(),
        [checked(Analysis, {"cohort": CohortSpec.stored(basis.snapshot.id, basis.question), **tables})],
    )
    with ThreadPoolExecutor(20) as pool:
        views = list(
            pool.map(lambda cookie: session(server, cookie, "patient") + session(server, cookie, "review"), cookies)
        )
    assert process.status(basis.store, job).state in ("running", "done")
    process.cancel(basis.store, job)
    for (key, label), view in zip(labels.items(), views, strict=True):
        assert label.encode() in view
        assert [other for other in labels.index if other.encode() in view] == [key]
        assert b"A fault in" not in view
        assert b"cannot be shown" not in view
