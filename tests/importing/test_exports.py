"""Other teams' files, against counts made with the csv module alone."""

import csv
import io
from datetime import date

import openpyxl
import pandas as pd
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.importing.extracts import sheets_in
from cohortwatch.importing.first_question import propose_question
from cohortwatch.importing.formats import read_sheets
from cohortwatch.importing.load import read_files
from cohortwatch.importing.proposal import propose
from cohortwatch.importing.template import template_workbook


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def as_proposed(sheets, **more):
    first = read_files(ColumnMapping(**propose(sheets) | more), sheets=sheets)
    question = propose_question(first.records, first.mapping)
    return read_files(first.mapping, question=question, sheets=sheets), question


def export(reference, *names, **more):
    paths = [reference / "exports" / name for name in names]
    return *as_proposed(sheets_in(paths, ColumnMapping()), **more), rows_of(paths[-1]) if paths[
        -1
    ].suffix == ".csv" else []


def marker(reading, name):
    return sorted(reading.records.measurements.query("marker == @name")["value"])


def test_hopkins(reference):
    reading, question, _ = export(reference, "hopkins")
    records, queries = reading.records, reading.account.queries
    psa = rows_of(reference / "exports/hopkins/jhu_sim_psa.csv")
    assert marker(reading, "psa") == sorted(float(row["psa"]) for row in psa)
    assert reading.account.totals["received"].tolist() == [1000, 15083, 3842]
    assert (queries["reason"] == "before entry").sum() == 2445
    assert (records.measurements["time"] > records.measurements["id"].map(records.people["end"])).sum() == 61
    assert (records.people["status"] == "1").sum() == 183
    cohort = ask(records, question)
    assert cohort.outcomes["cause"].value_counts().to_dict() == {"none": 706, "progression": 178, "treatment": 116}
    assert reading.account.totals["used"].tolist() == [1000, len(cohort.measurements), len(cohort.biopsies)]
    assert list(records.covariates) == ["age"]


def test_cdisc_laboratory_feed(reference):
    reading, _, rows = export(reference, "cdisc/adsl.csv", "cdisc/sdtm_lb_psa.csv")
    found = reading.records.measurements
    # CDISC has no day 0.
    days = [(row["USUBJID"], int(row["LBDY"]) - (int(row["LBDY"]) > 0), float(row["LBORRES"])) for row in rows]
    assert sorted(zip(found["id"], (found["time"] * 365.25).round(), found["value"], strict=True)) == sorted(days)
    assert reading.records.about.axis("psa") == "PSA (ng/mL)"
    assert reading.account.totals["received"].tolist() == [306, 41]


def test_cdisc_time_to_event(reference):
    reading, question, rows = export(reference, "cdisc/adtte_onco.csv", time_unit="days")
    survival = {row["USUBJID"]: row for row in rows if row["PARAMCD"] == "OS"}
    outcomes = ask(reading.records, question).outcomes
    expected = {id: int(row["AVAL"]) - 1 for id, row in survival.items() if int(row["AVAL"]) > 0}
    assert outcomes["end"].to_dict() == expected
    assert set(outcomes.index[outcomes["cause"] != "none"]) == {id for id in survival if survival[id]["CNSR"] == "0"}


def test_redcap_events(reference):
    times = {"baseline_visit_arm_1": 0, "follow_up_visit_da_arm_1": 14}
    reading, _, rows = export(reference, "redcap/covican_data.csv", visit_times=times, time_unit="days")
    admitted = {row["record_id"] for row in rows if row["d_admission"]}
    assert set(reading.records.people.index) == admitted
    for name in ("potassium", "fio2"):
        assert marker(reading, name) == sorted(float(r[name]) for r in rows if r[name] and r["record_id"] in admitted)
    box = "underlying_disease_hemato_6"
    ticked = sum(row["underlying_disease_hemato___6"] == "1" for row in rows if row["record_id"] in admitted)
    assert reading.records.covariates[box].sum() == ticked


def test_redcap_repeating_instruments(reference):
    reading, _, rows = export(reference, "redcap/redcapr_vignette_repeating_data.csv")
    assert marker(reading, "sbp") == sorted(float(row["sbp"]) for row in rows if row["sbp"])
    assert marker(reading, "bb2") == [2.2]
    assert reading.records.covariates["bmi"].tolist() == [111, 222]
    reading, _, rows = export(reference, "redcap/redcapr_repeating_instruments_sparse_data.csv")
    assert reading.mapping.time == ("date_bp",)
    assert marker(reading, "bp_systolic") == [110, 111, 112, 114]
    assert "first_name" not in reading.records.covariates


@pytest.mark.parametrize("name", ["sample.sav", "sample.dta", "sample.sas7bdat", "sample.xpt", "sample_missing.sav"])
def test_statistical_packages(reference, name):
    path = reference / "exports/stat_packages" / name
    (sheet,) = read_sheets(name, path.read_bytes())
    right = [row for row in rows_of(path.with_suffix(".csv")) if row["mychar"]]
    assert sheet["mychar"].tolist() == [row["mychar"] for row in right]
    assert sheet["mydate"].tolist() == [row["mydate"].replace("#NULL!", "") for row in right]
    covariates = read_files(
        ColumnMapping(subjects=str(path), id="mychar", covariates=("mynum", "mylabl", "myord"))
    ).records.covariates
    expected = pd.DataFrame(right)[list(covariates)].replace("#NULL!", "nan").astype(float)
    pd.testing.assert_frame_equal(covariates.reset_index(drop=True), expected)


def test_the_template_is_mapped_without_a_change():
    book = openpyxl.load_workbook(io.BytesIO(template_workbook()))
    rows = {
        "Subjects": [
            ["007", "North", date(1950, 1, 1), date(2020, 1, 1), "active"],
            ["7", "South", date(1955, 1, 1), date(2020, 1, 1), "treated", date(2021, 6, 1)],
        ],
        "Visits": [["007", date(2020, 1, 1), "<0.1", "T1c"], ["007", date(2021, 1, 1), 4.125, "cT2a"]],
        "Biopsies": [["007", date(2020, 1, 1), "3+3"], ["7", date(2021, 1, 1), "3+4=7"]],
    }
    for name, lines in rows.items():
        for line in lines:
            book[name].append(line)
    book.save(file := io.BytesIO())
    reading, question = as_proposed(read_sheets("filled.xlsx", file.getvalue()))
    cohort = ask(reading.records, question)
    assert cohort.outcomes["cause"].to_dict() == {"007": "none", "7": "progression"}
    assert (marker(reading, "psa"), marker(reading, "dre")) == ([0.1, 4.125], [0, 1])
    assert (cohort.about.axis("psa"), cohort.people["site"].tolist()) == ("PSA (ng/mL)", ["North", "South"])
    assert reading.account.queries.empty


def test_a_column_per_visit_is_proposed():
    table = b"id,age,gtn,hcg_1w,hcg_2w,node4\n1,30,0,900,400,1\n2,28,1,800,,0\n"
    reading, question = as_proposed(read_sheets("mole.csv", table))
    assert reading.records.measurements[["time", "value"]].to_numpy().tolist() == [[1, 900], [1, 800], [2, 400]]
    assert (reading.mapping.time_unit, list(reading.records.covariates)) == ("weeks", ["age", "node4"])
    assert question.events == {"GTN": ("1",)}
