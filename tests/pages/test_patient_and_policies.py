import io
import time
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
from pypdf import PdfReader

from cohortwatch.access.links import Scope
from cohortwatch.access.summaries import freeze, run_summary
from cohortwatch.actions.policy_trials import PolicyTrial, run_trial
from cohortwatch.base import DAYS
from cohortwatch.clinic.assessment import Assessment, assess, awaited_biopsies
from cohortwatch.clinic.patient import Patient
from cohortwatch.clinic.planning import planning_of, policies_job
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.rules import Rules
from cohortwatch.clinic.typed_patient import typed_patient
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo
from cohortwatch.errors import DataError
from cohortwatch.jobs import process
from cohortwatch.models.joint.published import prias
from cohortwatch.models.target import Target
from cohortwatch.parallel import quiet
from cohortwatch.present.disclosure import Disclosure
from cohortwatch.present.patient.report import patient_sections
from cohortwatch.present.patient.summary import summary_section
from cohortwatch.present.patient.what_if import VISITS_MOVE, what_if_section
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.review.reports import patient_report
from cohortwatch.present.schedules import schedule_section
from cohortwatch.present.section import cells
from cohortwatch.schedules.cohort import unmatched
from cohortwatch.schedules.policies import all_policies
from cohortwatch.schedules.protocols import PRIAS, SETTING
from cohortwatch.store.cached import cohort_of, records_of, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.settings import save_setting
from cohortwatch.store.snapshots import list_snapshots
from cohortwatch.studies.policy_trials import Trial
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate

DESIGN = SurveillanceDesign(
    men=120, follow_up=(0.5, 8), treatment_rate=0.05, loss_rate=0.05, as_reported=True, sites=("A", "B")
)
MODELS = {
    "published": {"published": "prias"},
    "cox": {"family": "cox", "covariates": "age"},
    "directed": {"family": "landmark", "markers": [{"name": "psa", "direction": "rising"}]},
    "classifier": {"family": "classifier", "markers": [{"name": "psa", "transform": "log"}]},
}


class Clinic:
    def __init__(self, home):
        simulated = simulate(DESIGN, seed=3)
        self.store, self.question = Store(home), simulated.question
        analyses = [("q", {"model": model}) for model in MODELS.values()]
        runs = Demo("c", [simulated.records], {"q": self.question}, analyses).save(self.store)
        save_setting(self.store, "c", SETTING, PRIAS.model_dump(mode="json"))
        self.runs, (self.snapshot,) = dict(zip(MODELS, runs, strict=True)), list_snapshots(self.store, "c")
        self.cohort = cohort_of(self.store, self.snapshot.id, self.question)

    def someone(self, status, site="A"):
        people = self.cohort.people
        return people.index[(people["status"] == status) & (people["site"] == site) & people["end"].between(1.5, 4)][0]

    def assess(self, patient, model="published"):
        return assess(self.store, patient, run_of(self.store, self.runs[model]), PRIAS, Rules())


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    return Clinic(tmp_path_factory.mktemp("clinic"))


def figures(page):
    assert not page.error
    return {one.label.replace("\\", ""): one.value.replace("\\", "") for one in page.metric}


def headings(page):
    return [one.value.replace("\\", "") for one in page.subheader]


def test_the_page_opens_on_someone_under_surveillance_and_leads_with_the_next_biopsy(clinic, open_page):
    page = open_page(clinic.store, "patient", run=clinic.runs["published"])
    assert clinic.cohort.people.loc[page.selectbox("address.patient").value, "status"] == "active"
    assert next(iter(figures(page))) == "Next biopsy, personalised"
    planned = []
    for trade_off in (0.1, 30.0):
        page.slider("address.trade_off").set_value(trade_off).run()
        planned.append(int(page.dataframe[0].value["Biopsies if all are negative"][0]))
    assert planned[0] < planned[1]


@pytest.mark.parametrize("status", ["progressed", "treatment", "lost"])
def test_someone_who_has_left_gets_no_schedule(clinic, open_page, status):
    page = open_page(clinic.store, "patient", run=clinic.runs["published"], patient=clinic.someone(status))
    assert not any("biopsy" in label for label in figures(page))
    assert not {"Biopsy schedules", "What if"} & {tab.label for tab in page.tabs}


