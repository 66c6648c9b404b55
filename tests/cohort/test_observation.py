import pandas as pd
import pytest

from cohortwatch.base import checked
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.observation import Sensitivity
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.cohort.wording import reworded
from cohortwatch.errors import SpecError


def question(positive="yes", **keys):
    return checked(Question, {"biopsy_events": {"progression": [positive]}, "biopsy_no_event": ["no"]} | keys)


@pytest.mark.parametrize("result", ["GG2", "3+4", "Gleason 7", "ISUP 3", "any upgrade"])
def test_grades_bring_the_prior_of_prostate_biopsies(result):
    assert question(result).observation.sensitivity == Sensitivity(mean=0.75, sd=0.05)
    assert question(result, biopsy_sensitivity=1).observation.detection_chance == 1


@pytest.mark.parametrize("result", ["yes", 1, 4, 7, "G3", "stage 4", True])
def test_other_results_bring_none(result):
    assert question(result).observation.sensitivity is None


@pytest.mark.parametrize("stated", [0.8, 1, {"mean": 0.7, "sd": 0.1}])
def test_a_sensitivity_is_saved_as_it_was_written(stated):
    assert question(biopsy_sensitivity=stated).model_dump(mode="json")["biopsy_sensitivity"] == stated


@pytest.mark.parametrize("stated", [75, 0, True, "high", float("nan"), {"mean": 0.7}, {"mean": 1, "sd": 0.05}])
def test_an_impossible_sensitivity_is_refused_by_name(stated):
    with pytest.raises(SpecError, match="biopsy_sensitivity"):
        question(biopsy_sensitivity=stated)


def test_only_a_sensitivity_that_changes_risks_changes_the_question():
    assert reworded(question(), question(biopsy_sensitivity=1)) == question(biopsy_sensitivity=1)
    assert reworded(question(), question(biopsy_sensitivity=0.8)) is None
    assert reworded(question("GG2"), question("GG2", biopsy_sensitivity=1)) is None


def test_an_inadequate_biopsy_counts_as_not_done():
    biopsies = pd.DataFrame({"id": "a", "time": [1, 2, 3], "result": ["no", "Insufficient tissue", "X"]})
    records = make_records(Metadata(), pd.DataFrame({"id": ["a"], "end": [4.0]}), None, biopsies)
    cohort = ask(records, question(biopsy_not_done=["x"]))
    assert cohort.history(4.0).tests["time"].tolist() == [1]
    assert cohort.unused == {"inadequate biopsies, counted as not done": 2}
