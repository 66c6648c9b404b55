import numpy as np
import pandas as pd
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.errors import DataError, SpecError

BY_BIOPSY = {"biopsy_events": {"progression": [1]}, "biopsy_no_event": [0], "events": {"treated": ["treated"]}}


@pytest.fixture
def records():
    subjects = pd.DataFrame(
        {
            "id": list("abcde"),
            "age": [60, 70, 50, np.nan, 66],
            "end": [6, 5, 4, 3, 2],
            "status": ["Active ", "treated", "active", "active", None],
        }
    )
    visits = pd.DataFrame({"id": list("aaaabc"), "time": [-1, 1, 3, 5, 0, 3.5], "psa": [4, 5, 6, 7, 8, 9]})
    biopsies = pd.DataFrame({"id": list("aaabc"), "time": [1, 3, 4, 2, 1], "result": ["0", "1.0", "0", "0", "0"]})
    return make_records(Metadata(), subjects, visits, biopsies)


def test_an_event_lies_between_the_last_negative_and_the_first_positive_biopsy(records):
    cohort = ask(records, Question(**BY_BIOPSY, no_event=["active"]))
    assert cohort.outcomes.to_numpy().tolist() == [
        ["progression", 1, 3, 3],
        ["treated", 2, 5, 5],
        ["none", 1, np.inf, 4],
        ["none", 0, np.inf, 3],
    ]
    assert cohort.excluded == {"outcome unknown": 1}
    assert cohort.unused == {
        "biopsies after the first positive one": 1,
        "values before entry": 1,
        "values after the event or exit": 1,
    }
    assert cohort.measurements["value"].tolist() == [5, 6, 8, 9]
    assert cohort.exact_times().tolist() == [2, 5, 1, 0]


def test_a_history_holds_only_the_past(records):
    history = ask(records, Question(**BY_BIOPSY, no_event=["active"])).history([0.5, 2, 4], ["a", "a", "c"])
    assert history.free_until.tolist() == [0, 1, 1]
    assert history.measurements[["row", "value"]].to_numpy().tolist() == [[1, 5], [2, 9]]
    assert list(history.covariates) == ["age", "psa_at_entry"]
    assert history.take([2]).measurements[["row", "value"]].to_numpy().tolist() == [[0, 9]]


def test_an_unlisted_status_is_refused_by_name(records):
    with pytest.raises(DataError, match=r"'treated'.*id 'b'"):
        ask(records, Question(events={"x": ["died"]}, no_event=["active"]))


def test_the_ineligible_are_counted_by_reason(records):
    question = Question(events={"treated": ["treated"]}, no_event=["active"], include=["55 <= age < 75", "psa < 5"])
    cohort = ask(records, question)
    assert cohort.ids.tolist() == ["a"]
    assert cohort.excluded == {
        "unknown whether 55 <= age < 75": 1,
        "not 55 <= age < 75": 1,
        "unknown whether psa < 5": 1,
        "not psa < 5": 1,
    }


def test_a_class_by_a_horizon_is_refused_where_too_many_are_unknown(records):
    cohort = ask(records, Question(events={"treated": ["treated"]}, no_event=["active"]))
    assert cohort.classes(3).tolist() == ["none"] * 4
    with pytest.raises(SpecError, match="unknown for 50%"):
        cohort.classes(5)


def test_a_resampled_person_is_a_new_person(records):
    twice = ask(records, Question(**BY_BIOPSY, no_event=["active"])).take([0, 0, 2])
    assert twice.ids.is_unique
    assert twice.measurements["subject"].tolist() == [0, 0, 1, 1, 2]