@pytest.mark.parametrize("family", MODELS)
def test_every_tab_opens_from_the_address_and_only_it_is_filled(clinic, open_page, family):
    asked = {"run": clinic.runs[family], "patient": clinic.someone("active")}
    for part in ("course", "what-if", "alarm", "decisions", "accuracy"):
        page = open_page(clinic.store, "patient", part=part, **asked)
        assert not page.error and len(page.get("form")) == (part == "decisions")
        assert any("has not been validated" in one.value for one in page.caption)


def test_the_trade_off_holds_on_another_tab(clinic, open_page):
    asked = {"run": clinic.runs["published"], "patient": clinic.someone("active"), "part": "course"}
    late, soon = (figures(open_page(clinic.store, "patient", trade_off=one, **asked)) for one in ("0.1", "30.0"))
    assert pd.Timestamp(soon["Next biopsy, personalised"].replace("Now", "2025")) < pd.Timestamp(
        late["Next biopsy, personalised"]
    )


def test_an_earlier_visit_knows_nothing_later_and_is_not_passed_on_to_another_patient(clinic, open_page):
    key = clinic.someone("progressed")
    now = Patient.of(clinic.cohort, key, Rules())
    then = now.as_of(time := now.earlier_visits()[2])
    assert (
        then.followed and then.cohort.measurements["time"].max() == time and then.cohort.biopsies["time"].le(time).all()
    )
    asked = {"run": clinic.runs["published"], "visit": f"{key}.2"}
    page = open_page(clinic.store, "patient", patient=key, **asked)
    assert "Next biopsy, personalised" in figures(page) and any("earlier visit" in one.value for one in page.warning)
    other = open_page(clinic.store, "patient", patient=clinic.someone("active"), **asked)
    assert not any("earlier visit" in one.value for one in other.warning)


def test_an_old_trial_with_everyone_past_the_horizon_opens_on_a_schedule_once_it_has_a_protocol(store, open_page):
    model = {"markers": [{"name": "bili", "transform": "log"}]}
    question = Question(**dict(pbc.QUESTIONS["stage-4"]) | {"biopsy_sensitivity": 1})
    Demo("pbc", [pbc.records()], {"q": question}, [("q", {"model": model})]).save(store)
    assert any("until this cohort has a protocol" in one.value for one in open_page(store, "policies").info)
    process.discard_all(store)
    save_setting(store, "pbc", SETTING, {"biopsies": {"then_every": 1}, "minimum_gap": 1})
    page = open_page(store, "patient")
    assert "Next biopsy, personalised" in figures(page) and "visit" in page.query_params


def test_a_protocols_next_biopsy_past_the_horizon_is_the_same_in_the_table_as_in_the_headline(clinic):
    entry, visits = pd.Timestamp("2020-01-01"), pd.DataFrame({"time": [0, 4.0], "psa": 5.0, "dre": 0})
    assessment = clinic.assess(typed_patient(clinic.cohort, {"age": 65.0}, visits, [1, 4], 4, entry))
    assessment = replace(assessment, planning=assessment.planning.model_copy(update={"horizon": 6}))
    listed = schedule_section(assessment).tables[0].frame["Next biopsy"][1]
    assert listed == assessment.patient.when(7) and summary_section(assessment).figures[0].note.endswith(listed)


@pytest.mark.parametrize(
    ("family", "label"), [("cox", "Risk of progression within"), ("classifier", "during this cohort")]
)
def test_other_families_give_a_risk_beside_the_protocols_biopsy(clinic, open_page, family, label):
    shown = figures(open_page(clinic.store, "patient", run=clinic.runs[family], patient=clinic.someone("active")))
    assert "Next biopsy, by protocol" in shown and any(label in one for one in shown)


