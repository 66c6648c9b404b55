import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import altair as alt
import openpyxl
import pandas as pd
import pytest
from pypdf import PdfReader

from cohortwatch.present.reports import pdf
from cohortwatch.present.reports.document import Document
from cohortwatch.present.reports.excel import excel_bytes
from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.section import Chart, Headline, Section, Table
from cohortwatch.version import __version__
from cohortwatch.words import RESEARCH_USE

MARKUP = '<script>a</script> <img src="x.png"> #panic("b") *c* $d$'
FORMULAS = ["=1+1", "{=1+1}", "https://example.org", "007"]


@pytest.fixture(scope="module")
def document():
    points = pd.DataFrame({"x": [1, 2], "group": [MARKUP, "b\x0b"], "undrawn": "canary"})
    drawing = alt.Chart(points).mark_point(clip=True).encode(x="x", y="group", tooltip="undrawn")
    rows = pd.DataFrame({"=Note": FORMULAS, "Risk": [0.25, None, 0.5, 1], "Due": pd.Timestamp("2025-03-01")})
    tables = [Table(MARKUP, rows, {"Risk": "percent"}), Table(MARKUP, pd.DataFrame({MARKUP: [MARKUP]}))]
    tables.append(Table("Empty", rows.iloc[:0]))
    charts = [Chart(MARKUP, MARKUP, drawing)] * 3
    section = Section(MARKUP, MARKUP, [MARKUP], [Headline(MARKUP, "1", MARKUP)], charts, tables, [MARKUP])
    return Document("Title", [section], MARKUP, "Snapshot abc.")


def pages_of(document):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf.pdf_bytes(document))).pages]


def test_pdf_keeps_markup_as_text_and_stamps_every_page(document, monkeypatch):
    monkeypatch.setattr(pdf, "MOST_ROWS", 100)
    long = Section("Long", tables=[Table("", pd.DataFrame({"n": range(pdf.MOST_ROWS + 1)}))])
    pages = pages_of(replace(document, sections=[*document.sections, long]))
    assert MARKUP in pages[0]
    assert len(pages) > 2
    assert all(f"Snapshot abc. Cohortwatch {__version__}. {RESEARCH_USE}" in page for page in pages)
    assert f"The first {pdf.MOST_ROWS} of {pdf.MOST_ROWS + 1} rows." in pages[-1]


@pytest.mark.parametrize(("parts", "count"), [(22, 1), (30, 2)])
def test_one_page_pdf_shrinks_a_little_or_else_runs_on_and_loses_nothing(parts, count):
    sections = [Section(f"Part {n}", "Some words.") for n in range(parts)]
    pages = pages_of(Document("Patient", sections, one_page=True))
    assert len(pages) == count and "Part 0" in pages[0] and f"Part {parts - 1}" in pages[-1]


def test_html_is_inert_and_self_contained(document):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page := html_bytes(document).decode())
    names = [tag for tag, _ in tags]
    assert names.count("svg") == 3
    assert not {"script", "img", "link", "a", "image"} & set(names)
    assert not any({"src", "href"} & set(attributes) for _, attributes in tags)
    assert MARKUP in texts and document.stamp in texts and "25%" in texts
    assert "canary" not in page
    ids = [attributes["id"] for _, attributes in tags if "id" in attributes]
    assert len(ids) == len(set(ids)) >= 3
    assert set(re.findall(r"url\(#(.*?)\)", page)) <= set(ids)


def test_workbook_has_typed_cells_and_no_formula(document):
    book = openpyxl.load_workbook(io.BytesIO(excel_bytes(document)))
    assert len(book.worksheets) == 3
    cells = [cell for row in book.worksheets[0].iter_rows() for cell in row]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    assert {*FORMULAS, "=Note", 0.25, pd.Timestamp("2025-03-01"), document.stamp} <= {cell.value for cell in cells}
