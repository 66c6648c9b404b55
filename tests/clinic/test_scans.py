"""MRIs on the worklist, and what one today could change."""

from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

import cohortwatch as cw
from benchmarks.known_cohorts import biopsied
from cohortwatch.access.actor import local_actor
from cohortwatch.actions.reviewing import decide
from cohortwatch.clinic import worklist
from cohortwatch.clinic.assessment import Assessment
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.review import review_of
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.rules import Rules
from cohortwatch.clinic.scan_today import under_each_score
from cohortwatch.cohort.asking import ask
from cohortwatch.models.imaging import read_imaging
from cohortwatch.models.joint.published import prias
from cohortwatch.present.patient.scans import NO_ADVICE, scan_first, scan_today_section
from cohortwatch.schedules.cohort import unmatched
from cohortwatch.schedules.protocols import MRI_LED, SETTING
from cohortwatch.store.decisions import Decision
from cohortwatch.store.settings import save_setting
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate, with_mri
from tests.clinic.clinic import AUGUST, PROTOCOL, QUESTION, SEPTEMBER, YEAR, Extract, key_of, labelled, latest, load

WITH_SCANS = PROTOCOL.model_copy(update={"imaging": MRI_LED.imaging})


class Scanned(Extract):
    """Everyone had an MRI of 2 on the day of his biopsy."""

    def __post_init__(self):
        super().__post_init__()
        self.mri = {(man, 365): 2.0 for man in self.people.index}

    def records(self):
        records = super().records()
        scans = pd.DataFrame(
            [(man, day / YEAR, score) for (man, day), score in self.mri.items()], None, ["id", "time", "value"]
        )
        values = pd.concat([records.measurements, scans.assign(marker="mri", limit=0)])
        return replace(
            records, measurements=values.astype({"limit": "int8"}).sort_values(["id", "time"], ignore_index=True)
        )


def reasons_after(store, extract):
    load(store, extract)
    save_setting(store, "clinic", SETTING, WITH_SCANS.model_dump(mode="json"))
    return review_of(latest(store)).reasons


def test_the_worklist_has_scans_that_are_due_and_suspicious_ones_without_a_biopsy(store):
    extract = Scanned(AUGUST)
    del extract.mri["A01", 365]
    extract.mri |= {("A02", 600): 4, ("A03", 600): 5, ("A04", 360): 5, ("A05", 600): 3}
    extract.biopsies["A03", 620] = ""
    assert labelled(store, reasons_after(store, extract), "reason", "detail") == [
        ("A01", worklist.MRI_DUE, "mri due 3 Oct 2024"),
        ("A02", worklist.SUSPICIOUS_MRI, "mri 4, 29 May 2025"),
    ]


def test_a_scan_that_fell_due_while_its_site_was_silent_is_held_back(store):
    extract = Scanned(date(2024, 11, 15))
    extract.forget_psa([f"B{n:02}" for n in range(30)], since="2024-09-30")
    extract.biopsies = {key: result for key, result in extract.biopsies.items() if key[0] == "A99"}
    # Their first yearly scans are due on 20 September, 10 October and 25 November.
    for man, entry in {"B00": "2023-09-21", "B01": "2023-10-11", "B02": "2023-11-26"}.items():
        extract.people.loc[man, "entry_date"] = pd.Timestamp(entry)
        extract.forget_psa([man], since="2024-09-30")
    extract.mri = {(man, 0): 2 for man in extract.people.index}
    reasons = reasons_after(store, extract)
    held = dict(labelled(store, reasons[reasons["reason"] == worklist.MRI_DUE], "held"))
    assert [held[man] for man in ("B00", "B01", "B02")] == ["", worklist.SITE_SILENT, worklist.SITE_SILENT]


def test_a_score_that_the_model_has_never_met_costs_only_that_man_his_risk():
    extract = Scanned(AUGUST)
    extract.mri["A02", 600] = 44
    cohort = ask(extract.records(), QUESTION)
    model = replace(RiskModel.of(with_mri(prias(), "pooled").at_sensitivity(0.75), cohort), needs={})
    risks = model.event_risks(cohort.history(2.0), 1)["risk"]
    assert risks.index[risks.isna()].tolist() == ["A02"]


@pytest.mark.parametrize("family", ["joint", "landmark", "cox"])
def test_a_scan_repeated_within_days_replaces_the_first_and_one_a_year_on_adds_to_it(family):
    design = SurveillanceDesign(men=500, sensitivity=0.75, mri="expert", protocol=MRI_LED, follow_up=(3, 10))
    cohort = simulate(design, 4).cohort
    markers = {} if family == "cox" else {"markers": [{"name": "psa", "transform": "log2p1"}]}
    fit = cw.fit(cohort, family=family, **markers).result.fit
    entered = cohort.history(0.0, cohort.ids[:1])

    def risk_after(*days):
        history = entered
        for day in days:
            history = history.after_value("mri", 4, day / YEAR)
        return fit.predict(history, [1.0], False)["risk"].item()

    assert risk_after(726, 730) == pytest.approx(risk_after(730))
    assert risk_after(365, 730) > 1.2 * risk_after(730)


