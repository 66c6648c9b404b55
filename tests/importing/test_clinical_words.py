"""Grades, failed biopsies and MRI scores, as clinicians write them."""

import pytest

from cohortwatch.errors import DataError
from cohortwatch.presets.gleason import grade

PEOPLE = "id\n007\n"
GRADED = {
    "subjects": PEOPLE,
    "biopsy_result": "gleason",
    "biopsy_scale": "gleason",
    "biopsy_events": {"progression": ["GG2"]},
    "biopsy_no_event": ["GG1"],
}
WRITTEN = {
    "Benign": ["benign, 0/12 cores", "No cancer.", "0+0"],
    "GG1": [
        "Gleason 3 + 3 = 6, 2/12 cores",
        "3+3=6 2/12 cores",
        "3+3 (5%)",
        "G6",
        "<=6",
        "3+3, 1 of 12 cores positive",
    ],
    "GG2": ["G3+4", "3 + 4 (7)", "7a (3+4)", "Gl. 3+4=7a", "ISUP 2 (Gleason 3+4=7)", "Gleason grade 3+4 left, 4 mm"],
    "GG3": ["4+3=7, ISUP 3", "4+3=7b", "Gleason score: 7b", "Grade group 3", "Gleason 7 (GG3)"],
    "GG4": ["Acinar adenocarcinoma, Gleason 4+4=8 in 3 cores", "3+5", "GS8"],
    "GG5": ["5+5=10", "Gleason 9"],
    "Gleason 7": ["7", "Gleason 7, 3/12"],
}
UNCLEAR = ["5", "G3", "3+4=7b", "7a (4+3)", "3+4=7 (GG3)", "7 (3+4)=8", "3+3=6a", "3+3 left, 4+3 right", "3+4+5", "3/4"]


@pytest.mark.parametrize(("text", "right"), [(text, right) for right, texts in WRITTEN.items() for text in texts])
def test_a_grade_is_read(text, right):
    assert grade(text, "gleason") == right


@pytest.mark.parametrize(
    "text",
    [
        *UNCLEAR,
        "3+3?",
        "not 3+4",
        "benign left, adenocarcinoma right",
        "2/12 cores positive",
        "Gleason 7 (GG1)",
        "Gleason 4",
    ],
)
def test_a_grade_in_doubt_is_left_to_be_asked(text):
    assert grade(text, "gleason") == text


def test_a_grade_that_contradicts_itself_stops_the_load(read):
    with pytest.raises(DataError, match=r"row 2, column 'gleason': '3\+4=7b' has no meaning"):
        read(biopsies="id,time,gleason\n007,1,3+4=7b\n", **GRADED)


def test_a_question_that_lists_the_wording_itself_keeps_its_meaning(read):
    keys = GRADED | {"biopsy_events": {"progression": ["G3+4"]}}
    assert read(biopsies="id,time,gleason\n007,1,G3+4\n", **keys).records.biopsies["result"].tolist() == ["G3+4"]


@pytest.mark.parametrize("word", ["Not assessable", "inadequate sample", "no prostatic tissue", "non-evaluable"])
def test_a_biopsy_that_is_not_assessable_counts_as_not_done(read, word):
    queries = read(biopsies=f"id,time,gleason\n007,1,3+3\n007,2,{word}\n", **GRADED).account.queries
    assert queries[["row", "fate"]].to_numpy().tolist() == [[3, "excluded"]]
    assert "counts as not done" in queries["reason"].item()


def test_follow_up_does_not_start_at_a_biopsy_that_was_not_assessable(read):
    biopsies = "id,time,gleason\n007,2020-01-01,not assessable\n007,2020-03-01,3+3\n"
    people = read(biopsies=biopsies, entry_at="first biopsy", **GRADED).records.people
    assert people["entry_date"].astype(str).tolist() == ["2020-03-01"]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("finding", ["PI-RADS 4", "PIRADS2", "pi-rads v2.1: 5", "PI-RADS III"]),
        ("mri", ["4/5", "2/5", "5 / 5", "3"]),
        ("mri", ["PRECISE 4", "2", "Precise score 5", "PRECISE 3-V"]),
        ("PI-RADS", ["4", "2", "5", "3"]),
    ],
)
def test_mri_scores_load_as_ordered_results(read, column, cells):
    rows = "".join(f"007,{time},{cell}\n" for time, cell in enumerate([*cells, "3/4"]))
    reading = read(subjects=PEOPLE, visits=f"id,time,{column}\n{rows}")
    variable = reading.records.about.variable(column)
    assert reading.records.measurements["value"].tolist() == [4, 2, 5, 3]
    assert (variable.kind, variable.levels) == ("ordered", ("2", "3", "4", "5"))
    assert reading.account.queries["value"].tolist() == ["3/4"]


def test_two_scales_in_one_column_are_refused(read):
    with pytest.raises(DataError, match="column 'mri' mixes scales"):
        read(subjects=PEOPLE, visits="id,time,mri\n007,0,PI-RADS 3\n007,1,PRECISE 3\n")


@pytest.mark.parametrize(
    ("keys", "written", "read_as"),
    [
        ({"biopsy_events": {"progression": ["GG3", "G3+4"]}, "biopsy_no_event": ["GG2"]}, "G3+4", "G3+4"),
        ({"biopsy_events": {"progression": ["GG2", "G3+4"]}}, "G3+4", "GG2"),
        ({"biopsy_no_event": ["Benign"], "biopsy_not_done": ["ASAP"]}, "ASAP", "ASAP"),
    ],
)
def test_a_listed_wording_is_graded_only_if_that_keeps_its_meaning(read, keys, written, read_as):
    records = read(biopsies=f"id,time,gleason\n007,1,{written}\n", **GRADED | keys).records
    assert records.biopsies["result"].tolist() == [read_as]
