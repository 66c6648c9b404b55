"""Accuracy pooled over sites or other groups, with how far they differ."""

import pandas as pd

from cohortwatch.present.section import Section, Table
from cohortwatch.validation.sites import FEWEST_EVENTS
from cohortwatch.words import MISSING, interval, p_value

_TEXT = (
    "Each is judged on its own people, and the results are averaged by a random-effects meta-analysis. The last "
    "column says what to expect at a new one."
)
_NOTES = (
    "I² is the share of their differences that chance does not explain; p tests that there are none.",
    f"One with under {FEWEST_EVENTS} events is not pooled. The range for a new one needs three.",
)


def pooled_section(label: str, pooled: pd.DataFrame, titles: dict[str, str]) -> Section:
    """`pooled` is the table of that name for one window, with each row's `model`."""
    lines = [
        {
            "Measure": titles[row["metric"]],
            "Model": row["model"],
            "Groups": row["sites"],
            "Pooled (95% interval)": interval(row["estimate"], row["lower"], row["upper"], 3),
            "I²": row["i_squared"],
            "p": p_value(row["p"]),
            "In a new one": f"{row['new_site_lower']:.2f} to {row['new_site_upper']:.2f}"
            if row["sites"] > 2
            else MISSING,
        }
        for row in pooled.to_dict("records")
    ]
    if not lines:
        return Section(f"Pooled by {label}", "Fewer than two groups have enough events to be pooled.")
    table = Table("Pooled accuracy", pd.DataFrame(lines), {"I²": "percent"})
    return Section(f"Pooled by {label}", _TEXT, tables=[table], notes=_NOTES)
