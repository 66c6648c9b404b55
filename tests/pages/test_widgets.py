import io
import tomllib

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from cohortwatch.access.actor import local_actor
from cohortwatch.actions.fitting import name_model
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo
from cohortwatch.errors import DataError, SpecError
from cohortwatch.importing.typed import typed_date, typed_number
from cohortwatch.models.baseline.spec import CoxSpec
from cohortwatch.present.analysis_export import exported_analysis
from cohortwatch.present.model_names import run_titles
from cohortwatch.present.section import Table, with_numbers
from cohortwatch.present.spreadsheets import csv_bytes
from cohortwatch.store.runs import list_runs
from cohortwatch.store.snapshots import list_snapshots
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate
from cohortwatch.words import duration, interval
from pages.widgets.address import distinct
from pages.widgets.sections import sortable
from pages.widgets.text import message, plain


@pytest.mark.parametrize(
    "label", ["PSA (ng/mL), at entry", "Risk threshold (%)", "psa_at_entry >= 4.5", "-3 since May"]
)
def test_an_ordinary_label_reaches_a_screen_reader_as_it_is(label):
    assert plain(label) == label


@pytest.mark.parametrize(
    "text", [">65 years", "# a", "- a", "1. a", "---", "*a* _b_ `c` ~~d~~", "![a](b)", "<b>a</b>", "&amp;", "a\\*"]
)
def test_markup_stays_text(text):
    (_, inline, _) = blocks = MarkdownIt().enable("strikethrough").parse(plain(text))
    assert blocks[0].type == "paragraph_open"
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]


def test_a_message_names_the_control_and_a_time_keeps_its_quarter():
    assert (
        message("Keep that `time_unit`, and list fewer `as_of`.")
        == "Keep that “Count time in”, and list fewer “Predict at”."
    )
    assert [duration(time, "years") for time in (2.25, 2.2437, 0.04123)] == ["2.25 years", "2.2 years", "0.04 years"]


def test_no_two_lines_of_a_menu_read_the_same():
    assert distinct({"a": "Cox", "b": "Cox", "c": "Cox (2)"}) == {"a": "Cox", "b": "Cox (2)", "c": "Cox (2) (2)"}


def test_an_interval_sorts_and_downloads_as_numbers():
    table = Table("", pd.DataFrame({"Gap": [interval(-0.125, -0.5, 0.25), "Too few events"], "Note": ["-3", "=1+1"]}))
    assert list(sortable(table).data["Gap"]) == [-0.125, float("-inf")]
    assert "-0.12 (-0.50 to 0.25)" in (shown := sortable(table).to_string()) and "Too few events" in shown
    saved = pd.read_csv(io.BytesIO(csv_bytes(with_numbers(table).frame)), dtype={"Note": str})
    assert saved.iloc[0, :3].to_dict() == {"Gap": -0.125, "Gap, lower": -0.5, "Gap, upper": 0.25}
    assert saved["Gap, remark"][1] == "Too few events" and list(saved["Note"]) == ["-3", "'=1+1"]


@pytest.mark.parametrize(("text", "read"), [("5,6", (5.6, 0)), (" <0.1", (0.1, -1)), ("4.125 ng/ml", (4.125, 0))])
def test_a_typed_number_is_read_as_in_a_file(text, read):
    assert typed_number(text, "ng/mL") == read


@pytest.mark.parametrize(
    ("read", "text"),
    [
        *((typed_number, text) for text in ("1,234", "5 nmol/L", "5..6", "inf")),
        *((typed_date, text) for text in ("03/04/2026", "20/01/", "31 Feb 2026")),
    ],
)
def test_what_is_in_doubt_is_refused(read, text):
    with pytest.raises(DataError, match="Write"):
        read(text)


def test_models_are_told_apart_named_and_exported_with_the_data_that_they_need(store):
    simulated, model = simulate(SurveillanceDesign(men=120), seed=3), {"family": "cox", "covariates": "age"}
    analyses = [("q", {"model": model}), ("q", {"model": model | {"covariates": "log(age)"}})]
    Demo("c", [simulated.records], {"q": simulated.question}, analyses).save(store)
    (snapshot,), (first, second) = list_snapshots(store, "c"), list_runs(store, "c")
    assert run_titles(store, snapshot, [first, second])[second.id] == "Cox model: Age (covariate formula: log(age))"
    name_model(store, local_actor(), first.analysis, first.id, " Plain  age ")
    assert run_titles(store, snapshot, [first, second])[first.id] == "Plain age"
    with pytest.raises(SpecError, match="Another model"):
        name_model(store, local_actor(), second.analysis, second.id, "plain age")
    text = exported_analysis(store, first.analysis, "Plain\nage")
    assert "needs the cohort 'c'" in text and tomllib.loads(text) == tomllib.loads(first.analysis.to_toml())


def test_a_comma_between_digits_in_a_list_of_numbers_is_refused(store, open_page):
    Demo("pbc", [pbc.records()], pbc.QUESTIONS, []).save(store)
    page = open_page(store, "models")
    next(menu for menu in page.selectbox if menu.label == "Kind of model").select("cox").run()
    for text, refused in (("1,5", True), ("1, 5", False)):
        next(box for box in page.text_input if box.label == "Looking ahead").set_value(text).run()
        assert ["decimal mark" in error.value for error in page.error] == [True] * refused


def test_formulas_by_cause_are_read_as_the_docs_write_them_and_the_hint_would_work(store, open_page):
    Demo("pbc", [pbc.records()], pbc.QUESTIONS, []).save(store)
    page = open_page(store, "models", form='{"family":"cox"}')
    for text, refused in (("death = age", True), ('death or transplant = "age"', True), ('{ death = "age" }', False)):
        next(box for box in page.text_input if box.label == "Formulas for single causes").set_value(text).run()
        hints = [error.value.replace("\\", "").partition("Write it like: ")[2] for error in page.error]
        assert hints == ['name = "some text", "name with spaces" = "more"'] * refused


def test_the_address_starts_the_form_of_a_model_and_then_follows_it(store, open_page):
    Demo("pbc", [pbc.records()], pbc.QUESTIONS, []).save(store)
    page = open_page(store, "models", form='{"family":"cox","seed":7}')
    assert next(menu for menu in page.selectbox if menu.label == "Kind of model").value == "cox"
    next(box for box in page.number_input if box.label == "Seed" and box.value == 7).set_value(8).run()
    assert '"seed":8' in str(page.query_params["form"])


@pytest.mark.parametrize("form", ["[1", '{"family":"cox","seed":"a"}', '{"family":"cox","cox.plan.on":"x"}'])
def test_a_form_in_the_address_that_cannot_be_used_is_dropped(store, open_page, form):
    Demo("pbc", [pbc.records()], pbc.QUESTIONS, []).save(store)
    page = open_page(store, "models", form=form)
    assert next(menu for menu in page.selectbox if menu.label == "Kind of model").value == "stack"
    assert "form" not in page.query_params
    assert any("in the address cannot be used" in warning.value for warning in page.warning)


def test_a_choice_is_taken_though_its_callback_was_cut_short(store, open_page):
    Demo("pbc", [pbc.records()], pbc.QUESTIONS, []).save(store)
    page = open_page(store, "review")
    page.session_state["address.part"] = "Settings"
    assert "settings" in page.run().query_params["part"]
    assert "Save the rules" in {button.label for button in page.button}


def test_an_error_calls_the_formulas_by_cause_what_their_control_is_called():
    assert message("`cause_covariates`") == f"“{CoxSpec.model_fields['cause_covariates'].title}”"
