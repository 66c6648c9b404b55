"""How accurate a model is, from the aggregates that its validation saved."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortwatch.base import TimeUnit
from cohortwatch.cohort.records import Metadata
from cohortwatch.models.contract import UNCONDITIONED
from cohortwatch.present.accuracy import charts
from cohortwatch.present.section import Chart, Headline, Section
from cohortwatch.validation.failed_checks import failures
from cohortwatch.validation.ipcw import FEWEST_EVENTS
from cohortwatch.validation.result import GIVEN, Run, Validation
from cohortwatch.validation.sample import LAST, LandmarkWindow, windows_of
from cohortwatch.words import MISSING, duration, interval, outcome_name

THIS_MODEL, COMPARATOR = "This model", "Values at entry alone"
TOO_FEW = "Too few events to tell"
_HOW = {
    "k-fold": "Each person's risk comes from a model fitted without that person (cross-validation).",
    "leave-one-out": "Each person's risk comes from a model fitted to everyone else (leave-one-out).",
    "split": "These people were set aside at random, and the model was fitted to the rest.",
    "by-site": "Each site's risks come from a model fitted to the other sites.",
    "external": "These people belong to another cohort, which played no part in the fit.",
    GIVEN: "These risks were computed elsewhere.",
    "bootstrap": "The model was fitted to these same people, and the bootstrap corrects for that.",
    "apparent": "The model was fitted to these same people.",
}
_NOT_VALIDATED = "This model has not been validated, so its accuracy is unknown."
_CHANCE = "At this time the model has not been shown to tell people apart better than chance."
_IN_SAMPLE = {
    "apparent": "In sample: the model is judged on the people it learned from, so it will do worse on new people.",
    "bootstrap": "The curves are in sample, and look better than they will on new people. The figures are corrected.",
}
CASE_CONTROL = (
    "A case-control sample has far more cases than a population, so these are scores. Their calibration and Brier "
    "score depend on the sample's share of cases, and say nothing of anyone's real risk."
)


@dataclass(frozen=True)
class WindowMetrics:
    """One model's metrics in one window: (estimate, lower, upper) by name."""

    values: dict[str, tuple[float, float, float]]

    @classmethod
    def of(cls, metrics: pd.DataFrame, window: LandmarkWindow | None = None) -> "WindowMetrics":
        lines = window.lines_of(metrics) if window else metrics
        columns = (lines[name].tolist() for name in ("estimate", "lower", "upper"))
        return cls(dict(zip(lines["metric"], zip(*columns, strict=True), strict=True)))

    def __getitem__(self, name: str) -> tuple[float, float, float]:
        return self.values.get(name, (np.nan, np.nan, np.nan))

    def count(self, name: str) -> int:
        return int(self[name][0])

    @property
    def enough(self) -> bool:
        return self["enough"][0] == 1

    def text(self, name: str) -> str:
        return interval(*self[name], decimals=3 if name.startswith("brier") else 2) if self.enough else MISSING

    def figure(self, name: str, label: str, meaning: str) -> Headline:
        estimate, lower, upper = self[name]
        limits = "" if np.isnan(lower) else f"95% interval {lower:z.2f} to {upper:z.2f}. "
        return Headline(label, interval(estimate, np.nan, np.nan), limits + meaning)


def accuracy_section(run: Run, about: Metadata, near: float | None = None) -> Section:
    """ROC and calibration beside the comparator, at the landmark closest to the time `near` since entry."""
    title = "How accurate this model is in the cohort"
    if run.validation is None:
        return Section(title, warnings=[_NOT_VALIDATED])
    models = {THIS_MODEL: run.validation} | ({COMPARATOR: run.comparator} if run.comparator else {})
    window, event = default_window(run.validation, near), run.analysis.cohort.causes[0]
    return overview(title, models, window, event, about.time_unit, is_case_control(run))


def accuracy_in_brief(run: Run, about: Metadata, near: float | None = None) -> Section:
    """One line to go beside a patient's risk, for the landmark that `accuracy_section` draws."""
    if (validation := run.validation) is None:
        return Section("", notes=[_NOT_VALIDATED])
    window = default_window(validation, near)
    if not (scores := WindowMetrics.of(validation.metrics, window)).enough:
        return Section("", notes=[too_few(scores)], alerts=failures(validation))
    auc, ratio = scores.text("auc"), scores.text("observed_over_expected")
    line = (
        f"This model in the cohort, {'in sample' if validation.in_sample else 'out of sample'}: AUC {auc}, where 0.5 "
        f"is chance; events seen over expected {ratio}. {window_title(window, about.time_unit)}."
    )
    return Section("", warnings=[_CHANCE] if scores["auc"][1] <= 0.5 else [], notes=[line])


