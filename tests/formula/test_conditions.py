import numpy as np
import pandas as pd
import pytest

from cohortwatch.errors import DataError, SpecError
from cohortwatch.formula.design import Design, learn_design
from cohortwatch.formula.expressions import evaluate, parse
from cohortwatch.models.upgrades import keep_sums_of_conditions

NA = np.nan
PEOPLE = pd.DataFrame({"a": [2, 2, 0, NA, NA], "b": [2, 0, 0, 2, 0], "sex": ["f", "m", None, "f", "m"]})
PEOPLE["smokes"] = ["TRUE", "FALSE", "TRUE", None, "FALSE"]


# As R gives them.
@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("a > 1", [1, 1, 0, NA, NA]),
        ("a != 2", [0, 0, 1, NA, NA]),
        ("not a > 1", [0, 0, 1, NA, NA]),
        ("a > 1 or b > 1", [1, 1, 0, 1, NA]),
        ("a > 1 and b > 1", [1, 0, 0, NA, 0]),
        ("sex == 'f'", [1, 0, NA, 1, 0]),
        ("sex > 'g'", [0, 1, NA, 0, 1]),
        ("(a > 1) + (b > 1)", [2, 1, 0, NA, NA]),
        ("(b > 1) - (b < 1)", [1, -1, -1, 1, -1]),
        ("-(b > 1)", [-1, 0, 0, -1, 0]),
        ("smokes == 1", [1, 0, 1, NA, 0]),
        ("smokes * b", [2, 0, 0, NA, 0]),
        ("exp(b > 1)", [np.e, 1, 1, np.e, 1]),
    ],
)
def test_conditions_count_as_numbers_and_are_unknown_for_blanks(text, right):
    np.testing.assert_allclose(evaluate(parse(text), PEOPLE).astype(float), right, rtol=1e-12)


def test_a_blank_inside_a_comparison_gives_no_design():
    design = learn_design("I(a > 1)", PEOPLE[:3], 3)
    with pytest.raises(DataError, match="a > 1"):
        design.matrix(PEOPLE, 5)


def test_the_reference_is_the_first_stated_level_or_the_one_chosen():
    arms = pd.DataFrame({"arm": pd.Categorical(["low", "none", "high"], ["none", "unused", "low", "high"])})
    assert learn_design("arm", arms, 3).names == ["Intercept", "arm[low]", "arm[high]"]
    design = learn_design("C(arm, ref='high')", arms, 3)
    assert design.names == ["Intercept", "arm[none]", "arm[low]"]
    assert design.matrix(arms, 3)[:, 1:].tolist() == [[0, 1], [1, 0], [0, 0]]
    for formula, said in (
        ("C(arm, ref='other')", "Choose among"),
        ("I(arm > 'low')", "List those"),
        (".", "Name those"),
    ):
        with pytest.raises(SpecError, match=said):
            learn_design(formula, arms, 3)


def test_a_fit_of_format_1_keeps_its_sum_of_conditions_as_or():
    saved = learn_design("I((`a` > 1) + (b > 1))", PEOPLE[:3], 3).model_dump(mode="json")
    keep_sums_of_conditions("cox", {"design": saved}, {})
    assert Design.model_validate(saved).matrix(PEOPLE[:3], 3)[:, 1].tolist() == [1, 1, 0]