def test_a_clinician_without_a_model_sees_only_their_own_patients_results(clinic, open_page):
    shared = freeze(
        clinic.store, "c", run_summary(clinic.store, run_of(clinic.store, clinic.runs["cox"]), Disclosure())
    )
    scope = Scope(role="clinician", recipient="Site A", cohort="c", question="q", shared=shared, sites=("A",))
    page = open_page(clinic.store, "patient", scope, patient=clinic.someone("active", "B"), run=clinic.runs["cox"])
    assert clinic.cohort.people.loc[page.selectbox("address.patient").value, "site"] == "A"
    assert list(figures(page)) == ["Next biopsy, by protocol", "Latest PSA (ng/mL)"]


def test_a_typed_in_patient_stays_out_of_the_address(clinic, open_page):
    page = open_page(clinic.store, "patient", run=clinic.runs["published"])
    page.toggle[0].set_value(True).run()
    page.text_input[0].input(str((pd.Timestamp.today() - pd.Timedelta(days=500)).date()))
    page.text_input[1].input("61.125").run()
    assert "Typed-in patient" in headings(page)
    assert any("needs a result of PSA" in one.value for one in page.warning)
    assert "61.125" not in str(page.query_params)


def test_typing_in_a_patient_of_the_cohort_gives_the_same_answer(clinic):
    known = Patient.of(clinic.cohort, clinic.someone("active"), Rules())
    visits = known.history.measurements.pivot(index="time", columns="marker", values="value").reset_index()
    age = known.history.covariates["age"].item()
    typed = typed_patient(
        clinic.cohort, {"age": age}, visits, known.cohort.biopsies["time"], known.now, known.entry_date
    )
    assert summary_section(clinic.assess(typed)).figures == summary_section(clinic.assess(known)).figures
    assert "Age lies outside" in clinic.assess(typed_patient(clinic.cohort, {"age": 6.5}, visits)).warnings[-1]


@pytest.mark.parametrize(("centile", "is_rare"), [(0, False), (0.98, False), (1, True)])
def test_a_steady_psa_that_hardly_anybody_had_comes_with_a_warning(clinic, centile, is_rare):
    psa = clinic.cohort.measurements.query("marker == 'psa'")["value"].quantile(centile)
    patient = typed_patient(clinic.cohort, {"age": 68}, pd.DataFrame({"time": [0.0, 1, 2], "psa": psa, "dre": 0.0}))
    assert any("PSA is higher than 99.5%" in one for one in clinic.assess(patient, "directed").warnings) == is_rare


@pytest.mark.parametrize(
    ("visit", "message"),
    [
        ({"time": -1}, "before entry"),
        ({"time": 3}, "future"),
        ({"time": float("nan")}, "when"),
        ({"dre": 2}, "0 for no"),
    ],
)
def test_a_typing_error_is_named(clinic, visit, message):
    with pytest.raises(DataError, match=message):
        typed_patient(clinic.cohort, {"age": 60.0}, pd.DataFrame([{"time": 1, "psa": 5, "dre": 0} | visit]), now=2)


def test_a_biopsy_without_a_result_is_pointed_out(clinic):
    patient, records = (
        Patient.of(clinic.cohort, clinic.someone("active"), Rules()),
        records_of(clinic.store, clinic.snapshot.id),
    )
    assert not awaited_biopsies(records, patient)
    awaited = pd.DataFrame({"id": [patient.key], "time": patient.now, "result": ""})
    assert "31 Dec 2025 has no result" in awaited_biopsies(replace(records, biopsies=awaited), patient)[0]


def test_someone_last_followed_long_ago_has_the_risk_of_today(clinic):
    key, about = clinic.someone("active"), clinic.cohort.about.model_copy(update={"cutoff": date(2028, 1, 31)})
    then, later = (Patient.of(one, key, Rules()) for one in (clinic.cohort, replace(clinic.cohort, about=about)))
    assert later.when(later.now) == "31 Jan 2028"
    assert clinic.assess(later).risk(0)["risk"] > clinic.assess(then).risk(0)["risk"]


def test_what_if(clinic):
    assessment = clinic.assess(Patient.of(clinic.cohort, clinic.someone("active"), Rules()))
    psa = assessment.patient.values("psa")["value"].iloc[-1]
    stands, biopsied, higher = what_if_section(assessment, "psa", 1.3 * psa).tables[0].frame.iloc[:, 1]
    assert biopsied == 0 < stands < higher and stands == pytest.approx(assessment.risk(0)["risk"], abs=1e-3)


