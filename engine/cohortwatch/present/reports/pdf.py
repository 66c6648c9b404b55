"""A Document as a PDF. Its text reaches the template as JSON data, so none of it is read as markup."""

import json
from pathlib import Path
from typing import Any

import typst

from cohortwatch.present.reports.document import Document, lay_out

MOST_ROWS = 1000


def pdf_bytes(document: Document) -> bytes:
    files: Any = {
        "main.typ": Path(__file__).with_name("report.typ").read_bytes(),
        "report.json": json.dumps(lay_out(document, MOST_ROWS)).encode(),
    }
    return typst.compile(files, format="pdf")
