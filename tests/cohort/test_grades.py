import pandas as pd

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.presets.gleason import RANKS, UPGRADE

QUESTION = Question(biopsy_events={"progression": (UPGRADE,)}, biopsy_no_event=tuple(RANKS))
SERIES = {
    "one to two": {0: "GG1", 1: "Benign", 2: "GG2"},
    "two stays": {0: "GG2", 1: "GG2", 2: "Gleason 7"},
    "two to three": {-1: "GG2", 0: "GG1", 1: "GG2", 3: "GG3"},
    "no diagnosis": {1: "GG1", 2: "GG4"},
}


def graded_records():
    rows = [(man, time, result) for man, series in SERIES.items() for time, result in series.items()]
    biopsies = pd.DataFrame(rows, columns=["id", "time", "result"])
    return make_records(Metadata(), pd.DataFrame({"id": list(SERIES), "end": 5.0}), biopsies=biopsies)


def test_an_upgrade_is_judged_against_each_persons_grade_at_entry():
    cohort = ask(graded_records(), QUESTION)
    assert cohort.outcomes[["cause", "left", "end"]].T.to_dict("list") == {
        "one to two": ["progression", 1, 2],
        "two stays": ["none", 2, 5],
        "two to three": ["progression", 1, 3],
    }
    assert cohort.excluded == {"no grade at entry": 1}


def test_the_form_offers_the_rule_and_gives_it_back_unchanged():
    from streamlit.testing.v1 import AppTest

    def script(records, start):
        import streamlit as st

        from pages.forms.question import question_form

        st.session_state["asked"] = question_form(records, start, "form")

    fresh = AppTest.from_function(script, args=(graded_records(), None), default_timeout=60).run()
    asked = fresh.selectbox(key="form.rule").set_value(0).run().session_state["asked"]
    assert asked == QUESTION
    again = AppTest.from_function(script, args=(graded_records(), asked), default_timeout=60).run()
    assert (again.selectbox(key="form.rule").value, again.session_state["asked"]) == (0, QUESTION)
