"""A data manager's mistakes, made and mended in the browser."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.driving import settle
from cohortwatch.actions.loading import main_question, saved_mapping
from cohortwatch.store.audit import audit_log
from cohortwatch.store.snapshots import every_snapshot
from tests.store.months import DECEMBER, MAPPING, NOVEMBER, Clinic, tables

pytestmark = pytest.mark.slow


@pytest.fixture
def clinic(store, tmp_path):
    found = Clinic(store, tmp_path)
    found.load(tables(NOVEMBER), mapping=MAPPING)
    return found


def upload(page, folder):
    page.get_by_text("Load files", exact=True).click()
    expect(page.get_by_text("Add every file of the extract")).to_be_visible()
    settle(page)
    page.locator("input[type=file]").set_input_files(sorted(folder.glob("*.csv")))
    expect(
        page.get_by_text("The store has these data already").or_(page.get_by_text("Compared with the current data"))
    ).to_be_visible()
    settle(page)


def choose_site(page, column):
    page.get_by_text("Change the mapping or the question").click()
    expect(page.get_by_role("heading", name="The question")).to_be_visible()
    settle(page)
    menu = page.get_by_role("combobox", name=re.compile(r"\bSite$"))
    menu.scroll_into_view_if_needed()
    menu.click()
    menu.fill(column)
    page.get_by_role("option", name=column, exact=True).click()


def load_button(page):
    return page.get_by_role("button", name=re.compile(r"\bLoad$"))


def load(page):
    expect(load_button(page)).to_be_enabled()
    settle(page)
    load_button(page).click()
    expect(page.get_by_text("Loaded, and the mapping is saved")).to_be_visible()
    settle(page)


def test_the_wrong_column_is_loaded_and_put_right(serve, clinic, page):
    store, right, files = clinic.store, clinic.data(), clinic.write(tables(NOVEMBER))
    question = main_question(store, "clinic")
    page.goto(serve(store.home).link("import"))
    upload(page, files)
    choose_site(page, "referred from")
    expect(page.get_by_text("The site has changed for")).to_be_visible()
    expect(page.get_by_text("What it would do to the worklist")).to_be_visible()
    expect(load_button(page)).to_be_disabled()
    page.get_by_text("These files are right").click()
    load(page)
    assert clinic.data() != right and "accepted a change" in set(audit_log(store)["action"])

    upload(page, files)
    choose_site(page, "site")
    expect(page.get_by_text("Nothing in these files is grossly unlike")).to_be_visible()
    settle(page)
    load(page)
    assert (clinic.data(), saved_mapping(store, "clinic").mapping.site) == (right, "site")
    assert main_question(store, "clinic") == question
    assert [one.state for one in every_snapshot(store, "clinic")] == ["replaced", "in force"]


def test_what_is_new_is_added_and_withdrawn_and_an_open_page_gives_no_erased_person(serve, clinic, page):
    november, lab = clinic.current.id, tables(DECEMBER)["lab"]
    page.goto(serve(clinic.store.home).link("import"))
    settle(page)
    page.locator("input[type=file]").set_input_files(
        clinic.write({"lab": lab[lab["date"] > str(NOVEMBER)]}) / "lab.csv"
    )
    page.get_by_text("These files hold only what is new").click()
    load(page)
    assert clinic.current.id != november

    page.get_by_text("Withdraw these data").click()
    page.get_by_label("Why?").fill("Sent too early")
    page.get_by_role("button", name="Withdraw", exact=True).click()
    expect(page.get_by_role("button", name="Reinstate these data")).to_be_visible()
    settle(page)
    assert clinic.current.id == november

    clinic.cohort.erase("0002")
    page.get_by_role("button", name=re.compile("CSV$")).first.click()
    expect(page.get_by_text(re.compile("Failed to generate"))).to_be_visible()
    assert "exported" not in set(audit_log(clinic.store)["action"])
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name=re.compile("CSV$")).first.click()
    assert "lab.csv" in download.value.path().read_text()
