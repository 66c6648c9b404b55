"""Ordinary exports that are easy to read wrongly without a word."""

import tomllib

import pytest

from cohortwatch.analysis.file import CohortSpec
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.errors import DataError
from cohortwatch.importing.first_question import propose_question
from cohortwatch.importing.formats import read_sheets
from cohortwatch.importing.load import read_files
from cohortwatch.importing.proposal import propose
from cohortwatch.importing.values import UnknownUnit
from cohortwatch.present.account import account_section, query_list
from pages.forms.mapping import as_lines

PEOPLE = "id\n007\n"
NG_PER_ML = {"units": {"psa": "ng/mL"}, "conversions": {"psa": {"ng/L": 0.001}}}
FEED = {"subjects": PEOPLE, "test": "test", "value": "value", "unit": "unit"}


def reasons(reading):
    return dict(reading.account.queries[["row", "reason"]].to_numpy().tolist())


def proposed(**files):
    sheets = [sheet for name, text in files.items() for sheet in read_sheets(f"{name}.csv", text.encode())]
    return read_files(ColumnMapping(**propose(sheets)), sheets=sheets)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_lone_sign_at_the_end_of_a_file_is_decoded(encoding):
    cell = "µg/L" if encoding == "cp1252" else "≤0.1"
    (sheet,) = read_sheets("a.csv", ("id,psa\n" + "1,2\n" * 3 + f"Hôpital,{cell}\n").encode(encoding))
    assert (sheet["id"].iloc[-1], sheet["psa"].iloc[-1].casefold()) == ("Hôpital", cell.casefold())


@pytest.mark.parametrize("column", ["PSA unit", "psa_units", "Unit"])
def test_a_column_of_units_beside_a_marker_counts(read, values, column):
    visits = f"id,time,psa,{column},dre\n007,0,4000,ng/L,\n007,1,5,ng/mL,\n007,2,6,ng/mL,\n"
    with pytest.raises(UnknownUnit, match="row 2, column 'psa': '4000' is in 'ng/L', but psa is in 'ng/mL'") as found:
        read(subjects=PEOPLE, visits=visits)
    assert found.value.settled(ColumnMapping(), 0.001) == ColumnMapping(**NG_PER_ML)
    assert [row[-1] for row in values(read(subjects=PEOPLE, visits=visits, **NG_PER_ML))] == [4, 5, 6]


def test_a_value_without_its_unit_is_not_guessed_where_units_differ(read, values):
    visits = "id,time,test,value,unit\n007,0,psa,4,ng/mL\n007,1,psa,4200,ng/L\n007,2,psa,4300,\n"
    reading = read(visits=visits, **FEED, **NG_PER_ML)
    assert [row[-1] for row in values(reading)] == [4, 4.2]
    assert reasons(reading) == {4: "without a unit, though psa comes in several"}


def test_a_limit_in_a_column_of_its_own_is_kept(read):
    visits = "id,time,test,flag,value,unit\n007,0,psa,<,0.1,\n007,1,psa,H,9,\n007,2,psa,>,>100,\n"
    assert read(visits=visits, **FEED).records.measurements["limit"].tolist() == [-1, 0, 1]
    assert read(visits=visits.replace("flag", "ref sign"), **FEED).records.measurements["limit"].tolist() == [0, 0, 1]


def test_not_detected_is_queried_and_the_query_says_that_the_value_is_not_used(read):
    reading = read(subjects=PEOPLE, visits="id,time,psa,dre\n007,0,4,T1c\n007,1,ND,T1c\n007,2,5,T1c\n")
    assert reasons(reading) == {3: "not a number; only the rest of the row is used"}


@pytest.mark.parametrize(("words", "codes"), [(("-", "+"), {}), (("?", "firm"), {"dre": {"?": 0, "firm": 1}})])
def test_a_sign_that_is_a_finding_is_not_blank(read, values, words, codes):
    reading = read(subjects=PEOPLE, visits="id,time,dre\n007,0,{}\n007,1,{}\n".format(*words), codes=codes)
    assert [row[-1] for row in values(reading)] == [0, 1]


@pytest.mark.parametrize("row", ["a,2020-01-01,9999-12-31,new", "a,3020-01-01,,new"])
def test_a_far_off_year_is_no_date(read, row):
    subjects = f"id,entry,exit,status\n{row}\nb,2020-01-01,2021-01-01,died\n"
    reading = read(subjects=subjects, entry="entry", end="exit", outcome="status", events={"death": ["died"]})
    assert reading.records.people.index.tolist() == ["b"]
    assert reading.account.totals[["used", "unreadable"]].to_numpy().tolist() == [[1, 1]]


def test_dates_that_a_spreadsheet_half_converted_are_refused(read):
    def visits(*more):
        days = [*(f"2020-{month:02}-11" for month in range(1, 8)), "25/11/2020", *more]
        return "id,time,psa\n" + "".join(f"007,{day},4\n" for day in days)

    with pytest.raises(DataError, match=r"'25/11/2020' in row 9 are text.*swapped their day and month"):
        read(subjects=PEOPLE, visits=visits(), entry_at="first visit")
    with pytest.raises(DataError, match="swapped their day and month"):
        read(subjects=PEOPLE, visits=visits("2020-03-20"), entry_at="first visit")
    sound = visits(*(f"2020-03-{day}" for day in range(13, 23)))
    assert len(read(subjects=PEOPLE, visits=sound, entry_at="first visit").records.measurements) == 18


def test_ids_that_lost_their_zeros_and_a_repeated_header_are_named(read):
    reading = read(subjects="id\n007\n123\nid\n", visits="id,time,psa\n123,0,4\n7,0,5\n")
    assert reading.records.people.index.tolist() == ["007", "123"]
    assert "leading zeros" in reasons(reading)[3]
    assert account_section(reading.account).warnings[0].count("matches nobody: 1 result.")


