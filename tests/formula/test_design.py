import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

from cohortwatch.errors import DataError, SpecError
from cohortwatch.formula import formulas
from cohortwatch.formula.design import Design, learn_design
from cohortwatch.formula.splines import natural_spline

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.uniform(1, 9, 40), "z": RNG.normal(size=40), "g": RNG.choice(list("abc"), 40)})


def matrix(formula, data=DATA):
    return learn_design(formula, DATA, len(DATA)).matrix(data, len(data))


@pytest.mark.parametrize(
    "formula", ["x + log(x)", "(x + I(x**2)) * g", "x:g", "poly(x, 3)", "0 + x:z", "center(x) + scale(z)"]
)
def test_a_design_has_the_columns_that_formulaic_builds(formula):
    ours, theirs = matrix(formula), model_matrix(formula, DATA).to_numpy()
    np.testing.assert_allclose(np.sort(ours), np.sort(theirs), atol=1e-9)


def test_the_natural_spline_is_rs_and_linear_beyond_its_bounds():
    # splines::ns(c(1, 10), knots = c(0.75, 2.12), Boundary.knots = c(0, 6.4))
    expected = [[-0.166162, 0.606793, -0.345052], [-1.292922, 0.476335, 1.816587]]
    np.testing.assert_allclose(natural_spline(np.array([1.0, 10]), (0.75, 2.12), (0, 6.4)), expected, atol=1e-6)


def test_upto_ends_a_splines_bending_at_a_quantile():
    eleven = {"x": np.arange(11.0)}
    learned, given = ("ns(x, df=2, upto=0.8)", "ns(x, knots=[4], bounds=[0, 8])")
    np.testing.assert_allclose(*(learn_design(one, eleven, 11).matrix(eleven, 11) for one in (learned, given)))
    with pytest.raises(SpecError, match="upto="):
        learn_design("ns(x, df=2, upto=80)", eleven, 11)


def test_what_is_learned_is_saved_and_not_learned_again():
    formula = "ns(x, df=3) + poly(z, 2) + g"
    saved = Design.model_validate_json(learn_design(formula, DATA, 40).model_dump_json())
    np.testing.assert_allclose(saved.matrix(DATA[:2], 2), matrix(formula)[:2])


@pytest.mark.parametrize(
    "formula",
    [
        "open('f')",
        "I(x.sum())",
        "{[v for v in x]}",
        "I(x[0])",
        "I(lambda: 1)",
        "y ~ x",
        "x +",
        "nothing",
        "(x+z+g)**99",
    ],
)
def test_a_formula_is_no_way_to_run_code_or_exhaust_memory(formula):
    with pytest.raises(SpecError):
        matrix(formula)


@pytest.mark.parametrize(
    ("change", "message"), [({"g": "d"}, "category 'd'"), ({"g": None}, "'g' is missing"), ({"x": 0}, r"'log\(x\)'")]
)
def test_an_unusable_value_is_named(change, message):
    with pytest.raises(DataError, match=message):
        matrix("log(x) + g", DATA.assign(**change))


@pytest.mark.parametrize("formula", ["age +", "age :", "(age + ) * sex"])
def test_an_operator_without_its_term_is_explained(formula):
    with pytest.raises(SpecError, match=r"Operator `.+` lacks a term beside it\. Write one like"):
        formulas.terms(formula)
