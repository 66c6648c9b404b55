from itertools import product

import numpy as np
import pytest

from cohortwatch.errors import SpecError
from cohortwatch.present.disclosure import THRESHOLDS, Disclosure

CONTROL = Disclosure()


def test_small_counts_are_suppressed_and_the_rest_rounded():
    assert [CONTROL.count(n) for n in (0, 1, 10, 11, 12, 13, 17, 18, 1002)] == [None] * 3 + [10, 10, 15, 15, 20, 1000]
    assert CONTROL.ratio(13, 28) == 15 / 30
    assert CONTROL.ratio(3, 500) is None


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_no_published_count_stands_for_one_exact_count(threshold):
    published = [Disclosure(threshold).count(n) for n in range(203)]
    assert min(map(published.count, published)) >= 2


def test_a_threshold_that_would_leave_one_exact_count_is_refused():
    with pytest.raises(SpecError):
        Disclosure(11)


def test_a_suppressed_cell_cannot_be_worked_out_even_with_the_total():
    """Every table of three cells that looks alike, its rounded total included, leaves a count of 1 to 10 in doubt."""
    candidates = {}
    for cells in product(range(11), range(43), range(43)):
        published = tuple(CONTROL.count(n) for n in (*cells, sum(cells)))
        candidates.setdefault(published, set()).add(cells[0])
    assert not any({count} in candidates.values() for count in range(1, 11))


def test_two_consecutive_reports_never_give_the_exact_change():
    """Even for a count that cannot fall, such as deaths."""
    changes = {}
    for before, after in product(range(63), repeat=2):
        if after >= before:
            changes.setdefault((CONTROL.count(before), CONTROL.count(after)), set()).add(after - before)
    assert min(map(len, changes.values())) > 1


def test_risk_groups_are_joined_until_none_is_small():
    rng = np.random.default_rng(1)
    risk = np.sort(rng.beta(1, 6, 400))
    case = 1.0 * (rng.random(400) < risk)
    groups = CONTROL.risk_groups(np.arange(400) // 40, risk, case, 1 - case, case)
    assert 2 <= len(groups) <= case.sum() // 11
    assert all(count >= 10 and count % 5 == 0 for group in groups for count in group[1:])
    assert sum(group.cases for group in groups) == pytest.approx(case.sum(), abs=2 * len(groups))


def test_heavy_weights_do_not_pass_for_people():
    case = np.r_[np.full(3, 9.0), np.zeros(97)]
    assert CONTROL.risk_groups(np.zeros(100, int), np.full(100, 0.2), case, 1.0 * (case == 0), 1.0 * (case > 0)) == []


def test_no_step_of_a_curve_is_one_person():
    events, followed = np.array([0, 1, 12, 13, 30, 45]), np.array([100, 99, 80, 60, 30, 4])
    assert CONTROL.curve(np.arange(6.0), events / 100, events, followed, 100) == [(2, 0.10), (4, 0.30)]
