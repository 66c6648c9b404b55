from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.cohort.question import Question
from cohortwatch.importing.account import FATES
from cohortwatch.importing.formats import read_sheets
from cohortwatch.importing.load import read_files

SUBJECTS = (
    "id,age,end,status\na,60,5,alive\nb,70,2,dead\nyoung,40,5,alive\nblank,60,5,\nbad,60,soon,alive\na,60,5,alive\n"
)
ENDS = {"a": 5, "b": 2}
QUESTION = Question(events={"death": ("dead",)}, no_event=("alive",), include=("age >= 50",))
MAPPING = ColumnMapping(subjects="s.csv", visits="v.csv", end="end", outcome="status", ranges={"psa": (0, 100)})
SOUND = [("a", str(step / 100), "1") for step in range(1, 41)]


def read_visits(rows):
    visits = "id,time,psa\n" + "".join(",".join(row) + "\n" for row in rows)
    sheets = [*read_sheets("s.csv", SUBJECTS.encode()), *read_sheets("v.csv", visits.encode())]
    return read_files(MAPPING, question=QUESTION, sheets=sheets)


def fates_by_hand(rows):
    seen, fates = set(), {}
    for number, (id, time, psa) in enumerate(rows, 2):
        if not (id or time or psa):
            continue
        if not id:
            fate = "unreadable"
        elif id in ("nobody", "bad") or psa in ("", "NA"):
            fate = "excluded"
        elif time in ("", "later") or psa == "high":
            fate = "unreadable"
        elif psa == "-1":
            fate = "excluded"
        elif (id, time, psa) in seen:
            fate = "duplicate"
        else:
            fate = "used" if 0 <= float(time) <= ENDS.get(id, -1) else "excluded"
        seen.add((id, time, psa))
        fates[number] = fate
    return fates


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "a", "b", "b", "young", "blank", "bad", "nobody", ""]),
            st.sampled_from(["-1", "0", "2", "3", "9", "", "later"]),
            st.sampled_from(["4", "4", "5", "<4", "-1", "", "NA", "high"]),
        ),
        min_size=10,
        max_size=35,
    )
)
def test_every_row_has_the_fate_that_the_rules_give_it(rows):
    rows = rows + SOUND
    reading, expected = read_visits(rows), fates_by_hand(rows)
    totals = reading.account.totals.set_index("file")
    assert (totals["received"] == totals[list(FATES)].sum(axis=1)).all()
    assert Counter(totals.loc["v.csv", list(FATES)].to_dict()) == Counter(expected.values())
    listed = reading.account.queries.query("file == 'v.csv' and fate != 'used'")
    assert dict(zip(listed["row"], listed["fate"], strict=True)) == {k: v for k, v in expected.items() if v != "used"}
    assert totals.loc["v.csv", "used"] == len(ask(reading.records, QUESTION).measurements)


def test_each_person_left_out_has_a_row_and_a_reason():
    queries = read_visits(SOUND).account.queries
    assert queries[["row", "id", "fate", "reason"]].to_numpy().tolist() == [
        [4, "young", "excluded", "the question leaves the person out: not known to have age >= 50"],
        [5, "blank", "excluded", "the question leaves the person out: outcome unknown"],
        [6, "bad", "unreadable", "not a time in years"],
        [7, "a", "duplicate", "repeats an earlier row of the same id"],
    ]


def test_values_outside_follow_up_stay_in_the_records():
    reading = read_visits([("b", "-1", "4"), ("b", "1", "5"), ("b", "1", "6"), ("b", "3", "7")])
    assert reading.records.measurements["value"].tolist() == [4, 5, 6, 7]
    assert reading.account.queries.query("file == 'v.csv'")["reason"].tolist() == [
        "before entry",
        *["another result of the same day differs"] * 2,
        "after the end of follow-up",
    ]


@pytest.mark.parametrize("cell", ["high", "young"])
def test_sentences_name_the_place_and_no_patient(cell):
    said = " ".join(read_visits([*SOUND, ("a", "1", "high")]).account.sentences())
    assert "1 unreadable: not a number (row 42, column 'psa')" in said
    assert cell not in said