def test_scans_that_are_routinely_weeks_apart_all_count():
    cohort = biopsied(300, 0, 0.75, scanned=True)
    monthly = replace(cohort, about=cohort.about.model_copy(update={"time_unit": "months"}))
    assert len(read_imaging("mri", "cohort", monthly).scans(monthly.history())[0]) == len(monthly.measurements)


def test_a_deferral_hides_a_suspicious_scan_that_was_known_but_not_a_new_one(store):
    august, september = Scanned(AUGUST), Scanned(SEPTEMBER)
    august.mri["A02", 600] = september.mri["A02", 600] = september.mri["A03", 600] = 4
    reasons_after(store, august)
    decision = Decision(action="Continue surveillance", decided_by="Team", deferred_until=date(2026, 1, 1))
    for man in ("A02", "A03"):
        decide(store, local_actor(), latest(store).snapshot, key_of(store, man), decision)
    reasons = reasons_after(store, september)
    suspicious = reasons[reasons["reason"] == worklist.SUSPICIOUS_MRI]
    assert labelled(store, suspicious, "held") == [("A02", worklist.DEFERRED), ("A03", "")]


def assessed(scans=None, repeat_within=0.0, **settings):
    extract = Scanned(date(2025, 12, 31))
    extract.mri |= scans or {}
    cohort, fit = ask(extract.records(), QUESTION), with_mri(prias(), "expert").at_sensitivity(0.75)
    imaging = (fit.structure.imaging[0].model_copy(update={"repeat_within": repeat_within}),)
    fit = fit.model_copy(update={"structure": fit.structure.model_copy(update={"imaging": imaging})})
    patient, model = Patient.of(cohort, "A00", Rules()), RiskModel.of(fit, cohort)
    planning = unmatched(PROTOCOL, 11, 0.75, MRI_LED.imaging).with_settings(**settings)
    return Assessment(patient, PROTOCOL, model, planning, risks=model.risks(patient.history, [0, 1]))


def test_days_after_a_scan_no_other_is_offered_as_a_way_out_of_a_biopsy():
    assessment = assessed({("A00", 800): 5}, trade_off=1.5)
    section = scan_today_section(assessment)
    assert "is recent" in section.text and not section.tables and not scan_first(assessment)


@pytest.mark.parametrize(("limit", "recent"), [(30, False), (60, True)])
def test_a_scan_is_recent_only_within_the_models_own_limit_for_repeats(limit, recent):
    # The scan was 42 days ago.
    section = scan_today_section(assessed({("A00", 780): 5}, limit / YEAR, trade_off=1.5))
    assert ("is recent" in section.text, not section.tables) == (recent, recent)


@pytest.mark.parametrize("settings", [{"family": "stack"}, {"family": "joint", "impute": True}])
def test_the_limit_for_repeats_is_found_in_a_fit_of_several(settings):
    cohort = simulate(SurveillanceDesign(men=200, sensitivity=0.75, mri="expert", protocol=MRI_LED), 1).cohort
    settings |= {"markers": [{"name": "psa"}], "covariates": "age", "imaging": ["mri"], "imaging_accuracy": "expert"}
    assert cw.fit(cohort, **settings).result.fit.imaging_of("mri").repeat_within == pytest.approx(90 / YEAR)


def test_the_risks_after_each_score_average_to_the_risk_before_it():
    assessment = assessed(trade_off=1.5)
    lines = under_each_score(assessment)
    assert lines["chance"].sum() == pytest.approx(1) and lines["risk"].is_monotonic_increasing
    assert lines["chance"] @ lines["risk"] == pytest.approx(assessment.risk(1)["risk"], rel=0.02)
    assert lines["chance"] @ lines["positive_today"] == pytest.approx(0.75 * assessment.risk(0)["risk"], rel=0.02)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"trade_off": 0.01}, "No mri result would change the advice: the next biopsy stays on"),
        ({"trade_off": 1.5}, "The result would decide: a biopsy would follow"),
        ({"longest_gap": 1}, "No mri result would change the advice: a biopsy is due whatever"),
    ],
)
def test_it_says_whether_a_scan_would_change_the_advice(settings, advice):
    assert scan_today_section(assessed(**settings)).text.startswith(advice)


def test_it_says_when_the_minimum_gap_is_why_no_score_leads_to_a_biopsy():
    assessment = assessed(trade_off=0.01)
    assert not any("minimum gap" in note for note in scan_today_section(assessment).notes)
    just_biopsied = replace(assessment, patient=assessment.patient.after_negative_biopsy())
    assert "minimum gap" in scan_today_section(just_biopsied).notes[0]


def test_a_scan_that_is_due_comes_first_only_if_it_could_spare_a_biopsy_that_is_due():
    assert scan_first(assessed(trade_off=12)).startswith("mri first")
    assert not scan_first(assessed(trade_off=0.01)) and not scan_first(assessed(longest_gap=1))


def test_without_a_schedule_or_an_mri_rule_no_score_is_said_to_change_nothing():
    assert scan_today_section(replace(assessed(), planning=None)).text == NO_ADVICE
