"""Models of values at entry beside each other: by family, and by how they combine several studies."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cohortwatch.analysis.plan import METHOD_TITLES
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.present.accuracy import charts as accuracy_charts
from cohortwatch.present.accuracy.summary import stacked
from cohortwatch.present.section import Chart, Section, Table
from cohortwatch.present.theme import HEIGHT
from cohortwatch.validation.sample import LandmarkWindow, in_common, samples_at
from cohortwatch.validation.scoring import measure
from cohortwatch.words import MISSING, duration, interval

TOO_FEW = "too few events to tell"
_MEASURES = {
    "c_index": ("C-index", 3),
    "auc": ("AUC", 3),
    "brier": ("Brier score", 3),
    "observed_over_expected": ("Observed over expected", 2),
}


def side_by_side(title: str, runs: Mapping[str, Any], scored: Cohort, window: LandmarkWindow) -> Section:
    """Runs with the same validation plan, on the people whom all of them scored. The first is the reference."""
    samples = in_common([samples_at(run.validation.risks, scored, [window])[0] for run in runs.values()])
    validation, weights, unit = next(iter(runs.values())).validation, samples[0].weights, scored.about.time_unit
    start = f" from {duration(window.as_of, unit)} after entry" if window.as_of else ""
    text = (
        f"Risk of {scored.event} within {duration(window.horizon, unit)}{start}. {METHOD_TITLES[validation.method]}: "
        f"the same {len(weights):,} people, with {weights.events:,} events, for every model."
    )
    if not weights.enough:
        return Section(title, text, warnings=[f"There are {TOO_FEW} the models apart."])
    found = {name: measure(sample) for name, sample in zip(runs, samples, strict=True)}
    first = next(iter(found))
    rows = [
        {"Model": name}
        | {
            heading: interval(*own[key].confidence_interval(), decimals)
            for key, (heading, decimals) in _MEASURES.items()
        }
        | {
            "C-index against the first": MISSING
            if name == first
            else interval(*(own["c_index"] - found[first]["c_index"]).confidence_interval(), 3)
        }
        for name, own in found.items()
    ]
    return Section(
        title,
        text,
        warnings=["These figures are in sample, which flatters a flexible model most."] * validation.in_sample,
        charts=[_ranking(found), _calibration(runs, window)],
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
    frame = pd.DataFrame.from_dict(rows, orient="index").sort_index().sort_index(axis=1).reset_index(names="Fitted on")
    text = "A model fitted on one study alone, and how well it ranks the people of each other study."
    return Section(title, text, tables=[Table("C-index, with 95% intervals", frame)], notes=run.validation.notes)


def _ranking(found: Mapping[str, Mapping[str, Any]]) -> Chart:
    rows = [(name, "", *own["c_index"].confidence_interval()) for name, own in found.items()]
    data = pd.DataFrame(rows, columns=["model", "group", "estimate", "lower", "upper"])
    text = "How often the one of two people who has the event first was given the higher risk, with 95% intervals."
    return Chart("Ranking", text, accuracy_charts.by_group(data, list(found), "C-index").properties(height=HEIGHT + 50))


def _calibration(runs: Mapping[str, Any], window: LandmarkWindow) -> Chart:
    validations = {name: run.validation for name, run in runs.items()}
    groups, curves = (stacked(validations, table, window) for table in ("calibration", "calibration_curve"))
    text = "A calibrated model follows the dashed line. Dots are the first model's tenths of predicted risk."
    return Chart("Calibration", text, accuracy_charts.calibration(groups, curves, list(runs), "risk"))
