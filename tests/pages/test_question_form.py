import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.demos import pbc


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