@pytest.mark.parametrize(
    "table",
    [
        "id,psa_0m,psa_6m\na,4,<0.1\n",
        "id,PSA month 0,PSA month 6\na,4,<0.1\n",
        "id,entry date,PSA1,Date1,PSA2,Date2\na,2020-01-01,4,2020-01-01,<0.1,2020-07-01\n",
    ],
)
def test_a_column_per_visit_is_proposed_as_one_marker_and_never_as_covariates(table):
    records = proposed(people=table).records
    assert records.measurements[["marker", "value"]].to_numpy().tolist() == [["psa", 4], ["psa", 0.1]]
    assert records.covariates.columns.empty


def test_visits_are_proposed_whatever_their_dates_are_called():
    visits = "id,Collected,Age at visit,PSA\n" + "".join(f"a,202{year}-01-01,6{year},4\n" for year in range(3))
    reading = proposed(patients="id,born,enrolled\na,1960-01-01,2020-01-01\n", results=visits)
    assert reading.records.measurements["marker"].tolist() == ["psa"] * 3


def test_a_query_on_an_excluded_row_is_not_given_as_the_cause(read):
    biopsies = "id,time,gleason\n007,1,3+4\n007,2,3+3\n"
    keys = {"biopsy_events": {"progression": ["GG2"]}, "biopsy_no_event": ["GG1"], "biopsy_scale": "gleason"}
    queries = read(subjects=PEOPLE, biopsies=biopsies, biopsy_result="gleason", **keys).account.queries
    assert [reason[:24] for reason in queries["reason"]] == ["also queried: a lower gr", "after the first positive"]


def test_proposed_events_are_named_by_nouns():
    records = proposed(people="id,status\na,Died\nb,dead\nc,Treated\nd,active\n").records
    assert propose_question(records).events == {"death": ("Died", "dead"), "treatment": ("Treated",)}


def test_a_key_typed_below_the_further_keys_joins_no_table():
    keys = {"ranges": {'p"sa': [0.0, float("inf")]}, "units": {"psa": "µg/L"}, "value_labels": True}
    assert tomllib.loads(as_lines(keys) + "missing = [0, 999]") == keys | {"missing": [0, 999]}


@pytest.mark.parametrize(
    ("cell", "keys", "kept"),
    [
        ("999", {}, False),
        ("-99,0", {}, False),
        ("998", {}, True),
        ("99", {}, True),
        (">999", {}, True),
        ("999", {"ranges": {"protein": [0, 5000]}}, True),
    ],
)
def test_a_number_in_nines_far_from_all_others_is_queried_as_a_code(read, cell, keys, kept):
    visits = "id;time;protein\n" + "".join(f"007;{time};{3 + time % 3},5\n" for time in range(30)) + f"007;30;{cell}\n"
    reading = read(subjects=PEOPLE, visits=visits, **keys)
    assert len(reading.records.measurements) == 30 + kept
    assert any("taken for a code" in reason for reason in reasons(reading).values()) != kept


def test_a_row_that_lost_a_cell_is_not_listed_as_used(read):
    visits = "id,time,psa,albumin\n007,0,4,3.5\n007,1,4,lost\n007,2,5,3.5\n007,2,6,\n007,3,lost,\n007,4,4,3.5\n"
    account = read(subjects=PEOPLE, visits=visits).account
    fates = dict(query_list(account).query("File == 'visits.csv'")[["Row", "Fate"]].to_numpy())
    assert fates == {3: "partly used", 4: "used, with a query", 5: "used, with a query", 6: "unreadable"}
    assert any(line.startswith("  1 partly used: not a number") for line in account.sentences())
    assert account.totals.set_index("file").at["visits.csv", "used"] == 5


@pytest.mark.parametrize(("highest", "kept"), [(5.5, False), (400, True)])
def test_a_few_new_values_are_judged_among_the_stored_ones(read, tmp_path, highest, kept):
    people = "id,weight\n" + "".join(f"p{n},{70 + n % 20}.5\n" for n in range(30))
    visits = "id,time,protein,mri\n" + "".join(f"p{n},0,{highest if n else 3.5},{1 + n % 5}\n" for n in range(30))
    first = read(subjects=people, visits=visits)
    (tmp_path / "subjects.csv").write_text("id,weight\nnew,999\n")
    (tmp_path / "visits.csv").write_text("id,time,protein,mri\np0,1,999,9\np1,1,4.5,2\n")
    spec = CohortSpec(subjects="subjects.csv", visits="visits.csv").beside(tmp_path)
    added = read_files(spec, known=first.records)
    assert set(added.account.lost["column"]) == {"weight", "mri"} | (set() if kept else {"protein"})
    assert (999 in set(added.records.measurements["value"])) == kept


def test_a_psa_of_999_is_queried_but_kept(read):
    visits = "id,time,psa\n" + "".join(f"007,{time},4.5\n" for time in range(30)) + "007,30,999\n"
    reading = read(subjects=PEOPLE, visits=visits)
    assert reading.records.measurements["value"].max() == 999
    assert any("perhaps a code" in reason for reason in reasons(reading).values())


@pytest.mark.parametrize(("cell", "kept"), [("9", False), ("3.5", False), ("0", True), ("6", True)])
def test_a_stray_number_among_mri_scores_is_queried(read, cell, kept):
    visits = "id,time,mri\n" + "".join(f"007,{time},{1 + time % 5}\n" for time in range(30)) + f"007,30,{cell}\n"
    reading = read(subjects=PEOPLE, visits=visits)
    assert len(reading.records.measurements) == 30 + kept
    assert ("no score from 1 to 5" in reasons(reading).values()) != kept
