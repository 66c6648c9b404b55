import io
from datetime import date

import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from cohortwatch.errors import DataError
from cohortwatch.importing import limits
from cohortwatch.importing.formats import read_sheets

SUBJECTS = "id,entry\n007,2020-01-15\n7,2020-03-02\n"
CLEAN = "id,date,psa\n007,2020-01-15,4.25\n007,2020-01-25,1234.5\n7,2020-03-04,≤0.1\n"
RIGHT = [("007", 0, "psa", 4.25), ("007", 10, "psa", 1234.5), ("7", 2, "psa", 0.1)]
KEYS = {"subjects": SUBJECTS, "entry": "entry", "time": "date", "time_unit": "days"}
EUROPEAN = "id;date;psa\n007;15.01.2020;4,25\n007;25.01.2020;1.234,5\n7;04.03.2020;<0,1\n"

VARIANTS = {
    "clean": CLEAN,
    "european": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "windows": f"Hôpital Général\n{EUROPEAN}".replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "title": f"PSA export\nMade by,registry\n\n{CLEAN}",
    "separator line": f"sep=;\n{EUROPEAN}",
    "empty rows": CLEAN.replace("\n7,", "\n\n,,\n  \n7,") + ",,\n\n",
    "spaces": CLEAN.replace(",", " ,\N{NO-BREAK SPACE} "),
    "capitals": CLEAN.replace("id,date,psa", "ID,Date,PSA"),
    "trailing separator": CLEAN.replace("5\n", "5,\n").replace("1\n", "1,\n"),
    "total": CLEAN + "Total,,1238.85\n",
    "units": CLEAN.replace("4.25", "4.25 ng/mL"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "month first": CLEAN.replace("2020-01-15", "1/15/2020").replace("2020-01-25", "1/25/2020 2:30 PM"),
    "month names": CLEAN.replace("2020-01-15", "15JAN2020").replace("2020-03-04", '"March 4th, 2020"'),
    "times of day": CLEAN.replace("-25", "-25T23:30:00-05:00"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_like_the_clean_file(read, values, name):
    reading = read(visits=VARIANTS[name], **KEYS)
    assert values(reading) == RIGHT
    assert reading.records.measurements["limit"].tolist() == [0, 0, -1]


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "sav", "dta", "xpt"])
def test_typed_files_read_like_text(read, values, tmp_path, kind):
    days = [date(2020, 1, 15), date(2020, 1, 25), date(2020, 3, 4), date(2020, 3, 5)]
    table = pd.DataFrame({"id": ["007", "007", "7", "7"], "date": days, "psa": [4.25, 1234.5, 0.1, None]})
    path = tmp_path / f"visits.{kind}"
    if kind == "xlsx":
        with pd.ExcelWriter(path, engine="xlsxwriter") as book:
            pd.DataFrame({"Read me": ["Notes"]}).to_excel(book, sheet_name="Notes")
            table.to_excel(book, sheet_name="PSA", startrow=2, startcol=1, index=False)
    elif kind == "parquet":
        table.to_parquet(path)
    else:
        {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}[kind](table, path)
    assert values(read(visits=path.name, **KEYS)) == RIGHT


def test_spss_missing_codes_are_blank_and_labels_are_optional(read, tmp_path):
    table = pd.DataFrame({"id": [1.0, 2.0], "age": [61.0, 999.0], "sex": [1.0, 2.0]})
    labels = {"sex": {1: "man", 2: "woman"}}
    pyreadstat.write_sav(table, tmp_path / "a.sav", missing_ranges={"age": [999]}, variable_value_labels=labels)
    covariates = read(subjects="a.sav", value_labels=True).records.covariates
    assert covariates.fillna("").to_dict("index") == {"1": {"age": 61, "sex": "man"}, "2": {"age": "", "sex": "woman"}}


@pytest.mark.parametrize(
    ("visits", "message"),
    [
        ("id,date,psa\n7,03/04/2020,1\n", "column 'date'.*'03/04/2020' in row 2.*day, month, year or as month"),
        ("id,date,psa\n7,13/04/2020,1\n7,14/04/2020,1\n7,04/15/2020,2\n", "'04/15/2020' in row 4.*another order"),
        ("id,date,psa\n7,21-03-15,1\n", "day, month, year or as year, month, day"),
        ("id,date,psa\n7,43894,1\n", "spreadsheet's day numbers"),
        ('id,date,psa\n7,2020-03-04,"1,234"\n', "row 2, column 'psa': '1,234'.*`decimal`"),
        ("id;date;psa\n7;2020-03-04;1.234\n", "row 2, column 'psa': '1.234'.*`decimal`"),
        ('id,date,psa\n7,2020-03-04,"1\n7,2020-03-05,2\n7,2020-03-06,3\n', "row 2: a cell opens a quote"),
        ("id,date,psa\n7,2020-03-04,1,5\n7,2020-03-05,2,5\n", "row 2 and most others: more cells"),
        ("id,date,psa,psa\n7,2020-03-04,1,2\n", "two columns named 'psa'"),
        ("id,when,psa\n7,2020-03-04,1\n", "no column 'date'"),
        ("id,date,psa\n07,2020-03-04,1\n", "'07' is not an id in subjects.csv"),
        ("id,date,psa\n", "no rows"),
        ("\n\n", "is empty"),
    ],
)
def test_what_is_unclear_is_refused_by_name(read, visits, message):
    with pytest.raises(DataError, match=f"visits.csv.*{message}"):
        read(visits=visits, **KEYS)


@pytest.mark.parametrize(
    ("cell", "order", "days"), [("03/04/2020", "dmy", 32), ("03/04/2020", "mdy", 2), ("43894", "spreadsheet", 2)]
)
def test_the_answer_settles_unclear_dates(read, values, cell, order, days):
    reading = read(visits=f"id,date,psa\n7,{cell},1\n", date_order={"date": order}, **KEYS)
    assert values(reading) == [("7", days, "psa", 1)]


def test_an_unquoted_decimal_comma_does_not_shift_into_the_next_column(read, values):
    reading = read(subjects="id\n1\n", visits="id,time,psa,dre\n1,0,4,0\n1,1,4,2,\n1,2,5,1\n")
    assert [time for _, time, _, _ in values(reading)] == [0, 0, 2, 2]
    assert reading.account.queries[["row", "fate"]].to_numpy().tolist() == [[3, "unreadable"]]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.sav", "a.sas7bdat"])
def test_a_damaged_file_is_named(name):
    with pytest.raises(DataError, match=f"{name} cannot be read"):
        read_sheets(name, b"id,age\n1,2\n")


@pytest.mark.parametrize("what", ["bytes", "rows", "columns", "cells", "people", "values"])
def test_each_limit_is_refused(read, monkeypatch, what):
    monkeypatch.setitem(limits.LIMITS, what, 1)
    with pytest.raises(DataError, match=f"{what}, and Cohortwatch reads at most 1"):
        read(visits=CLEAN, **KEYS)


def test_a_far_off_cell_is_refused_before_the_worksheet_is_read():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "id")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(DataError, match="17,179,869,184 cells"):
        read_sheets("a.xlsx", file.getvalue())
