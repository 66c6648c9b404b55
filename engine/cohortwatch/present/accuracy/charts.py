"""The charts of accuracy. Each takes a frame with a column `model`, and the models in the order of their colours."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import altair as alt
import pandas as pd

from cohortwatch.present.theme import GREY, HEIGHT, PALETTE, colour, percent_axis

# A chart's height includes its legend.
TALL = HEIGHT + 100
_DOT: dict[str, Any] = {"filled": True, "size": 55, "opacity": 1}


def roc(curves: pd.DataFrame, models: Sequence[str]) -> Any:
    drawn = curves[["model", "false_positive_rate", "sensitivity"]].round(4)
    lines = alt.Chart(drawn).mark_line()
    lines = lines.encode(
        x=_share("X", "false_positive_rate", "False alarms, of those without the event", 1),
        y=_share("Y", "sensitivity", "Caught, of those with the event", 1),
        color=colour("model", models),
        order="sensitivity:Q",
    )
    return alt.layer(lines, _diagonal("false_positive_rate", "sensitivity", 1)).properties(height=TALL)


def calibration(groups: pd.DataFrame, curves: pd.DataFrame, models: Sequence[str], word: str) -> Any:
    """The first model's groups and band, and every model's smooth curve."""
    columns = ["model", "predicted", "observed", "lower", "upper"]
    groups, curves = groups.loc[groups["model"] == models[0], columns[1:]], curves[columns].round(4)
    x, observed, lower = _calibration_axes(groups, word)
    band = alt.Chart(curves[curves["model"] == models[0]]).mark_area(opacity=0.12, clip=True, color=PALETTE[0])
    return alt.layer(
        band.encode(x=x, y=lower, y2="upper:Q"),
        alt.Chart(curves[columns[:3]]).mark_line(clip=True).encode(x=x, y=observed, color=colour("model", models)),
        *calibration_groups(groups, word).layer,
    ).properties(height=TALL)


def calibration_groups(groups: pd.DataFrame, word: str) -> Any:
    """`observed` against `predicted`, with bars where there are `lower` and `upper` limits."""
    x, observed, lower = _calibration_axes(groups, word)
    dots = alt.Chart(groups.round(4)).encode(x=x)
    tips = [alt.Tooltip(f"{name}:Q", format=".1%") for name in groups]
    bars = [dots.mark_rule(color=PALETTE[0]).encode(y=lower, y2="upper:Q")] if "lower" in groups else []
    points = dots.mark_point(color=PALETTE[0], **_DOT).encode(y=observed, tooltip=tips)
    return alt.layer(_diagonal("predicted", "observed", _top(groups)), *bars, points).properties(height=HEIGHT)


def _top(groups: pd.DataFrame) -> float:
    return min(1.0, 1.05 * float(groups.max(axis=None)))


def _calibration_axes(groups: pd.DataFrame, word: str) -> tuple[Any, Any, Any]:
    observed, lower = (_share("Y", name, "Had the event", _top(groups)) for name in ("observed", "lower"))
    return _share("X", "predicted", f"Predicted {word}", _top(groups)), observed, lower


def _colour_of_those_in(drawn: pd.DataFrame, models: Sequence[str]) -> alt.Color:
    """A model without points stays out of the legend, and the others keep the colours that they have elsewhere."""
    present = set(drawn["model"])
    shown = {name: hue for name, hue in zip(models, cycle(PALETTE)) if name in present}
    return colour("model", list(shown), list(shown.values()))


def over_time(values: pd.DataFrame, models: Sequence[str], time: str, title: str, ideal: float | None = None) -> Any:
    """`estimate`, `lower` and `upper` by `time`. The models are set a little apart so that their intervals show."""
    times = sorted(set(values["time"]))
    step = ((times[-1] - times[0]) or 1) * 0.012
    drawn = values[["model", "time", "estimate", "lower", "upper"]].round(4)
    drawn["at"] = drawn["time"] + step * (drawn["model"].map(list(models).index) - (len(models) - 1) / 2)
    x = alt.X("at:Q", scale=alt.Scale(zero=False, nice=False, padding=20), axis=alt.Axis(title=time, values=times))
    base = alt.Chart(drawn).encode(x=x, color=_colour_of_those_in(drawn, models))
    estimate, lower = (alt.Y(f"{name}:Q", title=title, scale=alt.Scale(zero=False)) for name in ("estimate", "lower"))
    layers = [
        base.mark_line().encode(y=estimate),
        base.mark_rule().encode(y=lower, y2="upper:Q"),
        base.mark_point(**_DOT).encode(y=estimate, tooltip=["model:N", "time:Q", "estimate:Q", "lower:Q", "upper:Q"]),
    ]
    return alt.layer(*layers, *_ideal("y", ideal)).properties(height=TALL - 40)


def by_group(values: pd.DataFrame, models: Sequence[str], title: str, ideal: float | None = None) -> Any:
    """`estimate`, `lower` and `upper`, a row for each `group`."""
    drawn = values[["model", "group", "estimate", "lower", "upper"]].round(4)
    base = alt.Chart(drawn).encode(
        y=alt.Y("group:N", title=None, sort=None, axis=alt.Axis(labelLimit=170)),
        yOffset=alt.YOffset("model:N", sort=list(models)),
        color=_colour_of_those_in(drawn, models),
    )
    estimate, lower = (alt.X(f"{name}:Q", title=title, scale=alt.Scale(zero=False)) for name in ("estimate", "lower"))
    layers = [base.mark_rule().encode(x=lower, x2="upper:Q"), base.mark_point(**_DOT).encode(x=estimate)]
    return alt.layer(*layers, *_ideal("x", ideal)).properties(height=max(HEIGHT - 60, 110 + 14 * len(drawn)))


def decision_curves(curves: pd.DataFrame, models: Sequence[str]) -> Any:
    """The last two of `models` are the strategies that need no model."""
    drawn = curves.assign(net_benefit=100 * curves["net_benefit"]).round(4)
    top = max(drawn["net_benefit"].max(), 1)
    colours = [*PALETTE[: len(models) - 2], GREY, "#5c6068"]
    lines = alt.Chart(drawn).mark_line(clip=True)
    return lines.encode(
        x=_share("X", "threshold", "Risk at which one would act", drawn["threshold"].max()),
        y=alt.Y("net_benefit:Q", title="Net events found per 100 people", scale=alt.Scale(domain=[-top / 5, top])),
        color=colour("model", models, colours),
    ).properties(height=TALL)


def calibration_by_time(groups: pd.DataFrame, times: Sequence[str], word: str) -> Any:
    """One model's smooth curves, with `model` naming the time."""
    drawn = groups[["model", "predicted", "observed"]].round(4)
    top = min(1.0, 1.05 * drawn[["predicted", "observed"]].to_numpy().max())
    lines = alt.Chart(drawn).mark_line()
    lines = lines.encode(
        x=_share("X", "predicted", f"Predicted {word}", top),
        y=_share("Y", "observed", "Had the event", top),
        color=colour("model", times),
    )
    return alt.layer(lines, _diagonal("predicted", "observed", top)).properties(height=TALL - 40)


def _share(channel: str, field: str, title: str, top: float) -> Any:
    scale = alt.Scale(domain=[0, float(top)], nice=False)
    return getattr(alt, channel)(f"{field}:Q", scale=scale, axis=percent_axis(title))


def _diagonal(x: str, y: str, top: float) -> Any:
    line = alt.Chart(pd.DataFrame({x: [0, top], y: [0, top]})).mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1)
    return line.encode(x=f"{x}:Q", y=f"{y}:Q")


def _ideal(channel: str, value: float | None) -> list[Any]:
    if value is None:
        return []
    rule = alt.Chart(pd.DataFrame({"estimate": [value]})).mark_rule(color=GREY, strokeDash=[4, 4])
    return [rule.encode(**{channel: "estimate:Q"})]
