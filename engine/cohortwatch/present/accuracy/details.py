"""The Accuracy page's views of several models: side by side, over time, at a cutoff, and by group."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cohortwatch.base import TimeUnit
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.groups import is_split_in_thirds
from cohortwatch.models.contract import CASE_SHARE
from cohortwatch.present.accuracy import charts
from cohortwatch.present.accuracy.sites import pooled_section
from cohortwatch.present.accuracy.summary import (
    CASE_CONTROL,
    TOO_FEW,
    WindowMetrics,
    is_case_control,
    overview,
    too_few,
    window_title,
    window_words,
)
from cohortwatch.present.section import Chart, Section, Table
from cohortwatch.present.theme import PALETTE
from cohortwatch.validation import metrics as measures
from cohortwatch.validation.comparing import FLAG_EVERYONE, FLAG_NOBODY, Comparison
from cohortwatch.validation.result import Run, Validation
from cohortwatch.validation.sample import LandmarkWindow, windows_of
from cohortwatch.validation.scoring import certainty_notes
from cohortwatch.words import MISSING, duration, interval, p_value, percent_band

TITLES = {
    "auc": "AUC",
    "c_index": "C-index",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "observed_over_expected": "Observed / expected",
    "misclassification": "Misclassified",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "mean_error": "Mean error",
    "positive_predictive_value": "Flagged who had it",
    "negative_predictive_value": "Not flagged who did not",
}
_MAIN = ("auc", "c_index", "brier", "calibration_slope", "observed_over_expected")
_PAIRED_RATES = ("sensitivity", "specificity", "mean_error")
# What each chart of a metric says, and the value that is marked in it.
_CHARTS = {
    "auc": ("Higher is better; 0.5 is chance.", None),
    "brier": ("The mean squared error of the predictions. Lower is better.", None),
    "misclassification": ("The share put on the wrong side of a 50% cutoff. Lower is better.", None),
    "calibration_slope": ("Below 1 the predictions are too extreme, and above 1 too cautious.", 1.0),
    "observed_over_expected": ("Above 1 the predictions are too low, and below 1 too high.", 1.0),
}
_INTERVALS = "Brackets and bars are 95% intervals. They allow for the sampling of people, with each model held fixed."


@dataclass(frozen=True, eq=False)
class AccuracyViews:
    comparison: Comparison
    window: LandmarkWindow
    case_control: bool

    @classmethod
    def of(cls, runs: Mapping[str, Run], cohort: Cohort, window: LandmarkWindow) -> Self:
        """Of validated runs by name, the first being the reference, on the cohort that they were scored on."""
        validations = {name: run.validation for name, run in runs.items() if run.validation}
        return cls(Comparison(validations, cohort), window, is_case_control(next(iter(runs.values()))))

    @property
    def _models(self) -> dict[str, Validation]:
        return self.comparison.validations

    @property
    def _first(self) -> Validation:
        return next(iter(self._models.values()))

    @property
    def _unit(self) -> TimeUnit:
        return self.comparison.cohort.about.time_unit

    @property
    def _scores(self) -> WindowMetrics:
        return WindowMetrics.of(self._first.metrics, self.window)

    @property
    def _word(self) -> str:
        return "score" if self.case_control else "risk"

    def overview(self) -> Iterator[Section]:
        yield overview("", self._models, self.window, self.comparison.cohort.event, self._unit, self.case_control)
        if not self._scores.enough:
            return
        scores = {name: WindowMetrics.of(one.metrics, self.window) for name, one in self._models.items()}
        main = _lines(({"Model": name}, one) for name, one in scores.items()).drop(columns=["People", "Events"])
        tables = [Table("Accuracy", main), *self.differences(), *self._weighted(scores), *self._optimism()]
        notes = [_INTERVALS, *self._open_statuses(), *self._certainties()]
        yield Section("Side by side" if len(scores) > 1 else "In figures", tables=tables, notes=notes)
        yield self._groups(scores)

    def over_time(self) -> Iterator[Section]:
        windows, unit = self.comparison.windows, self._unit
        scores = [
            (name, one, WindowMetrics.of(own.metrics, one)) for one in windows for name, own in self._models.items()
        ]
        heading, when = _when(windows, unit)
        table = _lines((({"When": when[one.key], "Model": name}, own) for name, one, own in scores), True)
        times, axis = self._times()
        values = [({"model": name, "time": times[one.key]}, own) for name, one, own in scores if one.key in times]
        drawn = [
            Chart(TITLES[metric], text, charts.over_time(frame, list(self._models), axis, TITLES[metric], ideal))
            for metric, (text, ideal) in _CHARTS.items()
            if len(times) > 1 and len(frame := _values(values, metric))
        ]
        curves = [
            one.lines_of(self._first.tables["calibration_curve"]).assign(model=duration(times[one.key], unit))
            for one in windows
            if one.key in times
        ]
        if curves := [curve for curve in curves if len(curve)][: len(PALETTE)]:
            chart = charts.calibration_by_time(pd.concat(curves), [one["model"].iloc[0] for one in curves], self._word)
            drawn.append(
                Chart("Calibration by time", "The first model's smooth calibration curve at each time.", chart)
            )
        text = "Each time is judged on those still under follow-up then. Times with too few events are not drawn."
        alone = len(windows_of(self._first.metrics)) == 1
        once = "This model was validated at one time only." if alone else "These models share one time only."
        warnings = self._warnings() + [once] * (len(windows) == 1)
        yield Section("Accuracy over time", text, warnings, (), drawn, [Table(heading, table)], [_INTERVALS])

    def decisions(self, cutoff: float) -> Iterator[Section]:
        title = f"Flagging a {self._word} of {cutoff:.0%} or more"
        if not self._scores.enough:
            yield Section(title, warnings=[too_few(self._scores)])
            return
        counts, rates = [], []
        samples = self.comparison.risk_samples(self.window)
        for name, sample in samples.items():
            counts.append((name, *measures.confusion(sample.risk, sample.weights, cutoff).round().ravel()))
            found = measures.classification(sample.risk, sample.weights, cutoff)
            shown = [metric for metric in found if not (self.case_control and "predictive" in metric)]
            rates.append(
                {"Model": name} | {TITLES[one]: percent_band(*found[one].confidence_interval()) for one in shown}
            )
        headings = ["Model", "Event, flagged", "Event, missed", "No event, flagged", "No event, not flagged"]
        tables = [Table("Classification", pd.DataFrame(counts, columns=headings)), Table("Rates", pd.DataFrame(rates))]
        tables += self._rate_differences(cutoff)
        notes = ["The counts are estimates, since some statuses are unknown."] * bool(self._scores.count("unknown"))
        notes += [f"{name} is left out, being judged by its ranks." for name in self._models if name not in samples]
        yield Section(title, warnings=self._warnings(uncorrected=True), tables=tables, notes=notes)
        if self.case_control:
            yield Section("Decision curve", "It depends on how common the event is, which a case-control sample hides.")
            return
        names = [*samples, FLAG_EVERYONE, FLAG_NOBODY]
        text = "Events found, less needless actions weighted by the odds of the threshold. The highest line is best."
        chart = charts.decision_curves(self.comparison.decision_curves(self.window), names)
        yield Section("Decision curve", charts=[Chart("Net benefit", text, chart)])

    def subgroups(self, column: str, label: str) -> Iterator[Section]:
        metrics = self.comparison.by_group(self.window, column)
        parts = metrics.groupby(["group", "model"], sort=False)
        groups = [(group, name, WindowMetrics.of(lines)) for (group, name), lines in parts]
        values = [({"model": name, "group": group}, one) for group, name, one in groups]
        drawn = [
            Chart(TITLES[metric], text, charts.by_group(frame, list(self._models), TITLES[metric], ideal))
            for metric, (text, ideal) in _CHARTS.items()
            if metric in ("auc", "observed_over_expected") and len(frame := _values(values, metric))
        ]
        table = Table("By group", _lines(({"Group": group, "Model": name}, one) for group, name, one in groups))
        text = "The same predictions, judged within each group. Small groups differ by chance: mind the intervals."
        yield Section(f"By {label}", text, self._warnings(uncorrected=True), (), drawn, [table], [_INTERVALS])
        if not is_split_in_thirds(self.comparison.cohort, column):
            yield pooled_section(label, self.comparison.pooled(self.window, column), TITLES)

    def transfer(self) -> Iterator[Section]:
        if "pooled" in self._first.tables:
            pooled = self.window.lines_of(self._first.tables["pooled"]).assign(model=next(iter(self._models)))
            yield pooled_section("site", pooled, TITLES)
        pairs = self.window.lines_of(self._first.tables["transfer"]).groupby(["fitted_on", "scored_on"])
        lines = _lines(({"Fitted on": one, "Judged on": other}, WindowMetrics.of(own)) for (one, other), own in pairs)
        text = "The model is fitted to one site or study alone, and judged on each of the others."
        yield Section(
            "Each predicting the others", text, self._warnings(), (), (), [Table("Pairs", lines)], [_INTERVALS]
        )

    def _open_statuses(self) -> Iterator[str]:
        if not (unknown := self._scores.count("unknown")):
            return
        if CASE_SHARE in self._first.risks:
            yield f"For {unknown:,} people a missing grade or incomplete follow-up leaves the status open."
        elif self.comparison.cohort.by_biopsy:
            yield (
                f"For {unknown:,} people the biopsies leave the status open. Each counts as an event by the chance of "
                "it, estimated from the cohort's biopsies and not from the model under test."
            )
        else:
            yield f"{unknown:,} people left follow-up early; those who stayed are weighted to stand for them."

    def _certainties(self) -> Iterator[str]:
        for name, validation in self._models.items():
            yield from (f"{name}. {note}" for note in certainty_notes(self.window.lines_of(validation.metrics)))

    def _warnings(self, uncorrected: bool = False) -> list[str]:
        in_sample = self._first.in_sample if uncorrected else self._first.method == "apparent"
        warning = "In sample: these figures look better than they will on new people."
        return [warning] * in_sample + [CASE_CONTROL] * self.case_control

    def _times(self) -> tuple[dict[str, float], str]:
        """Where each window lies on the time axis: by landmark at the chosen horizon, or by horizon at one landmark."""
        dated = [one for one in self.comparison.windows if np.isfinite(one.as_of)]
        landmarks = {one.as_of for one in dated}
        if len(landmarks) == 1 and len(dated) > 1:
            return {one.key: one.horizon for one in dated}, f"Looking ahead ({self._unit})"
        chosen = [one for one in dated if len(dated) == len(landmarks) or one.horizon == self.window.horizon]
        return {one.key: one.as_of for one in chosen}, f"Time of prediction ({self._unit} since entry)"

    def differences(self) -> Iterator[Table]:
        lines = [
            (other, TITLES[metric], interval(gap, low, high, 3), p_value(p), _verdict(metric, gap, low, high))
            for other, metric, gap, low, high, p in self.comparison.differences(self.window).itertuples(index=False)
        ]
        if lines:
            frame = pd.DataFrame(lines, columns=["Against", "Measure", "Difference", "p", "The first model is"])
            yield Table("Paired differences on the same people", frame)

    def _rate_differences(self, cutoff: float) -> Iterator[Table]:
        (_, own), *others = (
            (name, measures.classification(sample.risk, sample.weights, cutoff))
            for name, sample in self.comparison.risk_samples(self.window).items()
        )
        lines = []
        for name, theirs in others:
            gaps = {one: 100 * np.array((own[one] - theirs[one]).confidence_interval()) for one in _PAIRED_RATES}
            lines.append(
                {"Against": name} | {TITLES[one]: interval(gap[0], gap[1], gap[2], 1) for one, gap in gaps.items()}
            )
        if lines:
            yield Table("The first model less each other, in percentage points", pd.DataFrame(lines))

    def _weighted(self, scores: dict[str, WindowMetrics]) -> Iterator[Table]:
        lines = [
            {"Model": name}
            | {
                f"{TITLES[metric]}, {how}": one.text(metric + suffix)
                for metric in ("auc", "brier")
                for how, suffix in (("model-free", ""), ("model-weighted", "_model_weighted"))
            }
            for name, one in scores.items()
            if "auc_model_weighted" in one.values
        ]
        if lines:
            yield Table("With open statuses weighted by the model itself, which can flatter it", pd.DataFrame(lines))

    def _optimism(self) -> Iterator[Table]:
        if (table := self._first.tables.get("optimism")) is not None:
            lines = self.window.lines_of(table)[["metric", "apparent", "optimism", "corrected", "resamples", "failed"]]
            lines = lines.assign(metric=lines["metric"].map(TITLES)).rename(columns=str.capitalize)
            yield Table("Bootstrap correction", lines, dict.fromkeys(["Apparent", "Optimism", "Corrected"], 3))

    def _groups(self, scores: dict[str, WindowMetrics]) -> Section:
        groups = self.window.lines_of(self._first.tables["calibration"])
        observed = [percent_band(*line) for line in groups[["observed", "lower", "upper"]].to_numpy()]
        frame = groups[["group", "people", "events", "predicted"]].assign(observed=observed)
        found = {name: one["hosmer_lemeshow_p"][0] for name, one in scores.items()}
        tests = [f"{name}, p {p_value(p)}" for name, p in found.items() if not np.isnan(p)]
        notes = [f"Hosmer-Lemeshow test, where a small p means poor calibration: {'; '.join(tests)}."] * bool(tests)
        table = Table("Calibration by group", frame.rename(columns=str.capitalize), {"Predicted": "percent"})
        text = (
            f"People in order of their {self._word}. Where follow-up is incomplete, the observed share allows for it."
        )
        return Section("Predicted and observed", text, tables=[table], notes=notes)


def _when(windows: list[LandmarkWindow], unit: TimeUnit) -> tuple[str, dict[str, str]]:
    """A table's heading and its name for each window. What all of them predict is said once, in the heading."""
    words = {one.key: window_words(one, unit) for one in windows}
    predicted, *others = {what for _, what in words.values()}
    if others:
        return "By time", {one.key: window_title(one, unit) for one in windows}
    return f"By time: {predicted}", {key: when for key, (when, _) in words.items()}


