import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import Scope
from cohortwatch.actions.approving import approve
from cohortwatch.clinic import unscored
from cohortwatch.clinic.review import close_review, review_of, scored_review
from cohortwatch.clinic.rules import save_rules
from cohortwatch.clinic.standing import ACTIVE
from cohortwatch.present.review.reports import cohort_report, worklist_report
from cohortwatch.present.review.sections import summary_section
from tests.clinic.clinic import JUNE, LAST_EVENT_DAY, Extract, labelled, latest, load, stored_run
from tests.clinic.test_reach import followed_for

EXPECTED = [
    ("A01", unscored.PAST_REACH),
    ("A02", unscored.LACKING),
    ("B03", unscored.LACKING),
    ("B04", unscored.UNUSABLE),
]


@pytest.fixture
def review(store):
    run = stored_run(store, load(store, Extract(JUNE)))
    extract = followed_for(Extract(JUNE), {"A01": LAST_EVENT_DAY + 200})
    extract.people.loc["A02", "age"] = None
    extract.forget_psa(["B03"], since="2000-01-01")
    extract.psa["B04", 0] = -5.0
    approve(store, local_actor(), run, "Team")
    load(store, extract)
    return scored_review(latest(store))


def test_everyone_under_surveillance_has_a_risk_or_a_reason(store, review):
    assert labelled(store, review.unscored, "reason") == EXPECTED
    assert review.totals.scored + len(EXPECTED) == review.totals.people[ACTIVE]
    assert "The protocol still applies" in summary_section(review.totals).notes[0]
    for report in (cohort_report, worklist_report):
        tables = [table for section in report(latest(store), review).sections for table in section.tables]
        (table,) = (table.frame for table in tables if table.title == "Without a risk")
        why = table.set_index("Patient")["Why"].str.lower()
        assert why["A02"] == "the model needs age" and why["B03"] == "the model needs a result of psa"
        assert why["A01"] == "9.5 years from entry, and the model looks no further than 9 years"


def test_a_clinician_is_shown_only_their_own(store, review, open_page):
    scope = Scope(role="clinician", recipient="Site B", cohort="clinic", question="main", sites=("B",))
    page = open_page(store, "review", scope, reason="no-risk")
    assert sorted(page.dataframe[0].value["Patient"]) == ["B03", "B04"]
    assert "Without a risk (2)" in page.selectbox[0].options


@pytest.mark.parametrize("saved", [True, False])
def test_a_closed_review_keeps_the_list_even_if_it_was_closed_without_one(store, review, saved):
    close_review(latest(store), "Team")
    if not saved:
        with store.transaction() as con:
            con.execute("DELETE FROM frames WHERE name = 'unscored'")
    save_rules(store, "clinic", "main", {"left": ["active"]})
    assert labelled(store, review_of(latest(store)).unscored, "reason") == EXPECTED
