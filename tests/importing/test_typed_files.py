"""Workbooks, Parquet and statistical packages, whose cells have types and formats of their own."""

import io
from datetime import date
from decimal import Decimal

import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.errors import DataError
from cohortwatch.importing.dates import UnclearDates
from cohortwatch.importing.extracts import SavedMapping
from cohortwatch.importing.formats import read_sheets
from cohortwatch.importing.proposal import propose_files

PEOPLE = "id\n007\n"
DATED = {"subjects": "id,entry\n007,2020-01-01\n", "entry": "entry", "time_unit": "days"}
DAY = (date(2020, 1, 15) - date(1960, 1, 1)).days
WRITERS = {"dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport, "sav": pyreadstat.write_sav}


def workbook(**tabs):
    """A worksheet whose name starts with `old` is hidden, and a cell that starts with # is an error."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in tabs.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    error = str(cell).startswith("#")
                    sheet.write_formula(row, column, "=1", None, cell) if error else sheet.write(row, column, cell)
            if name.startswith("old"):
                sheet.hide()
    return file.getvalue()


def package_file(folder, kind, number, display):
    table = pd.DataFrame({"id": "007", "time": [float(number), None], "psa": [4.0, None]})
    WRITERS[kind](table, folder / f"visits.{kind}", variable_format={"time": display})
    return f"visits.{kind}"


@pytest.mark.parametrize(
    ("kind", "display", "number"),
    [
        *(("dta", display, DAY) for display in ("%td", "%tdDD/NN/CCYY", "%-tdMon_dd,_CCYY", "%dD_m_Y", "%tdCCYY")),
        *(("dta", display, DAY * 86_400_000 + 3e7) for display in ("%tcDDmonCCYY_HH:MM", "%tC", "%tcHH:MM")),
        *(("xpt", display, DAY) for display in ("DDMMYYP10.", "DATE11.", "WORDDATX20.", "MONYY7.", "NLDATE20.")),
        *(("xpt", display, DAY * 86_400 + 60) for display in ("DATEAMPM22.", "E8601DT19.", "DTDATE9.")),
        *(("sav", display, (date(2020, 1, 15) - date(1582, 10, 14)).days * 86_400) for display in ("SDATE10", "MOYR8")),
    ],
)
def test_a_date_is_a_date_in_any_display_format(read, values, tmp_path, kind, display, number):
    assert values(read(visits=package_file(tmp_path, kind, number, display), **DATED)) == [("007", 14, "psa", 4)]


def test_a_stata_month_is_no_time_since_entry(read, tmp_path):
    reading = read(visits=package_file(tmp_path, "dta", 720, "%tm"), **DATED)
    assert reading.account.lost["value"].tolist() == ["2020m1"]


def test_day_numbers_without_a_format_are_asked_about_with_the_year_that_each_answer_gives(read, values):
    visits = f"id,time,psa\n007,{DAY},4\n"
    with pytest.raises(UnclearDates, match=r"Stata's day numbers \(the year 2020\).*spreadsheet.*\(the year 1960\)"):
        read(visits=visits, **DATED)
    assert values(read(visits=visits, date_order={"time": "sas"}, **DATED)) == [("007", 14, "psa", 4)]


@pytest.mark.parametrize(
    ("town", "written", "key"), [("Zürich", "cp1252", None), ("Łódź", "utf-8", "cp1250"), ("Łódź", "cp1250", "cp1250")]
)
@pytest.mark.parametrize("kind", ["xpt", "dta"])
def test_a_package_file_that_declares_no_encoding(read, tmp_path, kind, town, written, key):
    path, raw = tmp_path / f"people.{kind}", town.encode(written)
    WRITERS[kind](pd.DataFrame({"id": ["1"], "town": ["Q" * len(raw)]}), path)
    path.write_bytes(path.read_bytes().replace(b"Q" * len(raw), raw))
    assert read(subjects=path.name, encoding=key).records.covariates["town"].tolist() == [town]


@pytest.mark.parametrize("resolution", ["s", "ns"])
@pytest.mark.parametrize(("unit", "right"), [("days", 91), ("weeks", 13)])
def test_a_parquet_duration_is_counted_in_the_cohorts_unit(read, values, tmp_path, resolution, unit, right):
    times = pd.to_timedelta([0, 91, None], unit="D").as_unit(resolution)
    pd.DataFrame({"id": "007", "time": times, "psa": [4, 5, None]}).to_parquet(tmp_path / "visits.parquet")
    assert [row[1] for row in values(read(subjects=PEOPLE, visits="visits.parquet", time_unit=unit))] == [0, right]


@pytest.mark.parametrize("ids", [[123456789012345.0, None], [Decimal("123456789012345.00"), None]])
def test_a_long_id_that_parquet_holds_as_a_number_keeps_its_digits(read, values, tmp_path, ids):
    pd.DataFrame({"id": ids, "time": 0, "psa": 4}).to_parquet(tmp_path / "visits.parquet")
    assert values(read(subjects="id\n123456789012345\n", visits="visits.parquet")) == [("123456789012345", 0, "psa", 4)]


def test_error_cells_are_queried_and_are_never_a_person_a_site_or_a_category(read, tmp_path):
    people = [["id", "site", "smoker"], ["a", "York", 1], ["b", "#REF!", "#DIV/0!"], ["c", "York", "#NUM!"]]
    people += [["d", "York", 0], ["#NAME?", "York", 0]]
    visits = [["id", "time", "psa", "dre"], ["a", 0, "#VALUE!", "T1c"], ["a", 1, 4, "#REF!"]]
    (tmp_path / "a.xlsx").write_bytes(workbook(people=people, visits=visits))
    reading = read(subjects="a.xlsx#people", visits="a.xlsx#visits", site="site")
    assert reading.records.people["site"].to_dict() == {"a": "York", "b": "", "c": "York", "d": "York"}
    assert reading.records.covariates["smoker"].dropna().tolist() == [1, 0]
    assert sorted(reading.account.lost["value"]) == ["", "#DIV/0!", "#NUM!", "#REF!", "#REF!", "#VALUE!"]


@pytest.mark.parametrize(("cell", "right"), [(1.251, 1.251), ("1.251", 1251)])
def test_a_workbooks_number_is_not_read_by_the_decimal_mark_of_its_text(read, values, tmp_path, cell, right):
    (tmp_path / "a.xlsx").write_bytes(workbook(lab=[["id", "time", "psa"], ["007", 0, "4,2"], ["007", 1, cell]]))
    for keys in ({}, {"decimal": ","}):
        assert [row[-1] for row in values(read(subjects=PEOPLE, visits="a.xlsx", **keys))] == [4.2, right]


def test_a_hidden_worksheet_is_read_only_by_name_and_gives_way_to_a_visible_one(read, values, tmp_path):
    old, new = [["id", "time", "psa"], ["007", 0, 4]], [["id", "time", "psa", "flag"], ["007", 0, 19, "H"]]
    (tmp_path / "a.xlsx").write_bytes(data := workbook(new=new, old=old))
    assert values(read(visits="a.xlsx", markers=["psa"]))[0][-1] == 19
    assert values(read(visits="a.xlsx#old", markers=["psa"]))[0][-1] == 4
    assert propose_files(read_sheets("a.xlsx", data)[::-1])["subjects"] == "a.xlsx#new"

    header = {"a.xlsx#old": ("id", "time", "psa")}
    saved = SavedMapping(mapping=ColumnMapping(visits="a.xlsx#old"), headers=header, needed=header)
    assert saved.for_sheets(read_sheets("a.xlsx", data)).visits == "a.xlsx#new"
    assert saved.for_sheets(read_sheets("b.xlsx", workbook(notes=[["Read me"]], old=old))).visits == "b.xlsx#old"
    with pytest.raises(DataError, match="#new has no column 'psa'"):
        saved.for_sheets(read_sheets("a.xlsx", workbook(new=[["id", "time", "tpsa"], ["007", 0, 19]], old=old)))
