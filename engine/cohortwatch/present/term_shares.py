"""A bar for each term of a model: its importance, or how often it was selected."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from cohortwatch.present.theme import BLUE, percent_axis

MOST_BARS = 30


def share_bars(shares: Mapping[str, float], title: str) -> alt.Chart:
    data = pd.DataFrame(shares.items(), columns=["term", "share"]).nlargest(MOST_BARS, "share")
    return (
        alt.Chart(data, height=alt.Step(26))
        .mark_bar(color=BLUE)
        .encode(
            x=alt.X("share:Q", axis=percent_axis(title)),
            y=alt.Y("term:N", sort=None, title=None, axis=alt.Axis(labelLimit=240)),
            tooltip=["term:N", alt.Tooltip("share:Q", format=".1%")],
        )
    )
