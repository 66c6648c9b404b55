"""A Document as one HTML file that opens offline: inline drawings, no script, and nothing fetched."""

import re
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from cohortwatch.present.reports.document import Document, lay_out

MOST_ROWS = 10_000


def html_bytes(document: Document) -> bytes:
    report = lay_out(document, MOST_ROWS)
    charts = [chart for section in report["sections"] for row in section["charts"] for chart in row]
    for number, chart in enumerate(charts):
        # Each drawing numbers its clipping paths and gradients from the start, and a page has one set of ids.
        chart["svg"] = re.sub(r'( id="|url\(#)(?=clip|gradient)', rf"\1chart{number}-", chart["svg"])
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return templates.from_string(template).render(report).encode()
