"""A meeting on the demo: one risk a man, nothing lost and nothing switched. The tests share a server."""

import re
from datetime import date, timedelta

import pandas as pd
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from benchmarks.driving import serving, settle
from cohortwatch.clinic.assessment import assess
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import scored_review
from cohortwatch.clinic.typed_patient import typed_patient
from cohortwatch.clinic.worklist import BIOPSY_OVERDUE, LOST, REASONS
from cohortwatch.demos.bundle import install_on_first_start
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store
from cohortwatch.store.decisions import load_decisions
from cohortwatch.store.settings import load_questions
from cohortwatch.words import day, percent
from tests.browser.using import cell, choose, click_grid, figure, go, menu, pick_decision, press, shows

pytestmark = pytest.mark.slow
RISK = "Risk of progression within"


class Demo:
    def __init__(self, store, server):
        self.store, self.server, self.inputs = store, server, review_inputs(store, "prostate")
        self.review, self.labels = scored_review(self.inputs), self.inputs.records().people["label"]
        self.risks = self.review.scores.set_index("id")["risk"]

    def open(self, page, path, **address):
        query = "&".join(f"{name}={value}" for name, value in ({"cohort": "prostate"} | address).items())
        page.goto(self.server.link(f"{path}?{query}"))
        settle(page)

    def riskiest(self, reason):
        reasons = self.review.reasons
        return self.risks.reindex(reasons.loc[(reasons["reason"] == reason) & (reasons["held"] == ""), "id"]).idxmax()

    def decisions(self, key):
        decisions = load_decisions(self.store, "prostate", key)
        return decisions[decisions["snapshot"] == self.inputs.snapshot.id]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    install_on_first_start(store := Store(tmp_path_factory.mktemp("demo") / "home"))
    with serving(store.home) as server:
        yield Demo(store, server)


def record(page, until="", action="Continue surveillance"):
    pick_decision(page, action)
    page.get_by_label("Decided by").fill("Chair")
    page.get_by_label("Defer until").fill(until)
    press(page, "Record decision")


def test_a_man_last_seen_years_ago_has_the_worklists_risk_on_his_page_and_his_pdf(demo, page):
    key = demo.riskiest(LOST)
    demo.open(page, "review", part="worklist", decide=key)
    expect(figure(page, RISK)).to_have_text(risk := percent(demo.risks[key]))
    page.goto(demo.server.url + page.get_by_role("link", name="Open the Patient page").get_attribute("href"))
    expect(figure(page, RISK)).to_have_text(risk)
    expect(figure(page, BIOPSY_OVERDUE)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="One-page PDF").click()
    assert download.value.suggested_filename.endswith(f"patient-{demo.labels[key]}.pdf")
    text = " ".join(PdfReader(download.value.path()).pages[0].extract_text().split())
    assert f"{risk} {RISK}" in text and BIOPSY_OVERDUE in text


