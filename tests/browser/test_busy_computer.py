"""What a loaded computer or a slow line does now and then, made to happen every time."""

import re

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.driving import settle
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.scoring import score_request
from cohortwatch.demos.bundle import install_on_first_start
from cohortwatch.jobs import process
from cohortwatch.words import day
from tests.browser.using import choose, menu, open_menu, press, shows
from tests.clinic.clinic import AUGUST, JUNE, Extract, approved, load

pytestmark = pytest.mark.slow

# The server's messages wait while `line.held`, and for a moment after one that contains `line.stallsAfter`.
# `line.tick` is the timer by which a page asks how far its job is.
SLOW_LINE = """
window.line = {held: false, stallsAfter: null, sent: 0, waiting: 0};
const {addEventListener, send} = WebSocket.prototype, wait = time => new Promise(done => setTimeout(done, time));
let queue = Promise.resolve();
WebSocket.prototype.send = function (data) { line.sent++; send.call(this, data) };
WebSocket.prototype.addEventListener = function (kind, handle) {
    addEventListener.call(this, kind, kind !== "message" ? handle : event => {
        line.waiting++;
        queue = queue.then(async () => {
            while (line.held) await wait(10);
            const stalls = line.stallsAfter && new TextDecoder().decode(event.data).includes(line.stallsAfter);
            line.waiting--;
            handle(event);
            if (stalls) await wait(1000);
        });
    });
};
const every = setInterval;
window.setInterval = (call, time) => every(time === 400 ? (line.tick = call) : call, time);
"""


@pytest.fixture
def page(page):
    page.add_init_script(SLOW_LINE)
    return page


def tab(page, name):
    return page.get_by_role("tab", name=name, exact=True)


def test_the_tabs_stay_in_place_while_the_menus_load(store, serve, page):
    load(store, Extract(JUNE))
    late = []
    page.route(re.compile(r"/static/js/(Selectbox|Html)\."), lambda route: late.append(route))
    page.goto(serve(store.home).link("review?cohort=clinic"))
    shows(page, "Needing attention")
    page.evaluate("document.fonts.ready")
    place = tab(page, "Settings").bounding_box()
    assert late
    for route in late:
        route.continue_()
    page.unroute_all()
    expect(menu(page, "Data to")).to_be_visible()
    settle(page)
    assert tab(page, "Settings").bounding_box() == place


def test_a_click_on_a_tab_holds_though_the_page_asks_after_its_job_at_that_moment(store, serve, page):
    approved(store, snapshot := load(store, Extract(JUNE)))
    server, others = serve(store.home), set(psutil.Process().children())
    request = {"cohort": "clinic", "question": "main", "snapshot": snapshot}
    process.start(store, f"scores/{review_inputs(store, 'clinic').key}", score_request, request)
    (scorer,) = set(psutil.Process().children()) - others
    scorer.suspend()
    try:
        page.goto(server.link("review?cohort=clinic"))
        shows(page, "Needing attention")
        # The question then carries the new tab to the server, just before the click's own message does.
        page.evaluate("addEventListener('pointerdown', () => setTimeout(line.tick), true)")
        for name, text in 3 * [("What changed", "has one snapshot"), ("Settings", "Settings apply to open reviews")]:
            expect(page.get_by_role("button", name="Cancel")).to_have_count(1)
            tab(page, name).click()
            expect(page.get_by_text(text)).to_be_visible(timeout=30_000)
    finally:
        scorer.resume()
    expect(page.get_by_text("has not scored these data yet")).to_have_count(0)
    shows(page, "Settings apply to open reviews")


def test_two_choices_in_quick_succession_both_hold_and_back_undoes_one(store, serve, page):
    june = load(store, Extract(JUNE))
    load(store, Extract(AUGUST))
    page.goto(serve(store.home).link("review?cohort=clinic"))
    settle(page)
    open_menu(page, "Data to")
    page.evaluate("line.held = true")
    page.get_by_role("option", name=day(JUNE)).click()
    page.wait_for_function("() => line.waiting > 10")
    sent = page.evaluate("line.sent")
    tab(page, "Settings").click()
    page.wait_for_function("sent => line.sent > sent", arg=sent)
    page.evaluate("line.held = false")
    shows(page, "Settings apply to open reviews")
    settle(page)
    assert june in page.url and menu(page, "Data to").input_value() == day(JUNE)

    press(page, "Worklist", "tab")
    while "part=worklist" in page.url:
        page.go_back()
    shows(page, "Settings apply to open reviews")
    page.reload()
    shows(page, "Settings apply to open reviews", "These are old data")


def test_the_open_tab_is_the_filled_one_when_a_patients_tabs_change(store, serve, page):
    install_on_first_start(store)
    inputs = review_inputs(store, "prostate")
    now, then = (inputs.cohort(one).outcomes["cause"] for one in (inputs.snapshot, inputs.earlier[0]))
    key = then.index[(then == "none") & (now.reindex(then.index) == "death")][0]
    page.goto(serve(store.home).link(f"patient?cohort=prostate&patient={key}"))
    expect(page.get_by_role("tab", selected=True)).to_have_text("The course so far")
    settle(page)
    page.evaluate("line.stallsAfter = 'address.part'")
    open_menu(page, "Data to")
    page.get_by_role("option", name=day(inputs.earlier[0].dated)).click()
    shows(page, "has since left surveillance (death)")
    expect(page.get_by_role("button", name="One-page PDF")).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    assert page.get_by_role("tab", selected=True).all_inner_texts() == ["Biopsy schedules"]
    choose(page, "Data to", day(inputs.snapshot.dated))
    assert page.get_by_role("tab", selected=True).all_inner_texts() == ["The course so far"]
