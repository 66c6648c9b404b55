from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.actions.reviewing import decide
from cohortwatch.clinic import crossings, worklist
from cohortwatch.clinic.review import close_review, review_of, scored_review
from cohortwatch.clinic.rules import Rules, load_rules, save_rules
from cohortwatch.clinic.silent_sites import SilentSite
from cohortwatch.clinic.standing import ACTIVE, standing
from cohortwatch.cohort.asking import ask
from cohortwatch.schedules.protocols import SETTING, WEEKLY_HCG
from cohortwatch.store.decisions import Decision
from cohortwatch.store.settings import save_setting
from tests.clinic.clinic import (
    AUGUST,
    JUNE,
    QUESTION,
    SEPTEMBER,
    YEAR,
    Extract,
    approved,
    key_of,
    labelled,
    latest,
    load,
)


def test_planted_overdue_patients_are_found_without_a_model_and_no_others(store):
    extract = Extract(AUGUST)
    extract.forget_psa(["A00", "A01", "A02", "A03", "A20"], since="2025-06-01")
    extract.leave("A01", "Withdrew")
    extract.leave("A02", "treated")
    extract.biopsies["A03", 365] = "upgraded"
    del extract.biopsies["A04", 365], extract.biopsies["A06", 365]
    extract.biopsies["A05", 365] = ""
    extract.forget_psa(["A06"], since="2024-02-01")
    load(store, extract)
    review = review_of(latest(store))
    # A20's test was due on 30 August, which is within the grace; A05's biopsy only awaits its result.
    assert labelled(store, review.reasons, "reason", "detail") == [
        ("A00", worklist.MARKER_OVERDUE, "psa due 1 Jul 2025"),
        ("A04", worklist.BIOPSY_OVERDUE, "Biopsy due 12 Oct 2024"),
        ("A06", worklist.LOST, "No result since 18 Jan 2024"),
    ]
    assert list(review.reasons["reason"]) == [worklist.BIOPSY_OVERDUE, worklist.LOST, worklist.MARKER_OVERDUE]
    assert review.totals.people == {ACTIVE: 57, "progression": 2, "treatment": 1, "death": 0, "withdrew": 1}
    assert not review.totals.silent_sites and not review.waiting


def test_a_silent_site_is_one_problem_and_hides_nobody_who_was_overdue_before(store):
    extract = Extract(SEPTEMBER)
    extract.forget_psa([f"B{n:02}" for n in range(30)], since="2025-06-30")
    del extract.biopsies["B07", 365]
    load(store, extract)
    review = review_of(latest(store))
    assert review.totals.silent_sites == (SilentSite(site="B", patients=30, last_result=date(2025, 6, 27)),)
    assert labelled(store, review.reasons[review.reasons["held"] == ""], "reason") == [("B07", worklist.BIOPSY_OVERDUE)]
    assert review.totals.held[worklist.SITE_SILENT] >= 15


def test_a_site_missing_from_the_extract_is_one_problem(store):
    load(store, Extract(JUNE))
    august = Extract(AUGUST)
    august.people = august.people[august.people["site"] == "A"]
    august.psa, august.biopsies = (
        {k: v for k, v in one.items() if k[0] < "B"} for one in (august.psa, august.biopsies)
    )
    load(store, august)
    assert review_of(latest(store)).totals.silent_sites == (SilentSite(site="B", patients=30),)


def test_planted_crossings_are_found_with_their_causes_and_no_others(store):
    june, august = Extract(JUNE), Extract(AUGUST)
    for one in (june, august):
        one.people.loc[["A28", "A29"], "age"] = 76, 78
        for man in ("A02", "A03"):
            one.psa |= {(man, day): 5 * 2 ** (day / 200) for day in one.days_of(man)}
    august.psa |= {("A01", day): 5 * 2 ** (day / 200) for day in august.days_of("A01")}
    august.psa |= {("A00", 645 + 5 * n): 10.0 + n / 5 for n in range(11)}
    august.leave("A03", "treated")
    august.people.loc["N01"] = august.people.loc["A02"]
    august.psa |= {("N01", day): august.psa["A02", day] for day in august.days_of("A02")}
    august.biopsies["N01", 365] = "negative"
    run = approved(store, load(store, june))

    def risks(extract):
        days = (pd.Timestamp(extract.cutoff) - extract.people["entry_date"].drop("A99")).dt.days
        history = ask(extract.records(), QUESTION).history(days / YEAR, days.index)
        return run.fit.predict(history, [1], bands=False).query("outcome == 'progression'").set_index("id")["risk"]

    august.forget_psa(["A28", "A29"], since=JUNE)
    then, now = risks(june), risks(august)
    threshold = (then["A29"] + now["A29"]) / 2
    save_rules(store, "clinic", "main", {"threshold": threshold})
    # Three must not be listed: A28 rises to just under the threshold, A02 was over it already, and A03 has left.
    assert 0.9 * threshold < now["A28"] < threshold and then["A28"] < now["A28"]
    assert set(now.index[now >= threshold]) == {"A00", "A01", "A02", "A03", "A29", "N01"}
    first = scored_review(latest(store))
    assert labelled(store, first.scores.dropna(subset="cause"), "cause") == [
        ("A02", crossings.FIRST_SCORE),
        ("A03", crossings.FIRST_SCORE),
    ]
    close_review(latest(store), "Team")
    load(store, august)
    review = scored_review(latest(store))
    assert labelled(store, review.scores.dropna(subset="cause"), "cause") == [
        ("A00", crossings.NEW_RESULT),
        ("A01", crossings.CORRECTION),
        ("A29", crossings.TIME_SINCE_BIOPSY),
        ("N01", crossings.NEW_PATIENT),
    ]
    assert review.totals.reasons == {worklist.OVER_THRESHOLD: 4, worklist.REPEAT_TEST: 3}
    assert (review.totals.over_threshold, review.totals.new) == (5, 1)


