import numpy as np
import pandas as pd
import pytest

from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.schedules.protocols import ANNUAL, PRIAS, WEEKLY_HCG, biopsies_due, markers_due, read_protocol


def history(times=(), values=5.0, last_biopsy=0.0, marker="psa"):
    measured = pd.DataFrame({"time": np.array(times, dtype=float)}).assign(row=0, marker=marker, value=values, limit=0)
    return History.of(pd.DataFrame(index=[0]), max([*times, last_biopsy]), ["a"], measured).after_negative_biopsy(
        last_biopsy
    )


@pytest.mark.parametrize(
    ("protocol", "last", "due"),
    [
        (PRIAS, 0, 1),
        (PRIAS, 0.95, 4),
        (PRIAS, 3.5, 7),
        (PRIAS, 3.2, 4.2),
        (PRIAS, 10, 15),
        (PRIAS, 15.2, 20),
        (ANNUAL, 1.1, 2.1),
        (ANNUAL, 1.9, 3),
        (WEEKLY_HCG, 0, np.inf),
    ],
)
def test_an_early_biopsy_stands_for_the_fixed_one_and_a_late_one_postpones_the_next(protocol, last, due):
    assert biopsies_due(protocol, history(last_biopsy=last))["due"].item() == pytest.approx(due)


@pytest.mark.parametrize(
    ("doubling_time", "due", "reason"), [(4, 2, "doubling time"), (11, 4, "fixed"), (-4, 4, "fixed")]
)
def test_only_a_fast_rise_brings_a_biopsy_forward(doubling_time, due, reason):
    times = np.arange(0, 2.1, 0.25)
    found = biopsies_due(PRIAS, history(times, 5 * 2 ** (times / doubling_time), last_biopsy=1)).iloc[0]
    assert (found["due"], found["reason"]) == (due, reason)
    assert found["doubling_time"] == pytest.approx(doubling_time if doubling_time > 0 else np.nan, nan_ok=True)


def test_a_biopsy_is_due_from_the_value_that_met_the_rule():
    rising = history([0, 1, 2, 2.5, 3, 3.5], [5, 5, 5, 5, 12, 14], last_biopsy=1)
    assert biopsies_due(PRIAS, rising)["due"].item() == 3


def test_three_values_give_no_doubling_time():
    assert biopsies_due(PRIAS, history([0, 1, 2], [2, 4, 8], last_biopsy=1))["due"].item() == 4


@pytest.mark.parametrize(("times", "due"), [([], 0.25), ([0.24], 0.5), ([0.27], 0.5), ([2], 2.5), ([30.4], 31)])
def test_a_value_stands_for_its_nearest_visit(times, due):
    table = markers_due(PRIAS, history(times)).set_index("marker")
    assert table["due"].to_dict() == {"psa": due, "dre": 0.5}


def test_a_stored_protocol_is_read_in_the_cohorts_unit():
    protocol = read_protocol(PRIAS.model_dump(mode="json"), "months")
    times = np.arange(0, 25, 3)
    assert biopsies_due(protocol, history(times, 5 * 2 ** (times / 100), last_biopsy=12))["due"].item() == 24
    assert len(protocol.visit_times(120)) == 25
    assert read_protocol(None, "years") is None


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"biopsies": {"times": [-1]}}, "biopsies.times"),
        ({"biopsies": {"times": [1]}}, "minimum_gap"),
        ({"visits": {"psa": {"then_every": 1e-5}}}, "under a day"),
        ({"gap": 1}, "unknown key 'gap'"),
    ],
)
def test_a_protocol_that_cannot_be_followed_is_refused(setting, message):
    with pytest.raises(SpecError, match=message):
        read_protocol(setting, "years")
