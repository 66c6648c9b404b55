from datetime import date

import numpy as np
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.errors import DataError
from cohortwatch.importing.clinical import palpable
from cohortwatch.presets.gleason import grade, grade_rule

SUBJECTS = "id,age,status\na,60,1\nb,70,0\n"
FEED = "id,time,test,value,unit\na,0,psa,4,ng/mL\na,6,PSA,5000,ng/L\nb,0,psa,7,NG/ML\nb,0,crp,3,mg/L\n"
FEED_KEYS = {"subjects": SUBJECTS, "visits": FEED, "test": "test", "value": "value", "unit": "unit"}
REDCAP = "id,redcap_event_name,age,status,psa\na,base,60,1,4\na,month_6,,,5\nb,base,70,0,7\n"
LAYOUTS = {
    "separate": {"subjects": SUBJECTS, "visits": "id,time,psa\na,0,4\na,6,5\nb,0,7\n"},
    "one table": {"visits": "id,age,status,time,psa\na,60,1,0,4\na,60,1,6,5\nb,70,0,0,7\n"},
    "feed": FEED_KEYS | {"ignore": ["CRP"], "units": {"psa": "ng/mL"}, "conversions": {"psa": {"ng/L": 0.001}}},
    "column per visit": {
        "subjects": "id,age,status,psa0,psa1,when1\na,60,1,4,5,6\nb,70,0,7,,\n",
        "visit_columns": {"psa": {"psa0": 0, "psa1": "when1"}},
    },
    "REDCap events": {"visits": REDCAP, "time": "redcap_event_name", "visit_times": {"base": 0, "month_6": 6}},
    "REDCap instruments": {
        "visits": "id,redcap_repeat_instance,age,status,time,psa\n"
        "a,,60,1,,\na,1,,,0,4\na,2,,,6,5\nb,,70,0,,\nb,1,,,0,7\n"
    },
    "other unit": {
        "subjects": SUBJECTS,
        "visits": "id,time,psa\na,0,4\na,.5,5\nb,0,7\n",
        "elapsed_unit": "years",
        "time_unit": "months",
    },
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_records(read, values, name):
    reading = read(outcome="status", **LAYOUTS[name])
    assert values(reading) == [("a", 0, "psa", 4), ("a", 6, "psa", 5), ("b", 0, "psa", 7)]
    assert reading.records.covariates.to_dict() == {"age": {"a": 60, "b": 70}}
    assert reading.records.people["status"].to_dict() == {"a": "1", "b": "0"}


def test_one_file_serves_as_visits_and_biopsies(read):
    visits = "id,time,psa,stage\na,0,4,2\na,1,5,\na,2,6,4\n"
    reading = read(subjects=SUBJECTS, visits=visits, biopsies="visits.csv", biopsy_result="stage")
    assert reading.records.biopsies.to_numpy().tolist() == [["a", 0, "2"], ["a", 2, "4"]]
    assert set(reading.records.measurements["marker"]) == {"psa", "stage"}
    assert reading.account.totals["received"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (FEED_KEYS, "row 3, column 'value': '5000' is in 'ng/L', but psa is in 'ng/mL'"),
        (FEED_KEYS | {"tests": ["psa"]}, "row 5, column 'test': 'crp' is a new test"),
        ({"subjects": SUBJECTS, "visits": "id,time,dre\na,0,T1c\na,1,boggy\n"}, "row 3.*'boggy' is a new code"),
        ({"visits": REDCAP, "time": "redcap_event_name", "visit_times": {"base": 0}}, "'month_6' is a visit with no"),
        ({"subjects": SUBJECTS + "a,61,1\n"}, "row 4, column 'age': '61' differs from row 2"),
        ({"subjects": SUBJECTS, "outcome": "status", "events": {"death": [1]}}, "row 3, column 'status': '0' has no"),
        ({"subjects": SUBJECTS, "visits": "id,time,psa\na,2020-01-01,1\n"}, "needs a date of entry"),
    ],
)
def test_a_new_unit_or_code_stops_the_load(read, keys, message):
    with pytest.raises(DataError, match=message):
        read(**keys)