def test_the_report_is_one_page_and_states_its_settings(clinic):
    key, run = clinic.someone("active"), run_of(clinic.store, clinic.runs["published"])
    assessment = clinic.assess(Patient.of(clinic.cohort, key, Rules()))
    assessment = replace(assessment, planning=assessment.planning.model_copy(update={"trade_off": 12.5}))
    report = patient_report(clinic.store, clinic.snapshot, clinic.question, key, patient_sections(assessment), run)
    (page,) = PdfReader(io.BytesIO(pdf_bytes(report))).pages
    assert "12.5 biopsies" in page.extract_text()


def test_the_policies_page(clinic, open_page):
    waiting = open_page(clinic.store, "policies")
    assert not waiting.dataframe
    waiting.button(f"cancel.{(job := policies_job(clinic.runs['published'], PRIAS))}").click().run()
    assert [one.value for one in waiting.info] == ["Cancelled."]
    next(one for one in waiting.button if one.label == "Start again").click().run()
    while process.status(clinic.store, job).state == "running":
        time.sleep(0.1)
    compared = open_page(clinic.store, "policies").dataframe[0].value.set_index("Policy")["Biopsies a patient"]
    assert float(compared["Personalised"]) < float(compared["Annual protocol"])
    listed = open_page(clinic.store, "policies", part="next").dataframe[0].value
    assert set(listed["Patient"]) == set(clinic.cohort.people.query("status == 'active'")["label"])

    run = clinic.runs["published"]
    asked = PolicyTrial(
        run=run, planning=planning_of(clinic.store, run, PRIAS), policies=all_policies(PRIAS), trial=Trial()
    )
    run_trial(clinic.store, asked.model_dump(mode="json"), quiet)
    simulated = open_page(clinic.store, "policies", part="simulate", men="250").dataframe[0].value
    assert list(simulated["Policy"]) == list(compared.index)


def test_a_cohort_that_counts_in_days_reads_as_one_in_years():
    simulated, days = simulate(DESIGN, seed=3), DAYS["years"]
    years = simulated.records
    in_days = replace(
        years,
        about=years.about.model_copy(update={"time_unit": "days"}),
        people=years.people.assign(end=years.people["end"] * days),
        measurements=years.measurements.assign(time=years.measurements["time"] * days),
        biopsies=years.biopsies.assign(time=years.biopsies["time"] * days),
    )
    tables = []
    for records, year in ((years, 1), (in_days, days)):
        cohort, unit = ask(records, simulated.question), records.about.time_unit
        protocol, key = PRIAS.in_unit(unit), cohort.people.query(f"status == 'active' and end < {2 * year}").index[0]
        assessment = Assessment(
            Patient.of(cohort, key, Rules()),
            protocol,
            RiskModel(prias(time_unit=unit), Target(), 6 * year),
            unmatched(protocol, 6 * year),
        )
        tables.append(cells(schedule_section(assessment).tables[0]))
    pd.testing.assert_frame_equal(*tables)


def test_on_the_day_of_a_negative_biopsy_the_chance_today_has_no_band(clinic):
    visits = pd.DataFrame({"time": [0, 1.0], "psa": 5.0, "dre": 0})
    shown = summary_section(clinic.assess(typed_patient(clinic.cohort, {"age": 65.0}, visits, [1])))
    assert (shown.figures[1].value, shown.figures[1].note) == ("0.0%", "Known to be free today")


@pytest.mark.parametrize(("now", "sooner"), [(2.1, False), (2.3, True)])
def test_a_negative_biopsy_that_brings_the_next_one_forward_is_explained(clinic, now, sooner):
    visits = pd.DataFrame({"time": [0, 1, 2.0], "psa": 5.0, "dre": 0})
    patient = typed_patient(clinic.cohort, {"age": 65.0}, visits, [2], now)
    planning = unmatched(PRIAS, 6).model_copy(update={"trade_off": 4})
    section = what_if_section(Assessment(patient, PRIAS, RiskModel(prias(), Target(), 6), planning))
    stands, biopsied = section.tables[0].frame["Next biopsy"]
    assert (biopsied < stands) == sooner == (VISITS_MOVE in section.notes)
