"""One look for every chart: Okabe and Ito's colour-blind-safe palette, legible on light and dark."""

import json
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


def _rows(frame: pd.DataFrame) -> dict[str, Any]:
    return {"values": json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))}


# Checking each object against the schema as it is made, and each column of its data, takes most of a page's time.
alt.utils.schemapi.disable_debug_mode()
alt.data_transformers.register("rows", _rows)
alt.data_transformers.enable("rows")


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
