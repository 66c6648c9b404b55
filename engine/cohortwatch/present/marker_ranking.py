"""Which markers help, on screen."""

import pandas as pd

from cohortwatch.cohort.records import Metadata
from cohortwatch.present.accuracy import charts
from cohortwatch.present.section import Chart, Headline, Section, Table
from cohortwatch.validation.marker_ranking import MarkerRanking
from cohortwatch.words import duration, interval

MOST_DRAWN = 15
_GAINS = {"alone": "Alone", "beside": "Beside all the others"}
_METHOD = (
    "Accuracy is the scaled Brier score: 0 is no better than giving everyone the same risk, and 100 is perfect. All "
    "figures are from people whom the models were not fitted to. Two markers that tell the same thing each add little "
    "beside the other. Intervals are 95%, and paired where they are of a difference."
)


def ranking_section(ranking: MarkerRanking, about: Metadata, event: str) -> Section:
    unit, chosen = about.time_unit, [about.name(name) for name in ranking.chosen]
    times = ", ".join(f"{time:g}" for time in ranking.as_of)
    verdict = (
        f"The smallest set that is within one standard error of the best: {', '.join(chosen)}."
        if chosen
        else "No marker clearly adds to the values at entry."
    )
    text = f"{verdict} Judged on the risk of {event} within {duration(ranking.horizon, unit)}, given at {times} {unit}."
    score, auc = (ranking.accuracy.set_index("metric").loc[name].to_numpy(float) for name in ("scaled_brier", "auc"))
    allowed = "It allows for the set's having been chosen."
    figures = [
        Headline("Markers needed", f"{len(chosen)} of {len(ranking.markers)}"),
        Headline(
            "Accuracy of that set",
            f"{100 * score[0]:.1f}",
            f"95% interval {100 * score[1]:.1f} to {100 * score[2]:.1f}. {allowed}",
        ),
        Headline("Its AUC", f"{auc[0]:.2f}", f"95% interval {auc[1]:.2f} to {auc[2]:.2f}. {allowed}"),
    ]
    markers = ranking.markers.assign(marker=ranking.markers["marker"].map(about.name))
    table = pd.DataFrame({"Marker": markers["marker"], "In the set": markers["chosen"].map({True: "Yes", False: "No"})})
    table = table.assign(**{title: _in_points(markers, name) for name, title in _GAINS.items()})
    drawn = [_gains(markers), _sizes(ranking.sizes)]
    tables = [Table("Points of accuracy that each marker adds", table)]
    return Section("Which markers help?", text, (), figures, drawn, tables, [_METHOD, *ranking.notes])


def _limits(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return 100 * table[[name, f"{name}_lower", f"{name}_upper"]].set_axis(["estimate", "lower", "upper"], axis=1)


def _in_points(table: pd.DataFrame, name: str) -> list[str]:
    return [interval(estimate, lower, upper, 1) for estimate, lower, upper in _limits(table, name).to_numpy()]


def _gains(markers: pd.DataFrame) -> Chart:
    first = markers.head(MOST_DRAWN)
    values = pd.concat(
        _limits(first, name).assign(model=title, group=first["marker"]) for name, title in _GAINS.items()
    )
    text = "A marker helps where its bar lies to the right of the dashed line."
    text += f" The first {MOST_DRAWN} are drawn." if len(markers) > MOST_DRAWN else ""
    return Chart("What each adds", text, charts.by_group(values, list(_GAINS.values()), "Points of accuracy added", 0))


def _sizes(sizes: pd.DataFrame) -> Chart:
    name = "The best markers, picked inside each fold"
    groups = [f"{size} marker{'' if size == 1 else 's'}" for size in sizes["size"]]
    values = _limits(sizes, "shortfall").assign(model=name, group=groups)
    text = (
        "How far each number of markers falls short of the best number. The set is the first within one standard error."
    )
    return Chart("How many are needed", text, charts.by_group(values, [name], "Points of accuracy lost", 0))
