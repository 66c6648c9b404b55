"""Models of values at entry beside each other: by family, and by how they combine several studies."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import pandas as pd

from engine.analysis.plan import METHOD_TITLES
from engine.cohort.cohort import Cohort
from engine.present.section import Chart, Section, Table
from engine.present.theme import GREY, HEIGHT, colour, percent_axis
from engine.present.words import MISSING, duration, interval
from engine.validation.sample import Sample, Window, in_common, samples_at
from engine.validation.scoring import calibration_groups, measure

TOO_FEW = "too few events to tell"
_MEASURES = {
    "c_index": ("C-index", 3),
    "auc": ("AUC", 3),
    "brier": ("Brier score", 3),
    "observed_over_expected": ("Observed over expected", 2),
}


def side_by_side(title: str, runs: Mapping[str, Any], scored: Cohort, window: Window) -> Section:
    """Runs with the same validation plan, on the people whom all of them scored. The first is the reference."""
    samples = in_common([samples_at(run.validation.risks, scored, [window])[0] for run in runs.values()])
    validation, truth, unit = next(iter(runs.values())).validation, samples[0].truth, scored.about.time_unit
    start = f" from {duration(window.as_of, unit)} after entry" if window.as_of else ""
    text = (
        f"Risk of {scored.event} within {duration(window.horizon, unit)}{start}. {METHOD_TITLES[validation.method]}: "
        f"the same {len(truth):,} people, with {truth.events:,} events, for every model."
    )
    if not truth.enough:
        return Section(title, text, warnings=[f"There are {TOO_FEW} the models apart."])
    found = {name: measure(sample) for name, sample in zip(runs, samples, strict=True)}
    first = next(iter(found))
    rows = [
        {"Model": name}
        | {heading: interval(*own[key].interval(), decimals) for key, (heading, decimals) in _MEASURES.items()}
        | {
            "C-index against the first": MISSING
            if name == first
            else interval(*(own["c_index"] - found[first]["c_index"]).interval(), 3)
        }
        for name, own in found.items()
    ]
    return Section(
        title,
        text,
        warnings=["These figures are in sample, which flatters a flexible model most."] * validation.in_sample,
        charts=[_ranking(found), _deciles(dict(zip(runs, samples, strict=True)))],
        tables=[Table("With 95% intervals", pd.DataFrame(rows))],
        notes=[
            *dict.fromkeys(note for run in runs.values() for note in (*run.validation.notes, *run.fit.summary.notes))
        ],
    )


def transfer_section(run: Any) -> Section:
    """From a run that held out each study in turn."""
    table, title = run.validation.tables["transfer"], "Each study predicting the others"
    rows: dict[str, dict[str, str]] = {}
    for (source, target), lines in table.groupby(["fitted_on", "scored_on"]):
        values = lines.set_index("metric")[["estimate", "lower", "upper"]]
        told = values.loc["enough", "estimate"] and "c_index" in values.index
        rows.setdefault(source, {})[f"Predicting {target}"] = interval(*values.loc["c_index"]) if told else TOO_FEW
    frame = pd.DataFrame.from_dict(rows, orient="index").sort_index(axis=1).reset_index(names="Fitted on")
    text = "A model fitted on one study alone, and how well it ranks the people of each other study."
    return Section(title, text, tables=[Table("C-index, with 95% intervals", frame)], notes=run.validation.notes)


def _ranking(found: Mapping[str, Mapping[str, Any]]) -> Chart:
    data = pd.DataFrame(
        [(name, *own["c_index"].interval()) for name, own in found.items()],
        columns=["model", "estimate", "lower", "upper"],
    )
    base = alt.Chart(data, height=HEIGHT).encode(
        y=alt.Y("model:N", sort=list(found), title=None, axis=alt.Axis(labelLimit=200)),
        color=colour("model", list(found)),
    )
    chart = base.mark_rule(size=2).encode(
        x=alt.X("lower:Q", title="C-index", scale=alt.Scale(zero=False, padding=20)), x2="upper:Q"
    )
    chart += base.mark_point(filled=True, size=90, opacity=1).encode(x="estimate:Q")
    return Chart("Ranking", "How often the one of two people who has the event first was given the higher risk.", chart)


def _deciles(samples: Mapping[str, Sample]) -> Chart:
    data = pd.concat(
        pd.DataFrame(calibration_groups(sample))[["predicted", "observed"]].assign(model=name)
        for name, sample in samples.items()
    )
    top = data[["predicted", "observed"]].to_numpy().max()
    place = {
        "x": alt.X("predicted:Q", axis=percent_axis("Predicted risk")),
        "y": alt.Y("observed:Q", axis=percent_axis("Observed risk")),
    }
    diagonal = alt.Chart(pd.DataFrame({"predicted": [0, top], "observed": [0, top]})).mark_line(
        color=GREY, strokeDash=[5, 4]
    )
    points = alt.Chart(data).mark_line(point=True, size=1.5).encode(color=colour("model", list(samples)))
    text = (
        "Observed against predicted risk in each tenth of predicted risk; a calibrated model follows the dashed line."
    )
    return Chart("Calibration", text, (diagonal.encode(**place) + points.encode(**place)).properties(height=HEIGHT))
