import numpy as np
import pandas as pd
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.errors import SpecError
from cohortwatch.present.characteristics import characteristics, groupings_with_outcome


def cohort_of(**columns):
    table = pd.DataFrame(columns)
    table = table.assign(id=table.index, end=table.index + 1, status=table.index % 2)
    return ask(make_records(Metadata(), table), Question(events={"cancer": (1,)}, no_event=(0,)))


def rows(cohort, by):
    return characteristics(cohort, by).tables[0].frame.set_index("Characteristic")


def test_means_counts_tests_and_differences_worked_by_hand():
    cohort = cohort_of(site=list("AAAABBBB"), age=[1, 2, 3, np.nan, 3, 4, 5, np.nan], smokes=[0, 0, 0, 1, 0, 1, 1, 1])
    table = rows(cohort, "site")
    # F = 6 on 1 and 4 degrees of freedom. The shares differ by 0.5, with a variance of 3/16.
    assert table.loc["age, mean (SD)"].tolist() == ["3.00 (1.41)", "2.00 (1.00)", "4.00 (1.00)", "0.070", "2.00"]
    assert table.loc["smokes, n (%)"].tolist() == ["4 (50%)", "1 (25%)", "3 (75%)", "0.480*", "1.15"]
    assert table.loc["\u2003missing", "All"] == "2 (25%)"


def test_the_difference_of_three_groups_is_the_mean_over_pairs():
    cohort = cohort_of(site=list("AAABBBCCC"), age=[0, 1, 2, 1, 2, 3, 3, 4, 5])
    assert rows(cohort, "site").loc["age, mean (SD)", "SMD"] == "2.00"


def test_people_without_a_group_have_a_column_and_free_text_is_not_listed():
    cohort = cohort_of(arm=["x", "All", None] * 10, remark=[f"note {n}" for n in range(30)], blank=np.nan)
    section = characteristics(cohort, "arm")
    assert list(section.tables[0].frame)[1:5] == ["All", "All (group)", "x", "Unknown"]
    assert "note" not in section.tables[0].frame.to_string()
    assert "'remark'" in section.notes[0]
    assert list(groupings_with_outcome(cohort)) == ["arm", "outcome"]
    assert list(rows(cohort, None)) == ["All"]
    with pytest.raises(SpecError, match="'arm', 'outcome'"):
        characteristics(cohort, "remark")
