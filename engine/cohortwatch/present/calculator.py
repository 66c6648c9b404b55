"""A person's risk year by year, the screening interval that follows, and the intervals across a cohort."""

from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.clinic.screening_interval import Entry, YearlyRisks, advice, interval_years
from cohortwatch.cohort.records import Metadata
from cohortwatch.present.section import Chart, Headline, Section, Table
from cohortwatch.present.theme import BLUE, GREY, HEIGHT, ORANGE, colour, percent_axis
from cohortwatch.words import outcome_name, percent, percent_band

ANY = "Any diagnosis"
TOLERANCES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1)

# By name, the outcomes whose risks are added.
Targets = Mapping[str, Sequence[str]]


def targets_of(event: str, diagnoses: Sequence[str]) -> Targets:
    """Any of several `diagnoses`, and the event of interest alone."""
    return ({ANY: diagnoses} if set(diagnoses) - {event} else {}) | {outcome_name(event): [event]}


def range_warnings(entries: Sequence[Entry], values: Mapping[str, float | str], about: Metadata) -> list[str]:
    return [
        f"{about.axis(entry.name)} of {values[entry.name]:g} is outside the model's range, {entry.low:.4g} to "
        f"{entry.high:.4g}. The risks below are an extrapolation and may be far off."
        for entry in entries
        if not entry.levels and entry.is_outside(values[entry.name])
    ]


def interval_section(
    person: YearlyRisks,
    cohort: YearlyRisks,
    targets: Targets,
    target: str,
    tolerance: float,
    warnings: Sequence[str] = (),
) -> Section:
    """The interval keeps the risk of `target` within `tolerance`."""
    curves = {name: np.concatenate(person.of(outcomes)) for name, outcomes in targets.items()}
    risk, most = curves[target][0], person.risk.shape[1]
    years, limit = int(interval_years(risk, tolerance)), f"{100 * tolerance:g}%"
    if not years:
        reason = f"The risk is {percent(risk[0])} within one year, already above {limit}."
    elif years == most:
        reason = f"The risk stays within {limit} through year {most}, as far as this calculator looks."
    else:
        reason = f"The risk is {percent(risk[years - 1])} by year {years} and passes {limit} in year {years + 1}."
    figures = [Headline("Screening interval", advice(years), reason)]
    figures += [
        Headline(f"{name} by year {most}", percent(one[0, -1]), _range(*one[1:, -1])) for name, one in curves.items()
    ]
    table = pd.DataFrame({"By year": np.arange(1, most + 1)})
    for name, one in curves.items():
        table[name] = [percent_band(*year) for year in one.T]
    everyone = cohort.of(targets[target])[0]
    return Section(
        "",
        warnings=warnings,
        figures=figures,
        charts=[_risk_chart(curves, tolerance), _cohort_chart(_shares(everyone, tolerance), years, len(everyone))],
        tables=[Table("Risk for this person, with 95% intervals", table), _tolerance_table(everyone, tolerance)],
    )


def _range(lower: float, upper: float) -> str:
    return "" if np.isnan(lower) else f"Likely between {percent(lower)} and {percent(upper)}."


def _risk_chart(curves: Mapping[str, np.ndarray], tolerance: float) -> Chart:
    data = pd.concat(
        pd.DataFrame(one.T, columns=["risk", "lower", "upper"]).assign(year=np.arange(1, one.shape[1] + 1), of=name)
        for name, one in curves.items()
    )
    x = alt.X("year:Q", title="Years from now", axis=alt.Axis(values=sorted(set(data["year"].tolist())), format="d"))
    base = alt.Chart(data).encode(x=x, color=colour("of", list(curves)))
    line = base.mark_line(point=True).encode(
        y=alt.Y("risk:Q", axis=percent_axis("Risk")), tooltip=["of:N", "year:Q", alt.Tooltip("risk:Q", format=".1%")]
    )
    band = base.mark_area(opacity=0.15).encode(y="lower:Q", y2="upper:Q")
    limit = alt.Chart(pd.DataFrame({"risk": [tolerance]})).mark_rule(color=GREY, strokeDash=[5, 4], size=2)
    chart = (line + band + limit.encode(y="risk:Q")).properties(height=HEIGHT)
    return Chart("This person's risk", "The risk builds up year by year; the dashed line is the tolerance.", chart)


def _shares(risks: np.ndarray, tolerance: float) -> dict[str, float]:
    counts = np.bincount(interval_years(risks, tolerance), minlength=risks.shape[1] + 1)
    return {advice(years): count / len(risks) for years, count in enumerate(counts)}


def _cohort_chart(shares: Mapping[str, float], years: int, people: int) -> Chart:
    data = pd.DataFrame(shares.items(), columns=["interval", "share"])
    groups = ["This person", "Other"]
    chart = (
        alt.Chart(data.assign(whose=np.where(data.index == years, *groups)), height=HEIGHT)
        .mark_bar()
        .encode(
            x=alt.X("share:Q", axis=percent_axis("Share of the cohort")),
            y=alt.Y("interval:N", sort=None, title=None, axis=alt.Axis(labelLimit=200)),
            color=colour("whose", groups, (ORANGE, BLUE)),
            tooltip=["interval:N", alt.Tooltip("share:Q", format=".1%")],
        )
    )
    return Chart(
        "Intervals across the cohort",
        f"What this tolerance gives the {people:,} people the model was fitted on.",
        chart,
    )


def _tolerance_table(risks: np.ndarray, tolerance: float) -> Table:
    rows = [
        {"Tolerance": f"{100 * one:g}%"} | _shares(risks, one) for one in sorted({*TOLERANCES, round(tolerance, 6)})
    ]
    frame = pd.DataFrame(rows)
    return Table(
        "Share of the cohort at each interval, by tolerance", frame, dict.fromkeys(frame.columns[1:], "percent")
    )
