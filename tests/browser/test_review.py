import openpyxl
import pytest
from playwright.sync_api import expect

from benchmarks.driving import settle
from tests.clinic.clinic import AUGUST, JUNE, Extract, key_of, load, stored_run


def extract(cutoff):
    one = Extract(cutoff)
    del one.biopsies["A00", 365]
    return one


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()
    settle(page)


def cell(page, text):
    return page.locator("canvas td", has_text=text).first


@pytest.mark.slow
def test_two_consecutive_reviews(store, serve, page):
    june = load(store, extract(JUNE))
    stored_run(store, june)
    server = serve(store.home)
    page.goto(server.link("review?cohort=clinic"))
    expect(cell(page, "Biopsy due 30 Sep 2024")).to_be_attached()

    press(page, "Model check", "tab")
    press(page, "Consider for approval")
    page.get_by_label("Approved by").fill("Statistician")
    press(page, "Approve for the worklist")
    expect(page.get_by_text("Too few events to tell")).to_be_visible()

    press(page, "Worklist", "tab")
    page.get_by_role("combobox", name="Decision", exact=True).click()
    page.get_by_role("option", name="Book a biopsy").click()
    page.get_by_label("Decided by").fill("Urologist")
    page.get_by_label("Note").fill("*Phoned* twice")
    press(page, "Record decision")
    expect(cell(page, "This review: Book a biopsy")).to_be_attached()
    close(page)

    august = extract(AUGUST)
    august.psa |= {("B05", day): 5 * 2 ** (day / 200) for day in august.days_of("B05")}
    august.leave("B06", "treated")
    load(store, august)
    page.goto(f"{server.url}/review?cohort=clinic")
    expect(cell(page, "a corrected result")).to_be_attached()
    expect(cell(page, ": Book a biopsy")).to_be_attached()
    expect(page.get_by_text("+1 since 30 Jun 2025")).to_be_visible()
    press(page, "What changed", "tab")
    expect(cell(page, "Corrected value")).to_be_attached()
    close(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Worklist as Excel").click()
    with download.value.path().open("rb") as file:
        assert [row[0].value for row in openpyxl.load_workbook(file).worksheets[0].rows][-2:] == ["B05", "A00"]

    page.goto(f"{server.url}/review?cohort=clinic&snapshot={june}")
    expect(page.get_by_test_id("stMetricValue").first).to_have_text("60")
    expect(page.get_by_text("Closed by Chair")).to_be_visible()
    page.goto(f"{server.url}/patient?cohort=clinic&patient={key_of(store, 'A00')}&part=decisions")
    expect(cell(page, "*Phoned* twice")).to_be_attached()


def close(page):
    press(page, "Reports and closing", "tab")
    page.get_by_label("Closed by").fill("Chair")
    press(page, "Close this review")
    expect(page.get_by_text("Closed by Chair")).to_be_visible()
