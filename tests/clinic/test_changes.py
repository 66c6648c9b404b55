from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortwatch.clinic import changes as kinds
from cohortwatch.clinic.changes import changes_between
from cohortwatch.clinic.rules import Rules
from cohortwatch.clinic.standing import ACTIVE, standing
from cohortwatch.cohort.asking import ask
from cohortwatch.present.review.sections import changes_section
from tests.clinic.clinic import AUGUST, JUNE, QUESTION, Extract


def found(earlier, later):
    earlier, later = earlier.records(), later.records()
    standings = tuple(standing(ask(one, QUESTION), Rules()) for one in (earlier, later))
    table = changes_between(earlier, later, standings)
    return sorted(table[["id", "kind", "before", "after"]].itertuples(index=False, name=None))


def test_every_planted_change_is_found_and_no_other():
    june, august = Extract(JUNE), Extract(AUGUST)
    routine = [(man, kinds.NEW_VALUE, "", "5") for man, day in august.psa.keys() - june.psa.keys()]
    del june.psa["A01", 91]
    august.psa["A02", 183] = 5.5
    del august.psa["A03", 274]
    august.biopsies["A04", 365] = "upgraded"
    august.biopsies["A05", 660] = "negative"
    august.biopsies["A06", 30] = "negative"
    del august.biopsies["A07", 365]
    june.biopsies["A08", 365] = ""
    august.leave("A09", "died")
    june.leave("A10", "Withdrew")
    august.people.loc["A11", "age"] = 66
    august.people.loc["N01"] = august.people.loc["A00"]
    august.psa["N01", 0] = 7.0
    june.people.loc["X01"] = june.people.loc["A00"]
    june.psa["X01", 0] = 7.0
    planted = [
        ("A01", kinds.LATE_VALUE, "", "5"),
        ("A02", kinds.CORRECTED_VALUE, "5", "5.5"),
        ("A03", kinds.DELETED_VALUE, "5", ""),
        ("A04", kinds.REGRADED_BIOPSY, "negative", "upgraded"),
        ("A04", kinds.EXIT, ACTIVE, "progression"),
        ("A05", kinds.NEW_BIOPSY, "", "negative"),
        ("A06", kinds.LATE_BIOPSY, "", "negative"),
        ("A07", kinds.DELETED_BIOPSY, "negative", ""),
        ("A08", kinds.LATE_BIOPSY, "", "negative"),
        ("A09", kinds.EXIT, ACTIVE, "death"),
        ("A10", kinds.RETURN, "withdrew", ACTIVE),
        ("A11", kinds.DETAIL, "65", "66"),
        ("N01", kinds.NEW_PERSON, "", ""),
        ("N01", kinds.NEW_VALUE, "", "7"),
        ("X01", kinds.REMOVED_PERSON, "", ""),
    ]
    assert len(routine) > 20
    assert found(june, august) == sorted(planted + routine)


def test_a_corrected_entry_date_is_one_change():
    before, after = Extract(JUNE), Extract(JUNE)
    after.people.loc["A00", "entry_date"] -= pd.Timedelta(days=10)
    after.psa, after.biopsies = (
        {(man, day + 10 * (man == "A00")): value for (man, day), value in one.items()}
        for one in (after.psa, after.biopsies)
    )
    assert found(before, after) == [("A00", kinds.DETAIL, "2023-10-01", "2023-09-21")]


def test_one_of_two_results_of_a_day_and_a_limit_can_change_alone():
    records = Extract(JUNE).records()
    values = records.measurements
    earlier = replace(records, measurements=pd.concat([values.head(1).assign(value=9.0), values], ignore_index=True))
    later = pd.concat([values, values.head(1).assign(value=9.0, limit=1)], ignore_index=True)
    table = changes_between(earlier, replace(records, measurements=later))
    assert table[["kind", "before", "after"]].to_numpy().tolist() == [[kinds.CORRECTED_VALUE, "9", ">9"]]


@pytest.mark.parametrize("dated", [True, False])
def test_row_order_is_no_change_and_late_results_need_no_dates(dated):
    records = Extract(JUNE).records()
    if not dated:
        about = records.about.model_copy(update={"cutoff": None})
        records = replace(records, about=about, people=records.people.assign(entry_date=np.datetime64("NaT", "ns")))
    shuffled = replace(records, measurements=records.measurements.sample(frac=1, random_state=1))
    nothing = changes_between(records, shuffled)
    assert changes_section(nothing, records, shuffled).text.startswith("Nothing has changed")
    earlier = replace(records, measurements=records.measurements.drop(index=1))
    table = changes_between(earlier, records)
    assert list(table["kind"]) == [kinds.LATE_VALUE]
    assert ("Dated" in changes_section(table, earlier, records).tables[0].frame) == dated
