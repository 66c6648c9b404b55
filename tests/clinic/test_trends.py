import pandas as pd

from cohortwatch.access.actor import local_actor
from cohortwatch.actions.reviewing import close, decide
from cohortwatch.clinic.review import review_of
from cohortwatch.clinic.trends import booked_biopsies, trends
from cohortwatch.store.decisions import BOOK_BIOPSY, Decision
from tests.clinic.clinic import AUGUST, JUNE, Extract, key_of, latest, load


def without_first_biopsies(cutoff, *men):
    extract = Extract(cutoff)
    for man in men:
        del extract.biopsies[man, 365]
    return extract


def test_the_months_count_who_was_followed_biopsied_and_overdue(store):
    extract = without_first_biopsies(AUGUST, "A01", "B29")
    extract.biopsies["B10", 365] = "upgraded"
    load(store, extract)
    found = trends(inputs := latest(store), review_of(inputs))
    months = found.months.rename(index=lambda day: f"{day:%Y-%m}")
    # A man a site entered every third day from 1 October 2023, and each is due a year later.
    assert months["due"].loc[lambda due: due > 0].to_dict() == {
        "2024-09": 2,
        "2024-10": 20,
        "2024-11": 20,
        "2024-12": 18,
    }
    assert (months["due"] - months["done"]).loc[lambda gap: gap != 0].to_dict() == {"2024-10": 1, "2024-12": 1}
    assert months.loc["2024-10", "events"] == months["events"].sum() == 1
    assert list(months["active"]) == [60] + [59] * 11
    # Overdue is 90 days after 3 October and after 26 December.
    assert found.overdue.to_dict("list") == {"A": [0] * 4 + [1] * 8, "B": [0] * 6 + [1] * 6}


def test_the_next_review_says_whether_booked_biopsies_were_done(store):
    load(store, without_first_biopsies(JUNE, "A00", "A01"))
    for man in ("A00", "A01"):
        booking = Decision(action=BOOK_BIOPSY, decided_by="Team")
        decide(store, local_actor(), latest(store).snapshot, key_of(store, man), booking)
    close(local_actor(), latest(store))
    august = without_first_biopsies(AUGUST, "A00", "A01")
    august.biopsies["A00", 660] = "negative"
    load(store, august)
    done = booked_biopsies(inputs := latest(store), review_of(inputs))["done"]
    assert done[key_of(store, "A00")] == pd.Timestamp("2025-07-22") and pd.isna(done[key_of(store, "A01")])
