"""Cells of text that are read rightly or asked about, and never guessed."""

import pytest

from cohortwatch.errors import DataError
from cohortwatch.importing.dates import UnclearDates
from cohortwatch.importing.formats import read_sheets
from cohortwatch.importing.load import read_files
from cohortwatch.importing.numbers import UnclearMark
from cohortwatch.importing.values import UnknownUnit

PEOPLE = "id\n007\n"
DATED = {"subjects": "id,entry\n007,2020-01-01\n", "entry": "entry", "time_unit": "days"}


@pytest.fixture
def column(read):
    """column("4", "5") reads these cells of a marker, and gives its values and the cells that are queried."""

    def reading(*cells, name="psa", **keys):
        rows = "".join(f'007,{time},"{cell}"\n' for time, cell in enumerate(cells))
        found = read(subjects=PEOPLE, visits=f"id,time,{name}\n{rows}", **keys)
        return found.records.measurements["value"].tolist(), len(found.account.lost)

    return reading


@pytest.mark.parametrize("cell", ["4.8²", "10⁵", "²4.8", "³", "4½", "4.8₂", "4①", "10⁻³", "<²"])
def test_a_raised_figure_is_no_digit(column, cell):
    assert column("4", "5", cell) == ([4, 5], 1)


def test_a_power_of_ten_belongs_to_the_number_or_to_its_unit(column):
    assert column("1.2×10⁵", "3 x 10^4 IU/L", name="hcg") == ([120_000, 30_000], 0)
    assert column("4.5 x10⁹/L", "5 x10^9/L", name="wbc", units={"wbc": "x109/L"}) == ([4.5, 5], 0)


@pytest.mark.parametrize("shown", ["4,2", "<0,1", "4,2 ng/mL"])
def test_a_point_among_decimal_commas_marks_thousands(column, shown):
    assert column(shown, "1.250")[0][1] == 1250


def test_a_point_is_asked_about_where_the_marks_are_mixed(read, column):
    with pytest.raises(UnclearMark, match=r"row 4, column 'psa': '1\.250'"):
        column("4,2", "5.5", "1.250")
    with pytest.raises(UnclearMark):
        read(subjects=PEOPLE, visits='id,time,hcg,weight\n007,0,1.250,"70,5"\n')
    assert column("4,2", *["5.5"] * 60, "1.251")[0][-1] == 1.251


def test_two_names_for_one_unit_need_no_factor(column):
    assert column("4 ng/mL", "5 µg/L", "6 ug/l", "7 mcg/L") == ([4, 5, 6, 7], 0)
    assert column("4 IU/L", "5 mIU/mL", name="hcg") == ([4, 5], 0)


def test_one_cell_in_another_unit_does_not_set_the_unit_of_the_rest(column):
    with pytest.raises(UnknownUnit, match="'4850 ng/L' is in 'ng/L', but psa is in 'ng/mL'"):
        column("4", "5", "4850 ng/L")


@pytest.mark.parametrize(
    ("value", "unit"), [("result", "unit"), ("result", "UoM"), ("LBORRES", "LBORRESU"), ("v", "x")]
)
def test_a_feeds_units_count_though_the_mapping_does_not_name_them(read, value, unit):
    visits = f"id,time,test,{value},{unit}\n007,0,psa,4,ng/mL\n007,1,psa,5,ng/mL\n007,2,psa,4850,ng/L\n"
    with pytest.raises(UnknownUnit, match="'4850' is in 'ng/L'"):
        read(subjects=PEOPLE, visits=visits, test="test", value=value)


def test_a_ward_is_no_unit(read):
    visits = "id,time,test,result,unit\n007,0,psa,4,Urology\n007,1,psa,5,Oncology\n"
    assert len(read(subjects=PEOPLE, visits=visits, test="test", value="result").records.measurements) == 2


def test_units_count_for_covariates_and_among_several_markers(read):
    with pytest.raises(UnknownUnit):
        read(subjects="id,psa,psa unit\na,4,ng/mL\nb,4000,ng/L\n")
    with pytest.raises(UnknownUnit):
        read(subjects=PEOPLE, visits="id,time,psa,unit,volume\n007,0,4,ng/mL,30\n007,1,4000,ng/L,31\n")
    with pytest.raises(DataError, match=r"column 'unit' has the units .* does not say of which marker"):
        read(subjects=PEOPLE, visits="id,time,psa,volume,unit\n007,0,4,30,ng/mL\n007,1,4000,31,ng/L\n")


