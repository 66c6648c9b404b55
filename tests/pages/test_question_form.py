import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from cohortwatch.cohort.observation import Sensitivity
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.demos import pbc
from pages.forms import sensitivity


def form(records, start):
    def script(records, start):
        import streamlit as st

        from pages.forms.question import question_form

        st.session_state["question"] = question_form(records, start, "q")

    page = AppTest.from_function(script, args=(records, start), default_timeout=120).run()
    assert not page.exception
    return page


@pytest.mark.parametrize("name", pbc.QUESTIONS)
def test_an_untouched_form_gives_the_question_back(name):
    assert form(pbc.records(), pbc.QUESTIONS[name]).session_state["question"] == pbc.QUESTIONS[name]


def test_a_bare_gleason_7_must_be_settled_when_the_rule_splits_it():
    subjects = pd.DataFrame({"id": ["a", "b"], "status": ["active", "died"], "age": [60, 70]})
    biopsies = pd.DataFrame({"id": ["a", "a", "b"], "time": [1, 2, 1], "result": ["Benign", "GG2", "Gleason 7"]})
    page = form(make_records(Metadata(), subjects, biopsies=biopsies), None)
    assert page.session_state["question"].biopsy_no_event == ("Benign", "GG1")

    page.selectbox("q.rule").set_value(3).run()
    assert page.session_state["question"] is None
    page.selectbox("q.biopsy.Gleason 7").set_value("No event")
    page.text_area("q.include").set_value("age < 65\n").run()
    assert page.session_state["question"] == Question(
        events={"death": ("died",)},
        no_event=("active",),
        biopsy_events={"progression": ("GG3", "GG4", "GG5")},
        biopsy_no_event=("Benign", "GG1", "GG2", "Gleason 7"),
        include=("age < 65",),
    )


def biopsied(*results):
    biopsies = pd.DataFrame({"id": "a", "time": range(1, len(results) + 1), "result": results})
    return make_records(Metadata(), pd.DataFrame({"id": ["a"], "age": [60]}), biopsies=biopsies)


def test_the_sensitivity_is_asked_with_no_answer_preselected_unless_results_are_grades():
    graded = form(biopsied("GG1", "GG2"), None).session_state["question"]
    assert graded.biopsy_sensitivity is None and graded.observation.sensitivity == Sensitivity(mean=0.75, sd=0.05)

    page = form(biopsied("negative", "positive"), None)
    assert page.radio("q.sensitivity").value is None and page.session_state["question"] is None
    page.radio("q.sensitivity").set_value(sensitivity.ALWAYS).run()
    assert page.session_state["question"].biopsy_sensitivity == Sensitivity(mean=1)
    page.radio("q.sensitivity").set_value(sensitivity.OTHER).run()
    assert page.session_state["question"] is None
    page.text_input("q.found").set_value("98")
    page.text_input("q.found.sd").set_value("7,0").run()
    assert page.session_state["question"] is None and "lower it" in page.error[0].value
    page.text_input("q.found").set_value("57%").run()
    question = page.session_state["question"]
    assert question.biopsy_sensitivity == Sensitivity(mean=0.57, sd=0.07)
    assert form(biopsied("negative", "positive"), question).session_state["question"] == question


def test_a_result_can_be_counted_as_not_done():
    records = biopsied("GG1", "Inadequate sample", "scant", "GG1", "GG2")
    page = form(records, None)
    assert [box.key for box in page.selectbox] == ["q.rule", "q.biopsy.scant"]
    page.selectbox("q.biopsy.scant").set_value("Inadequate: counts as not done").run()
    question = page.session_state["question"]
    assert question.biopsy_not_done == ("scant",) and question.causes == ("progression",)
    assert form(records, question).session_state["question"] == question
