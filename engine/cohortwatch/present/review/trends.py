"""The cohort's last twelve months, and the biopsies that were booked."""

import altair as alt
import pandas as pd

from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.review import Review
from cohortwatch.clinic.standing import ACTIVE
from cohortwatch.clinic.trends import booked_biopsies, trends
from cohortwatch.present.section import Chart, Section, Table
from cohortwatch.present.theme import BLUE, GREY, ORANGE, colour, tooltips
from cohortwatch.words import capitalised

HEIGHT = 170
MOST_SITES = 7


def trend_sections(inputs: ReviewInputs, review: Review) -> list[Section]:
    """None for a cohort without dates."""
    if (found := trends(inputs, review)) is None:
        return []
    months, event = found.months, review.totals.question.causes[0]
    active, events = (months[[name]].set_axis(["People"], axis=1) for name in ("active", "events"))
    charts = [
        Chart("Under surveillance", "At the end of each month.", _lines(active, zero=False)),
        Chart(capitalised(event), f"{months['events'].sum():,} in these twelve months.", _bars(events, (ORANGE,))),
    ]
    if "due" in months:
        biopsies = months[["due", "done"]].rename(columns=str.capitalize)
        text = f"{months['done'].sum():,} were done, and {months['due'].sum():,} fell due under the protocol."
        charts.append(Chart("Biopsies done against due", text, _bars(biopsies, (GREY, BLUE))))
        text = "At the end of each month, with those who are lost, deferred or at a silent site."
        charts.append(Chart("Biopsies overdue, by site", text, _lines(_largest(found.overdue))))
    return [Section("The last twelve months", charts=charts), *_booked(inputs, review)]


def _booked(inputs: ReviewInputs, review: Review) -> list[Section]:
    booked = booked_biopsies(inputs, review)
    if booked.empty:
        return []
    done = booked["done"].notna()
    outcome = booked["standing"].map(lambda state: "Not yet" if state == ACTIVE else f"Left first ({state})")
    rows = pd.DataFrame(
        {
            "Patient": inputs.records().people.loc[booked.index, "label"],
            "Booked on data to": booked["booked"],
            "Outcome": outcome.mask(done, "Done"),
            "Biopsy": booked["done"],
        }
    )
    text = f"Done so far: {done.sum():,} of the {len(booked):,} booked at the last review, or still awaited then."
    return [Section("Booked biopsies", text, tables=[Table("", rows, patients=list(booked.index))])]


def _largest(overdue: pd.DataFrame) -> pd.DataFrame:
    """The sites with most overdue, and the rest as one."""
    overdue = overdue.rename(columns={"": "No site named"})
    rest = overdue.iloc[-1].sort_values(ascending=False, kind="stable").index[MOST_SITES:]
    return overdue.drop(columns=rest).assign(**{"All others": overdue[rest].sum(axis=1)}) if len(rest) else overdue


def _by_month(counts: pd.DataFrame, zero: bool = True) -> alt.Chart:
    months = counts.index.strftime("%b %Y")
    long = counts.set_axis(months).rename_axis(index="Month", columns="Of").stack().reset_index(name="Number")
    labels = (
        "datum.index == 0 || slice(datum.label, 0, 3) == 'Jan' ? split(datum.label, ' ') : slice(datum.label, 0, 3)"
    )
    return alt.Chart(long, height=HEIGHT).encode(
        x=alt.X("Month:O", sort=list(months), title=None, axis=alt.Axis(labelAngle=0, labelExpr=labels)),
        y=alt.Y(
            "Number:Q",
            title=None,
            scale=alt.Scale(zero=zero),
            axis=alt.Axis(tickMinStep=1, labelExpr="datum.value % 1 ? '' : datum.value"),
        ),
        tooltip=tooltips("Month", "Of", "Number"),
    )


def _lines(counts: pd.DataFrame, zero: bool = True) -> alt.Chart:
    shades = colour("Of", list(counts))
    return (
        _by_month(counts, zero)
        .mark_line(point=True)
        .encode(color=shades if counts.shape[1] > 1 else shades.legend(None))
    )


def _bars(counts: pd.DataFrame, shades: tuple[str, ...]) -> alt.Chart:
    color, offset = colour("Of", list(counts), shades), alt.XOffset("Of:N", sort=list(counts))
    return _by_month(counts).mark_bar().encode(color=color if len(shades) > 1 else color.legend(None), xOffset=offset)
