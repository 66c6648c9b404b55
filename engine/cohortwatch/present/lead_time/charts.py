"""The charts of the Lead time page."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.present.theme import BLUE, GREY, HEIGHT, RED, colour, percent_axis

MOST_TIMELINES = 150


def against_false_alarms(
    curves: pd.DataFrame, chosen: pd.DataFrame, models: Sequence[str], column: str, title: str
) -> Any:
    """A `column` of the lead-time figures as the cutoff moves, with a dot for each model at the `chosen` rule."""
    columns = ["model", "false_alarm_rate", column]
    y = alt.Y(f"{column}:Q", axis=percent_axis(title) if column == "share_caught" else alt.Axis(title=title))
    shared: dict[str, Any] = {"x": alt.X("false_alarm_rate:Q", title="False alarms per 100 person-years"), "y": y}
    lines, dots = (
        alt.Chart(frame[columns].round(4)).encode(color=colour("model", models), **shared) for frame in (curves, chosen)
    )
    tips = ["model:N", alt.Tooltip("false_alarm_rate:Q", title="False alarms"), alt.Tooltip(f"{column}:Q", title=title)]
    return alt.layer(
        lines.mark_line().encode(order=f"{column}:Q"),
        dots.mark_point(filled=True, size=110, opacity=1).encode(tooltip=tips),
        height=HEIGHT + 80,
    )


def areas(auc: pd.DataFrame, models: Sequence[str]) -> Any:
    base = alt.Chart(auc[["model", "auc", "lower", "upper"]].round(4)).encode(
        y=alt.Y("model:N", title=None, sort=list(models)), color=colour("model", models).legend(None)
    )
    estimate, lower = (alt.X(f"{name}:Q", title="AUC", scale=alt.Scale(zero=False)) for name in ("auc", "lower"))
    dots = base.mark_point(filled=True, size=70, opacity=1).encode(x=estimate)
    return alt.layer(base.mark_rule().encode(x=lower, x2="upper:Q"), dots, height=HEIGHT + 50)


def timelines(cases: pd.DataFrame, unit: str) -> Any:
    """`label`, `link`, `watched` and `lead`, the times from first visit and first alarm to diagnosis, in order."""
    drawn = cases.iloc[np.unique(np.linspace(0, len(cases) - 1, MOST_TIMELINES).round().astype(int))]
    drawn = drawn[["label", "link", "watched", "lead"]].round(2).assign(place=np.arange(len(drawn)), diagnosis=0)
    title, width = f"{unit.capitalize()} before diagnosis", float(np.clip(260 / len(drawn), 2, 8))
    watched, lead = (alt.X(f"{name}:Q", title=title, scale=alt.Scale(reverse=True)) for name in ("watched", "lead"))
    tips = [alt.Tooltip("label:N", title="Patient"), alt.Tooltip("lead:Q", title=f"Lead time ({unit})")]
    base = alt.Chart(drawn).encode(y=alt.Y("place:O", axis=None), href="link:N", tooltip=tips)
    return alt.layer(
        base.mark_rule(color=GREY, opacity=0.45, strokeWidth=width).encode(x=watched, x2="diagnosis:Q"),
        base.mark_rule(color=BLUE, strokeWidth=width).encode(x=lead, x2="diagnosis:Q"),
        base.mark_point(color=RED, filled=True, size=4 * width**2, opacity=1).encode(x=lead),
        height=HEIGHT + 160,
    )