@pytest.mark.parametrize("cause", [crossings.NEW_MODEL, crossings.NEW_RULES])
def test_a_new_model_or_threshold_is_named_as_the_cause(store, cause):
    approved(store, june := load(store, Extract(JUNE)))
    close_review(latest(store), "Team")
    load(store, Extract(AUGUST))
    if cause == crossings.NEW_MODEL:
        approved(store, june, hazard=10)
    else:
        save_rules(store, "clinic", "main", {"threshold": 0.01})
    assert list(scored_review(latest(store)).scores["cause"]) == [cause] * 60


def test_a_deferral_starts_at_the_next_review_and_ends_with_a_reminder(store):
    def review_to(cutoff):
        extract = Extract(cutoff)
        del extract.biopsies["A00", 365]
        load(store, extract)
        return labelled(store, review_of(latest(store)).reasons, "reason", "held")

    review_to(JUNE)
    decision = Decision(action="Book a biopsy", decided_by="Team", deferred_until=date(2025, 9, 15))
    decide(store, local_actor(), latest(store).snapshot, key_of(store, "A00"), decision)
    assert review_to(JUNE) == [("A00", worklist.BIOPSY_OVERDUE, "")]
    assert review_to(AUGUST) == [("A00", worklist.BIOPSY_OVERDUE, worklist.DEFERRED)]
    assert review_to(SEPTEMBER) == [("A00", worklist.BIOPSY_OVERDUE, ""), ("A00", worklist.DEFERRAL_ENDED, "")]


def test_no_deferral_hides_a_new_crossing(store):
    approved(store, load(store, Extract(JUNE)))
    decision = Decision(action="Continue surveillance", decided_by="Team", deferred_until=date(2026, 6, 1))
    decide(store, local_actor(), latest(store).snapshot, key_of(store, "A00"), decision)
    august = Extract(AUGUST)
    august.psa |= {("A00", day): 5 * 2 ** (day / 200) for day in august.days_of("A00")}
    load(store, august)
    assert labelled(store, scored_review(latest(store)).reasons, "reason", "held") == [
        ("A00", worklist.OVER_THRESHOLD, ""),
        ("A00", worklist.REPEAT_TEST, ""),
    ]


def test_a_personalised_biopsy_is_listed_within_the_notice_unless_one_awaits_its_result():
    extract = Extract(JUNE)
    extract.biopsies["A03", 600] = ""
    today = worklist.Today(extract.records(), pd.Series(1.7, ["A00", "A01", "A02", "A03", "A04"]))
    due = [1.7, 1.75, 1.9, 1.7, None]
    scores = pd.DataFrame({"id": today.times.index, "risk": 0.1, "next_biopsy": due, "last_negative": 365 / 365.25})
    rows = worklist.advised_biopsies(today, scores, Rules())
    assert dict(zip(rows["id"], rows["detail"], strict=True)) == {
        "A00": "Biopsy advised now",
        "A01": "Biopsy advised 4 Jul 2025",
    }


def test_a_protocol_for_another_marker_makes_nobody_overdue_and_sets_the_pace(store):
    load(store, Extract(JUNE))
    save_setting(store, "clinic", SETTING, WEEKLY_HCG.model_dump(mode="json"))
    rules = load_rules(store, latest(store).snapshot, "main")
    assert (rules.marker_grace_days, rules.lost_after_days) == (3, 21)
    totals = review_of(latest(store)).totals
    assert worklist.MARKER_OVERDUE not in totals.reasons
    assert "'hcg'" in totals.cautions[0]


def test_statuses_mean_leaving_by_their_wording_or_as_set():
    cohort = ask(Extract(JUNE).records(), QUESTION)
    statuses = ["Lost_to_follow_up", "not treated", "RP", "progression-free"]
    cohort = replace(cohort, people=cohort.people.assign(status=(statuses * 16)[: len(cohort)]))
    assert list(standing(cohort, Rules())[:4] != ACTIVE) == [True, False, False, False]
    assert list(standing(cohort, Rules(left=("rp",)))[:4]) == [ACTIVE, ACTIVE, "rp", ACTIVE]