@pytest.mark.parametrize(
    "cell",
    [
        "2020-01-15T08",
        "2020-01-15T-:30",
        "20200115T083000Z",
        "15JAN2020:08:30:00",
        "Wed 15 Jan 2020",
        "15.01.2020 8h30",
    ],
)
def test_a_time_of_day_in_any_precision_is_dropped(read, values, cell):
    assert values(read(visits=f"id,time,psa\n007,{cell},4\n", **DATED)) == [("007", 14, "psa", 4)]


def test_a_time_may_name_its_unit(read, values):
    visits = "id,time,psa\n007,14 days 00:00:00,4\n007,3 weeks,4\n007,4,4\n"
    assert [row[1] for row in values(read(subjects=PEOPLE, visits=visits, time_unit="weeks"))] == [2, 3, 4]


def test_each_file_keeps_an_order_of_dates_of_its_own(read, tmp_path):
    keys = {"visits": "id,time,psa\n007,15/01/2020,4\n", "biopsy_result": "result", **DATED}
    with pytest.raises(UnclearDates) as unclear:
        read(biopsies="id,time,result\n007,02/03/2020,0\n", **keys)
    assert unclear.value.column == "biopsies: time"
    saved = read(biopsies="id,time,result\n007,01/16/2020,0\n", **keys).mapping
    assert saved.date_order == {"visits: time": "dmy", "biopsies: time": "mdy"}
    (tmp_path / "biopsies.csv").write_text("id,time,result\n007,02/03/2020,0\n")
    assert read_files(saved.beside(tmp_path)).records.biopsies["time"].tolist() == [33]


def test_a_half_swapped_batch_below_sound_rows_is_refused(read):
    sound = [f"2020-02-{day:02}" for day in range(1, 29)]
    batch = [*(f"2021-{month:02}-03" for month in range(1, 13)), *(f"{day}/03/2021" for day in range(13, 28))]
    with pytest.raises(DataError, match="swapped their day and month"):
        read(visits="id,time,psa\n" + "".join(f"007,{day},4\n" for day in (*sound, *batch)), **DATED)


def test_an_id_may_look_like_a_comment_or_a_total(read):
    subjects = "id,entry,age\n#A12,2020-01-01,60\nSUM,2020-01-01,61\n#exported today\n# by,the,registry\nSum,,121\n"
    assert read(subjects=subjects, entry="entry").records.people.index.tolist() == ["#A12", "SUM"]


def test_redcaps_own_columns_in_an_export_with_labels_are_not_loaded(read):
    visits = (
        "Record ID,Repeat Instrument,Repeat Instance,Age,Complete?,Time,PSA,Weight,Complete?\n"
        "1,,,61,Complete,,,,\n1,Lab,1,,,0,4,80,Complete\n1,Lab,2,,,1,5,80,Complete\n"
    )
    records = read(visits=visits, id="Record ID").records
    assert (list(records.covariates), set(records.measurements["marker"])) == (["age"], {"psa", "Weight"})


def test_redcaps_missing_data_codes_are_blank(read):
    rows = ["1,1,Yes,F,MSK", "2,NI,Not asked (NASK),UNK,JHU", "3,ASKU,NI,M,JHU", "4,0,No,M,MSK"]
    covariates = read(
        subjects="\n".join(["record_id,smoker,aspirin,sex,centre", *rows]), id="record_id"
    ).records.covariates
    assert covariates.isna().sum().to_dict() == {"smoker": 2, "aspirin": 2, "sex": 1, "centre": 0}
    assert covariates["smoker"].dropna().tolist() == [1, 0]


@pytest.mark.parametrize(("town", "page"), [("Łódź", "cp1250"), ("Москва", "windows-1251"), ("東京", "shift_jis")])
def test_the_encoding_key_names_the_code_page_of_files_that_are_not_unicode(read, town, page):
    for written in (page, "utf-8", "utf-16"):
        reading = read(subjects=f"id,town\n1,{town}\n".encode(written), encoding=page)
        assert reading.records.covariates["town"].tolist() == [town]


def test_text_in_an_unnamed_or_unknown_code_page_is_refused(read):
    with pytest.raises(DataError, match='encoding = "cp1250"'):
        read_sheets("a.csv", "id,town\n1,Ťažký\n".encode("cp1250"))
    with pytest.raises(ValueError, match="'klingon' is no code page"):
        read(subjects=PEOPLE, encoding="klingon")
