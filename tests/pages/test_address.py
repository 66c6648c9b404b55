import pytest

from cohortwatch.demos.bundle import install_on_first_start
from cohortwatch.store.database import Store


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    install_on_first_start(store := Store(tmp_path_factory.mktemp("demos") / "home"))
    return store


def said(page):
    return [warning.value for warning in page.warning if "address" in warning.value]


@pytest.mark.parametrize("horizon", ["99", "-1", "soon", "nan", ""])
def test_a_number_that_cannot_be_used_is_reported_until_another_is_chosen(demos, open_page, horizon):
    page = open_page(demos, "patient", cohort="prostate", horizon=horizon)
    slider = page.slider("address.horizon")
    assert said(page.run()) == [
        f"In the address, “Horizon since entry, years” is not a number from {slider.min:g} to {slider.max:g}, "
        f"so the default of {slider.value:g} is used."
    ]
    assert not said(page.slider("address.horizon").set_value(5.0).run())


@pytest.mark.parametrize(
    ("name", "address", "words"),
    [
        ("patient", {"threshold": "10.5"}, "is not a whole number from 1 to 50"),
        ("patient", {"run": "gone"}, "“Model” that is not on offer, so it is “Approved"),
        ("cohort", {"snapshot": "gone"}, "“Data to” that is not on offer, so it is “31 Dec 2025”"),
        ("cohort", {"markers": "0,77"}, "under “Markers” cannot be chosen"),
        ("cohort", {"cohort": "gone"}, "The cohort in the address is not in this store"),
        ("review", {"part": "worklist", "decide": "gone"}, "is not on this list, so another is shown"),
    ],
)
def test_whatever_else_is_not_shown_as_asked_is_reported_once(demos, open_page, name, address, words):
    (warning,) = said(open_page(demos, name, **{"cohort": "prostate"} | address))
    assert words in warning


def test_a_choice_that_a_later_one_outdates_goes_without_a_word(demos, open_page):
    page = open_page(demos, "patient", cohort="prostate")
    page.selectbox("address.visit").select_index(1).run()
    page = open_page(demos, "patient", **page.query_params)
    assert not said(page)
    assert not said(page.selectbox("address.patient").select_index(0).run())
