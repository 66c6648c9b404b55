"""A report's content, and its layout as plain text and pictures that the PDF and HTML templates share."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pandas.api.types import is_numeric_dtype

from cohortwatch.present.section import Chart, Section, Table, cells
from cohortwatch.present.theme import HEIGHT, vega_lite
from cohortwatch.version import __version__
from cohortwatch.words import RESEARCH_USE

# In pixels, for a chart alone in its row and for one of a pair.
WIDTHS = {1: 680, 2: 340}

_STYLE = {
    # Labels for screen readers would carry every datum into the file, drawn or not.
    "aria": False,
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "view": {"stroke": None},
    "axis": {"gridColor": "#E8EAED", "domainColor": "#8A8F98", "tickColor": "#8A8F98", "titleFontWeight": "normal"},
}


@dataclass(frozen=True, eq=False)
class Document:
    """All text is plain.

    source: the snapshot and the model, for the foot of every page. The version and the research-use notice are added.
    one_page: shrink a PDF to one page, unless that would make it hard to read.
    """

    title: str
    sections: Sequence[Section]
    subtitle: str = ""
    source: str = ""
    one_page: bool = False

    @property
    def stamp(self) -> str:
        return f"{self.source} Cohortwatch {__version__}. {RESEARCH_USE}".strip()


def lay_out(document: Document, most_rows: int) -> dict[str, Any]:
    """The document as JSON values, with charts as SVG and tables cut, and saying so, at `most_rows`."""
    height = 170 if document.one_page else 230
    sections = [
        {
            "title": section.title,
            "text": section.text,
            "warnings": [*section.alerts, *section.warnings],
            "figures": [asdict(figure) for figure in section.figures],
            "charts": [_chart_row(section.charts[at : at + 2], height) for at in range(0, len(section.charts), 2)],
            "tables": [_table(table, most_rows) for table in section.tables],
            "notes": list(section.notes),
        }
        for section in document.sections
    ]
    heading = {"title": document.title, "subtitle": document.subtitle, "stamp": document.stamp}
    return heading | {"one_page": document.one_page, "sections": sections}


def _chart_row(charts: Sequence[Chart], height: int) -> list[dict[str, str]]:
    width = WIDTHS[len(charts)]
    return [{"title": one.title, "text": one.text, "svg": _svg(one.chart, width, height)} for one in charts]


def _svg(chart: Any, width: int, height: int) -> str:
    import vl_convert

    spec = vega_lite(chart)
    if ("mark" in spec or "layer" in spec) and not {"row", "column", "facet"} & set(spec.get("encoding", {})):
        spec |= {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}}
        if spec.get("height", HEIGHT) == HEIGHT:
            spec["height"] = height
    return vl_convert.vegalite_to_svg(_printable(spec), config=_STYLE, allowed_base_urls=[])


def _printable(value: Any) -> Any:
    """XML cannot hold control characters, and one in a label from a user's file makes the converter end the process."""
    if isinstance(value, dict):
        return {key: _printable(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(one) for one in value]
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", value) if isinstance(value, str) else value


def _table(table: Table, most_rows: int) -> dict[str, Any]:
    frame = table.frame
    shown = cells(Table("", frame.head(most_rows), table.formats))
    return {
        "title": table.title,
        "headings": [str(name) for name in frame],
        "numeric": [is_numeric_dtype(values) for _, values in frame.items()],
        "longest": [max(map(len, values), default=0) for _, values in shown.items()],
        "rows": shown.to_numpy().tolist(),
        "note": f"The first {most_rows:,} of {len(frame):,} rows." if len(frame) > most_rows else "",
    }
