"""A Document's tables as a workbook, a sheet each. Text is written as text, so none becomes a formula or a link."""

import io
import re
from datetime import date
from numbers import Real
from typing import Any

import pandas as pd
from xlsxwriter import Workbook

from cohortwatch.present.reports.document import Document
from cohortwatch.present.section import Table, with_numbers

MIME = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def excel_bytes(document: Document) -> bytes:
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True, "default_date_format": "d mmm yyyy", "nan_inf_to_errors": True}) as book:
        tables = [(table.title or one.title, table) for one in document.sections for table in one.tables]
        for number, (title, table) in enumerate(tables, 1):
            # Excel wants distinct names of at most 31 plain characters.
            sheet = book.add_worksheet(f"{number} {re.sub(r'[^A-Za-z0-9 ]', '', title)}"[:31].strip())
            remarks = [line for section in document.sections for line in (*section.warnings, *section.notes)]
            lines = [f"{document.title}: {title}", document.subtitle, document.stamp, *remarks]
            for row, line in enumerate(lines):
                sheet.write_string(row, 0, line, book.add_format({"bold": row == 0}))
            _write_table(book, sheet, with_numbers(table), top=len(lines) + 1)
    return buffer.getvalue()


def _write_table(book: Workbook, sheet: Any, table: Table, top: int) -> None:
    heading = book.add_format({"bold": True, "bottom": 1})
    for column, (name, values) in enumerate(table.frame.items()):
        sheet.write_string(top, column, str(name), heading)
        style = table.formats.get(str(name))
        pattern = "0.0%" if style == "percent" else "General" if style is None else f"{0:.{style}f}"
        number = book.add_format({"num_format": pattern})
        for row, value in enumerate(values, top + 1):
            if pd.isna(value):
                continue
            if isinstance(value, date):
                sheet.write_datetime(row, column, value)
            elif isinstance(value, Real):
                sheet.write_number(row, column, value, number)
            else:
                sheet.write_string(row, column, str(value))
        letters = max([len(str(name)), 10, *(len(value) for value in values if isinstance(value, str))])
        sheet.set_column(column, column, min(letters + 3, 90))
    sheet.freeze_panes(top + 1, 1)
    sheet.autofilter(top, 0, top + len(table.frame), table.frame.shape[1] - 1)
