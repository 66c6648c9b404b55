"""Tables and charts of a study's summary: our means with their Monte Carlo error, beside the published figures."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from cohortwatch.models.contract import Z95
from cohortwatch.present.section import Table
from cohortwatch.present.theme import BLUE, GREEN, ORANGE, colour
from cohortwatch.words import MISSING, worded

ERROR = "± is the Monte Carlo standard error, which takes two replications or more."
OURS, PUBLISHED, BEST = "Ours, with 95% limits", "Published", "Best achievable"
ROW_HEIGHT = 26
_MARKS = {OURS: (BLUE, "circle"), PUBLISHED: (ORANGE, "diamond"), BEST: (GREEN, "square")}


def with_error(mean: float, error: float, decimals: int) -> str:
    if pd.isna(mean):
        return MISSING
    return worded(f"{mean:z.{decimals}f}" + ("" if pd.isna(error) else f" ± {error:.{decimals}f}"), mean, error)


def beside_table(
    title: str, summary: pd.DataFrame, headings: Mapping[str, str], decimals: int, printed: int | None = None
) -> Table:
    """For each measure of `headings`, a column of ours and one of the published, which has `printed` decimals."""
    by = list(summary.columns[: summary.columns.get_loc("measure")])
    lines = summary[by].drop_duplicates()
    table, formats = lines.rename(columns=str.capitalize).reset_index(drop=True), {}
    for measure, heading in headings.items():
        own = lines.merge(summary[summary["measure"] == measure], how="left")
        if own["estimate"].notna().any():
            table[heading] = [with_error(*one, decimals) for one in zip(own["estimate"], own["se"], strict=True)]
        if own["published"].notna().any():
            name = f"{heading}, paper"
            table[name], formats[name] = own["published"], printed or decimals
    return Table(title, table, formats)


def beside_chart(lines: pd.DataFrame, by: str, title: str, best: float | None = None) -> alt.TopLevelMixin:
    """Of one measure's lines, a row for each value of `by`."""
    margin = Z95 * lines["se"]
    ours = {"value": lines["estimate"], "low": lines["estimate"] - margin, "high": lines["estimate"] + margin}
    parts = {OURS: ours, PUBLISHED: {"value": lines["published"]}}
    frame = pd.concat(pd.DataFrame({"row": lines[by], "source": name, **part}) for name, part in parts.items())
    frame = frame.dropna(subset="value").round(4)
    sources = [*frame["source"].unique(), *[BEST] * pd.notna(best)]
    colours, shapes = zip(*(_MARKS[name] for name in sources), strict=True)
    by_source = colour("source", sources, colours)
    x = alt.X("value:Q", title=title, scale=alt.Scale(zero=False, nice=False, padding=16), axis=alt.Axis(tickCount=6))
    y = alt.Y("row:N", sort=list(lines[by]), title=None, axis=alt.Axis(labelLimit=230, grid=True))
    base = alt.Chart(frame).encode(y=y, color=by_source)
    layers = [
        base.mark_point(size=80, filled=True, opacity=0.85).encode(
            x=x,
            shape=alt.Shape("source:N", scale=alt.Scale(domain=sources, range=shapes), legend=None),
            tooltip="value:Q",
        ),
        base.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q"),
    ]
    if pd.notna(best):
        ceiling = alt.Chart(pd.DataFrame({"value": [best], "source": BEST}))
        layers.append(ceiling.mark_rule(strokeWidth=2, strokeDash=[5, 3]).encode(x=x, color=by_source))
    return alt.layer(*layers, height=ROW_HEIGHT * (len(lines) + 1))
