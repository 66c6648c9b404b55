"""One look for every chart: Okabe and Ito's colour-blind-safe palette, legible on light and dark."""

import json
import threading
from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#B8A800",
    "#8A8F98",
)
HEIGHT = 240
_ROWS = "cohortwatch rows"
_rendering = threading.Lock()


def skip_chart_checks() -> None:
    """Checking each object against Altair's schema as it is made takes most of a page's time.

    The setting is the whole process's, so only Cohortwatch's own programs call this, and the Python API never does.
    """
    alt.utils.schemapi.disable_debug_mode()


def vega_lite(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """A chart's specification with its rows inside, however many. Altair's settings are left as they were."""
    with _rendering:
        alt.data_transformers.register(_ROWS, _rows)
        try:
            with alt.data_transformers.enable(_ROWS):
                return chart.to_dict(validate=False)
        finally:
            alt.data_transformers.register(_ROWS, None)


def _rows(frame: pd.DataFrame) -> dict[str, Any]:
    return {"values": json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))}


def colour(field: str, groups: Sequence[str], colours: Sequence[str] = PALETTE) -> alt.Color:
    """Colour by a column, in the order of `groups`, with the legend underneath."""
    scale = alt.Scale(domain=list(groups), range=list(colours[: len(groups)]))
    return alt.Color(
        f"{field}:N",
        scale=scale,
        legend=alt.Legend(
            title=None, orient="bottom", columns=max(1, 56 // (4 + max(map(len, groups), default=0))), labelLimit=420
        ),
    )


def percent_axis(title: str) -> alt.Axis:
    return alt.Axis(title=title, format="~%")


def tooltips(*fields: str) -> list[alt.Tooltip]:
    """Of columns of text. Altair takes ten times as long over a channel that is given as a bare string."""
    return [alt.Tooltip(f"{field}:N") for field in fields]
