from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo


def test_compare_starts_with_the_newest_of_the_other_models(store, open_page):
    formulas = ["age", "log(age)", "sqrt(age)", "sex", "age + sex"]
    analyses = [("survival", {"model": {"family": "cox", "covariates": formula}}) for formula in formulas]
    runs = Demo("pbc", [pbc.records()], pbc.QUESTIONS, analyses).save(store)
    page = open_page(store, "models", run=runs[3], show="compare")
    assert page.multiselect("address.with").value == [runs[4], runs[2], runs[1]]
