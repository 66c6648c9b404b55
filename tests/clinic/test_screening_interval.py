import numpy as np
import pytest

from cohortwatch.clinic.screening_interval import advice, interval_years


@pytest.mark.parametrize(
    ("risks", "expected"),
    [
        ([0.010, 0.017, 0.022], "Every 2 years"),
        ([0.010, 0.020, 0.022], "Every 2 years"),
        ([0.015, 0.030, 0.040], "Yearly"),
        ([0.021, 0.030, 0.040], "Yearly, and discuss now"),
        ([0.001, 0.002, 0.003, 0.004, 0.005], "Every 5 years"),
    ],
)
def test_the_interval_is_the_last_year_within_the_tolerance(risks, expected):
    assert advice(interval_years(np.array(risks), 0.02)) == expected
