"""The check of proportional hazards."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import listing
from cohortwatch.models.baseline.proportionality import ALL_TERMS, Check, check_proportionality
from cohortwatch.models.baseline.regression import Regression
from cohortwatch.models.baseline.timed import TimedFit
from cohortwatch.models.contract import Z95
from cohortwatch.present.section import Chart, Section, Table
from cohortwatch.present.theme import BLUE, GREY
from cohortwatch.words import p_value

LEVEL = 0.05
CHARTS = 4
_HEADINGS = {"term": "Term", "chi_squared": "Chi-squared", "df": "Degrees of freedom", "p": "p"}


def sections(fit: TimedFit[Any, Regression], cohort: Cohort) -> list[Section]:
    return [_section(check, fit) for check in check_proportionality(fit, cohort)]


def _section(check: Check, fit: TimedFit[Any, Regression]) -> Section:
    terms = check.tests[check.tests["term"] != ALL_TERMS].sort_values("p")
    drifting = terms.loc[terms["p"] < LEVEL, "term"]
    warnings = [
        f"The effect of {listing(drifting)} appears to change over time (p < {LEVEL}), so its hazard ratio is an "
        "average. Check calibration at each horizon, or compare with the forest, which does not assume constancy."
    ]
    columns = check.periods.set_index("term").loc[terms["term"], "column"].unique()[:CHARTS]
    notes = ["A score test of the Schoenfeld residuals against time. With many terms, some small p arise by chance."]
    notes += fit.spec.check_notes
    notes += ["The check uses one imputation."] * fit.spec.imputes
    tests = check.tests.assign(p=check.tests["p"].map(p_value)).rename(columns=_HEADINGS)
    return Section(
        "Proportional hazards" + (f": study {check.study}" if check.study else ""),
        f"The model assumes that each hazard ratio for {fit.summary.outcomes[0]} stays the same throughout follow-up. "
        + ("" if len(drifting) else "No term shows clear evidence against that."),
        warnings=warnings if len(drifting) else (),
        charts=[
            _chart(check.periods[check.periods["column"] == name], name, fit.summary.time_unit) for name in columns
        ],
        tables=[Table("Tests of a change over time", tests, {"Chi-squared": 2})],
        notes=notes,
    )


def _chart(periods: pd.DataFrame, name: str, unit: str) -> Chart:
    estimate, margin = periods["estimate"], Z95 * periods["se"]
    logs = pd.DataFrame({"ratio": estimate, "lower": estimate - margin, "upper": estimate + margin})
    data = np.exp(logs.assign(overall=periods["overall"]).clip(-20, 20)).assign(time=periods["time"])
    base = alt.Chart(data).encode(x=alt.X("time:Q", title=f"Time since entry ({unit})"))
    y = alt.Y("lower:Q", title="Hazard ratio", scale=alt.Scale(type="log", nice=False, padding=10))
    chart = (
        base.mark_rule(color=BLUE).encode(y=y, y2="upper:Q")
        + base.mark_point(color=BLUE, filled=True, opacity=1).encode(y="ratio:Q")
        + alt.Chart(data[["overall"]].head(1)).mark_rule(color=GREY, strokeDash=[5, 4]).encode(y="overall:Q")
    )
    text = "The hazard ratio in successive periods, with 95% intervals; it should stay near the dashed overall value."
    return Chart(name, text, chart.properties(height=220))