def test_an_overdue_biopsy_is_at_the_top_and_an_id_is_found_despite_spaces(demo, page):
    reasons = demo.review.reasons
    label = demo.labels[reasons.loc[reasons["reason"] == BIOPSY_OVERDUE, "id"].iloc[0]]
    demo.open(page, "patient")
    menu(page, "Patient").fill(f" {label}  ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"Patient {label}")).to_be_visible()
    expect(page.get_by_test_id("stMetricLabel").first).to_have_text(BIOPSY_OVERDUE)


def test_the_worklist_sorts_by_value_and_a_click_opens_the_man_in_that_row(demo, page):
    demo.open(page, "review", part="worklist")
    for _ in range(2):
        click_grid(page, 0.36, 0)
    expect(page.get_by_role("heading", name=f"Patient {demo.labels[demo.review.undecided[0]]}")).to_be_visible()
    highest = demo.labels[demo.risks.reindex(demo.review.listed).nlargest(3).index]
    for row, label in enumerate(highest):
        expect(page.get_by_test_id(f"glide-cell-1-{row}").first).to_have_text(label)
    click_grid(page, 0.6, 2)
    expect(page.get_by_role("heading", name=f"Patient {highest.iloc[1]}")).to_be_visible()


def test_no_reason_on_the_worklist_is_cut_off(demo, page):
    page.add_init_script("""
        window.room = {};
        const {fillText} = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
            room[text] = this.canvas.width / devicePixelRatio - x - this.measureText(text).width;
            fillText.call(this, text, x, y);
        };
    """)
    demo.open(page, "review", part="worklist")
    assert page.evaluate("room")[max(REASONS, key=len)] > 0


def test_pasted_values_are_read_as_the_importer_reads_them_or_refused(demo, page):
    def paste(text):
        page.evaluate("text => navigator.clipboard.writeText(text)", text)
        page.keyboard.press("Control+v")
        settle(page)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    entry = date(date.today().year - 2, 1, 20)
    later = entry + timedelta(days=400)
    demo.open(page, "patient")
    page.get_by_text("Type in a patient").click()
    page.get_by_label("Date of entry").fill(f"{entry:%d/%m/%Y}")
    page.get_by_label(re.compile("^Age")).fill("65")
    page.keyboard.press("Enter")
    settle(page)
    click_grid(page, 0.15, 1)
    paste(f"{entry:%d/%m/%Y}\t<0.1\n{later:%d/%m/%Y}\t5,6")
    expect(figure(page, "Latest PSA")).to_have_text("5.6")
    shows(page, day(later))
    inputs, visits = demo.inputs, pd.DataFrame({"time": [0, 400 / 365.25], "value": [0.1, 5.6], "limit": [-1, 0]})
    now = (date.today() - entry).days / 365.25
    patient = typed_patient(inputs.cohort(), {"age": 65.0}, visits.assign(marker="psa"), (), now, pd.Timestamp(entry))
    found = assess(demo.store, patient, run_of(demo.store, inputs.run), inputs.protocol, inputs.rules)
    expect(figure(page, RISK)).to_have_text(percent(found.risk(found.ahead)["risk"]))
    for text, reason in ((f"{entry}\t-4", "PSA cannot be negative"), ("20/01\t4", "is not a whole date")):
        paste(text)
        shows(page, reason)
        expect(page.get_by_test_id("stMetric")).to_have_count(0)


def test_a_deferral_with_a_half_typed_or_past_date_is_refused(demo, page):
    demo.open(page, "review", part="worklist", decide=(key := demo.review.listed[0]))
    for until, reason in (("20/01/", "not a whole date"), ("20 Jan 2020", "must end after")):
        record(page, until)
        shows(page, reason)
    assert demo.decisions(key).empty


def test_a_deferral_stands_through_another_decision_unless_it_is_ended(demo, page):
    key, until = demo.review.listed[1], demo.inputs.snapshot.dated + timedelta(days=200)
    demo.open(page, "patient", patient=key, part="decisions")
    record(page, day(until))
    # The grid draws dates as words, but its accessible cells hold their values.
    expect(cell(page, until.isoformat())).to_be_attached()
    record(page, action="Order imaging")
    expect(cell(page, "Order imaging")).to_be_attached()
    settle(page)
    page.get_by_text(f"End the deferral to {day(until)}").click()
    record(page, action="Book a biopsy")
    expect(page.get_by_text("End the deferral")).to_have_count(0)
    assert list(map(day, demo.decisions(key)["deferred_until"])) == [day(until), day(until), day(None)]


def test_a_meeting_decides_and_moves_on_by_keyboard(demo, page):
    first, second, third = demo.review.listed[2:5]
    demo.open(page, "review", part="worklist", decide=first)
    page.keyboard.press("Alt+n")
    expect(menu(page, f"Decision for {demo.labels[second]}")).to_be_focused()
    settle(page)
    page.keyboard.type("Book")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("Chair")
    page.keyboard.press("Enter")
    expect(menu(page, f"Decision for {demo.labels[third]}")).to_be_focused()
    assert list(demo.decisions(second)["action"]) == ["Book a biopsy"]


def test_a_closed_review_has_no_form(demo, page):
    demo.open(page, "review", part="worklist", snapshot=demo.inputs.previous.id)
    shows(page, "This review is closed")
    expect(page.get_by_role("button", name="Record decision")).to_have_count(0)


def test_a_man_who_has_died_since_an_old_review_comes_with_a_warning(demo, page):
    now, old = demo.inputs.cohort().outcomes["cause"], demo.inputs.earlier[0]
    then = demo.inputs.cohort(old).outcomes["cause"]
    key = then.index[(then == "none") & (now.reindex(then.index) == "death")][0]
    demo.open(page, "review", snapshot=old.id, patient=key)
    shows(page, "Do not act on this page")
    go(page, "Patient")
    shows(page, "Surveillance has ended: do not act")
    expect(page.get_by_text("Next biopsy")).to_have_count(0)
    choose(page, "Data to", day(old.dated))
    shows(page, "has since left surveillance (death)")


def test_the_calculators_model_does_not_follow_to_the_clinic(demo, page):
    demo.open(page, "calculator")
    page.reload()
    settle(page)
    go(page, "Patient")
    expect(menu(page, "Model")).to_have_value(re.compile(r"^Approved: Joint model \(with MRI\)"))
    go(page, "Calculator")
    shows(page, "Screening interval")
    expect(menu(page, "Cohort")).not_to_have_value(re.compile("Prostate surveillance"))


def test_a_new_model_stays_chosen_and_can_stand_beside_another(demo, page):
    demo.open(page, "models")
    choose(page, "Kind of model", "Cox model")
    page.get_by_label("Name (optional)").fill("Age alone")
    page.get_by_role("button", name="Fit", exact=True).click()
    expect(menu(page, "^Model")).to_have_value("Age alone")
    expect(page).not_to_have_url(re.compile("job="))
    page.reload()
    expect(menu(page, "^Model")).to_have_value("Age alone")
    settle(page)
    go(page, "Accuracy")
    expect(menu(page, "^Model")).to_have_value("Age alone")

    choose(page, "Beside", "Cox model")
    choose(page, "Prediction", "At another time")
    page.get_by_label("Predict at").fill("-1")
    page.get_by_label("Looking ahead").fill("2,25")
    page.keyboard.press("Enter")
    shows(page, "cannot be negative")
    page.get_by_label("Predict at").fill("1.5")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Score side by side").click()
    expect(page.get_by_role("button", name="Score side by side")).to_have_count(0)
    go(page, "Patient")
    expect(menu(page, "^Model")).to_have_value(re.compile("^Approved: "))
    page.reload()
    shows(page, re.compile("Scoring of .* is ready"))
    press(page, "Show the result")
    shows(page, re.compile("within 2.25 years"), "Age alone")


def test_eligibility_shows_its_count_and_the_conditions_in_force(demo, page):
    def condition(text):
        page.get_by_label(re.compile("^Who is eligible")).fill(text)
        page.keyboard.press("Tab")
        settle(page)

    demo.open(page, "cohort", cohort="colon")
    before = load_questions(demo.store, "colon")
    page.get_by_text("Who is eligible, and what counts as the event").click()
    for text in ("age >= 50", "age >= 60"):
        condition(text)
        shows(page, re.compile(r"Eligible: \d+ of \d+"))
        press(page, "Save as a new question")
    condition("agee >= 60")
    expect(page.get_by_role("button", name="Save as a new question")).to_be_disabled()
    stem = next(iter(before.values())).title
    added = [one.title for name, one in load_questions(demo.store, "colon").items() if name not in before]
    assert added == [f"{stem} (age >= 50)", f"{stem} (age >= 60)"]


def test_a_link_is_copied_with_one_click(demo, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    demo.open(page, "share")
    page.get_by_text("Team member").click()
    page.get_by_label("Recipient's name").fill("Registrar")
    press(page, "Make link")
    page.get_by_role("button", name="Copy the link").click()
    shows(page, "Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.get_by_test_id("stCode").inner_text().strip()