def overview(
    title: str, models: Mapping[str, Validation], window: LandmarkWindow, event: str, unit: TimeUnit, case_control: bool
) -> Section:
    """Headline figures of the first model, and the curves of all."""
    validation = next(iter(models.values()))
    scores = WindowMetrics.of(validation.metrics, window)
    text = f"{window_title(window, unit)}. {_HOW[validation.method]}"
    warnings = [_IN_SAMPLE[validation.method]] if validation.in_sample else []
    if not scores.enough:
        return Section(title, text, [too_few(scores)])
    if scores["auc"][1] <= 0.5:
        warnings.append(_CHANCE)
    word = "score" if case_control else "risk"
    baseline = WindowMetrics.of(models[COMPARATOR].metrics, window) if COMPARATOR in models else None
    beside = f" From values at entry alone: {baseline['auc'][0]:.2f}." if baseline and baseline.enough else ""
    figures = [
        scores.figure("auc", "Telling people apart (AUC)", f"0.5 is chance, 1 is perfect.{beside}"),
        scores.figure("observed_over_expected", "Events seen over expected", f"Above 1, the {word}s are too low."),
        Headline(
            "Events", f"{scores.count('events'):,}", f"{outcome_name(event)}, among {scores.count('people'):,} people."
        ),
    ]
    risks = {name: one for name, one in models.items() if not one.ranks_only}
    drawn = [
        Chart(
            "ROC curve",
            f"As the {word} that raises a flag is lowered, more events are caught and more false alarms raised. "
            "The nearer the top left, the better.",
            charts.roc(stacked(models, "roc", window), list(models)),
        ),
        Chart(
            "Calibration",
            f"Each dot is a group with similar {word}s. On the diagonal, what happened is what was predicted."
            + (" A highest-ever value runs above the true chance by design." if np.isnan(window.as_of) else ""),
            charts.calibration(
                stacked(risks, "calibration", window), stacked(risks, "calibration_curve", window), list(risks), word
            ),
        ),
    ]
    return Section(title, text, warnings + [CASE_CONTROL] * case_control, figures, drawn, alerts=failures(validation))


def too_few(scores: WindowMetrics) -> str:
    if "calibration_slope" not in scores.values:
        return "Nobody is followed for long enough to tell how accurate the model is. Choose an earlier time."
    return f"{TOO_FEW} how accurate the model is: that takes {FEWEST_EVENTS} people with the event and as many without."


def is_case_control(run: Run) -> bool:
    """Whether the people who were fitted, or those who were scored, were sampled by their outcome."""
    return any(spec and spec.sampling == "case-control" for spec in (run.analysis.cohort, run.analysis.external))


def default_window(
    validation: Validation, near: float | None = None, among: list[LandmarkWindow] | None = None
) -> LandmarkWindow:
    """One with enough events, at the plan's first horizon: the closest to `near`, else the middle one.

    The classifier's is the last visit, unless its people were followed over time: there, cases' last visits come just
    before their events, which flatters it.
    """
    every = among or windows_of(validation.metrics)
    enough = validation.metrics[(validation.metrics["metric"] == "enough") & (validation.metrics["estimate"] == 1)]
    keys = {window.key for window in windows_of(enough)}
    windows = [window for window in every if window.key in keys] or every
    dated = [window for window in windows if np.isfinite(window.as_of)]
    by_verdict = UNCONDITIONED not in validation.risks and any(window.as_of == LAST for window in windows)
    if not dated or (near is None and by_verdict):
        return next((window for window in windows if window.as_of == LAST), windows[0])
    target = dated[(len(dated) - 1) // 2].as_of if near is None else near
    return min(dated, key=lambda window: abs(window.as_of - target))


def window_title(window: LandmarkWindow, unit: TimeUnit) -> str:
    return ": ".join(window_words(window, unit))


def window_words(window: LandmarkWindow, unit: TimeUnit) -> tuple[str, str]:
    """When the prediction is made, and of what."""
    if not np.isfinite(window.as_of):
        when = "At the last visit" if window.as_of == LAST else "Highest over all visits"
        what = f"event by {duration(window.horizon, unit)}"
    else:
        when = f"At {duration(window.as_of, unit)}" if window.as_of else "At entry"
        what = f"event within {duration(window.horizon, unit)}"
    return when, "event during follow-up" if np.isnan(window.horizon) else what


def stacked(models: Mapping[str, Validation], table: str, window: LandmarkWindow) -> pd.DataFrame:
    """One window's lines of a saved table, for every `model`."""
    parts = [window.lines_of(one.tables[table]).assign(model=name) for name, one in models.items()]
    return pd.concat(parts, ignore_index=True).drop(columns=["as_of", "horizon"])