def _lines(labelled: Iterable[tuple[dict[str, str], WindowMetrics]], misclassified: bool = False) -> pd.DataFrame:
    """A table with a line of counts and the main metrics for each set of labels."""
    lines = []
    for labels, scores in labelled:
        cells = {TITLES[name]: scores.text(name) for name in (*_MAIN, *["misclassification"] * misclassified)}
        counts = {"People": scores.count("people"), "Events": scores.count("events")}
        lines.append(labels | counts | cells | ({} if scores.enough else {"AUC": TOO_FEW}))
    frame = pd.DataFrame(lines)
    lone = ["Model"] if len(frame) > 1 and "Model" in frame and frame["Model"].nunique() == 1 else []
    return frame.loc[:, (frame != MISSING).any()].drop(columns=lone)


def _values(labelled: Iterable[tuple[dict, WindowMetrics]], metric: str) -> pd.DataFrame:
    lines = [
        labels | dict(zip(("estimate", "lower", "upper"), one[metric], strict=True))
        for labels, one in labelled
        if one.enough and not np.isnan(one[metric][0])
    ]
    return pd.DataFrame(lines)


def _verdict(metric: str, estimate: float, lower: float, upper: float) -> str:
    if not (lower > 0 or upper < 0):
        return "not clearly different"
    return "better" if (estimate < 0) == (metric == "brier") else "worse"