def test_limits_missing_codes_and_typing_slips(read):
    cells = ["<0.1", "> 100", "999", "999.0", "NA", "1O", "12 or 13", "-4", "0", "1", "2", "3"]
    visits = "id,time,psa\n" + "".join(f"a,{999 + at},{cell}\n" for at, cell in enumerate(cells))
    reading = read(subjects="id\na\n999\n", visits=visits, missing=[999], ranges={"psa": [0, 1000]})
    found = reading.records.measurements
    assert found[["time", "value", "limit"]].to_numpy().tolist()[:3] == [[999, 0.1, -1], [1000, 100, 1], [1007, 0, 0]]
    assert list(reading.records.people.index) == ["a", "999"]
    queried = reading.account.queries.set_index("value")["fate"].drop("").to_dict()
    assert queried == {"1O": "unreadable", "12 or 13": "unreadable", "-4": "excluded"}


def test_categories_stay_text(read):
    subjects = "id,sex,size,grade,region\n1,F,<=20,1,NA\n2,f,>50,3a,EU\n3,F,<=20,3b,EU\n4,M,NA,2,EU\n5,M,>50,2,EU\n"
    covariates = read(subjects=subjects, missing={"region": []}).records.covariates
    assert covariates.loc["1"].tolist() == ["F", "<=20", "1", "NA"]
    assert covariates["sex"].tolist() == ["F", "F", "F", "M", "M"]
    assert covariates["size"]["4"] is None


def test_dates_give_entry_age_cutoff_and_an_end_for_those_still_followed(read):
    reading = read(
        subjects="id,born,died,status\na,1950-01-01,,alive\nb,1960-07-02,2021-01-01,dead\nc,1955-01-01,,dead\n",
        visits="id,time,psa\na,2020-04-10,4\na,2090-01-01,9\nb,2020-01-01,5\n",
        biopsies="id,time,gleason\na,2020-01-01,3+3\nb,2020-01-01,6\nc,2020-01-01,benign\n",
        **{"entry_at": "first biopsy", "birth": "born", "end": "died", "outcome": "status", "time_unit": "days"},
        **{"biopsy_result": "gleason", "events": {"death": ["dead"]}, "no_event": ["alive"]},
    )
    records = reading.records
    np.testing.assert_array_equal(records.people["end"], [100, 366, np.nan])
    np.testing.assert_allclose(records.covariates["age"], [70, 59.5, 65], atol=0.01)
    assert (records.people["entry_date"] == "2020-01-01").all()
    assert records.about.cutoff == date(2021, 1, 1)
    assert set(reading.account.queries.query("row == 3 and file == 'visits.csv'")["fate"]) == {"excluded"}


@pytest.mark.parametrize(
    ("text", "scale", "expected"),
    [
        *((text, "gleason", "GG1") for text in ("3+3", "6", "3 + 3 = 6", "Gleason 6", "GG1", "6.0")),
        *((text, "gleason", "GG2") for text in ("3+4", "3+4=7", "7 (3+4)", "7a", "Grade group 2", "ISUP 2")),
        *((text, "gleason", "GG4") for text in ("4+4", "3+5", "8")),
        *((text, "gleason", "Benign") for text in ("benign", "Negative", "no cancer", "0")),
        ("4+3", "gleason", "GG3"),
        ("5+4=9", "gleason", "GG5"),
        ("7", "gleason", "Gleason 7"),
        ("3", "grade group", "GG3"),
        ("3", "gleason", "3"),
        ("3+4=8", "gleason", "3+4=8"),
    ],
)
def test_gleason(text, scale, expected):
    assert grade(text, scale) == expected


def test_the_progression_rule_and_a_lower_grade_after_a_higher(read):
    biopsies = "id,time,gs\na,1,benign\na,2,3+4\na,3,3+3\na,4,4+3\n"
    reading = read(subjects="id\na\n", biopsies=biopsies, biopsy_result="gs", biopsy_scale="gleason")
    assert reading.account.queries[["row", "fate"]].to_numpy().tolist() == [[4, "used"]]
    for threshold, interval in ((2, [1, 2]), (3, [3, 4])):
        positive, negative = grade_rule(threshold)
        cohort = ask(reading.records, Question(biopsy_events={"progression": positive}, biopsy_no_event=negative))
        assert cohort.outcomes.loc["a", ["left", "right"]].tolist() == interval
    assert "Gleason 7" in grade_rule(2)[0] and "Gleason 7" in grade_rule(4)[1]
    assert "Gleason 7" not in sum(grade_rule(3), ())


def test_dre():
    words = ["T1c", "cT1", "normal", "Not palpable", "no", "cT2a", "T3", ">T1c", "abnormal", "Nodule", "Tx"]
    assert [palpable(word) for word in words] == [0] * 5 + [1] * 5 + [None]
