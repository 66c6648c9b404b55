from cohortwatch.words import interval


def test_a_tiny_negative_number_is_not_shown_as_minus_zero():
    assert interval(-1e-5, -2e-5, 0.001, 3) == "0.000 (0.000 to 0.001)"
