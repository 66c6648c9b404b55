"""The tables that say how accurate a risk table is."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cohortwatch.numerics.arrays import Mask
from cohortwatch.validation import calibration, metrics
from cohortwatch.validation.concordance import c_index
from cohortwatch.validation.metrics import Measure
from cohortwatch.validation.result import METRIC_COLUMNS
from cohortwatch.validation.sample import LandmarkWindow, ScoredSample

ROC_RATES = np.linspace(0, 1, 101)
_OBSERVED = ["predicted", "observed", "lower", "upper"]
_GROUPS = ["group", "people", "events", *_OBSERVED]
_AT_ONE_HALF = ("misclassification", "sensitivity", "specificity", "mean_error")
_CERTAIN = ("certain", "certain_and_wrong")
MEASURES = ("auc", "brier", "c_index", "calibration_slope", "observed_over_expected", *_AT_ONE_HALF)


def measure(sample: ScoredSample, ranked: bool = True) -> dict[str, Measure]:
    """MEASURES of a sample; none if nobody is followed to the horizon. The C-index needs `ranked` and times."""
    risk, weights = sample.risk, sample.weights
    if not len(sample) or not weights.reached:
        return {}
    timed = ranked and not np.isnan(sample.follow_up.end).any()
    return {
        "auc": metrics.auc(risk, weights),
        "brier": metrics.brier(risk, weights),
        **({"c_index": c_index(risk, sample.follow_up)} if timed else {}),
        "calibration_slope": calibration.calibration_slope(risk, weights),
        "observed_over_expected": calibration.observed_over_expected(risk, weights),
        **{name: rate for name, rate in metrics.classification(risk, weights).items() if name in _AT_ONE_HALF},
    }


def metrics_table(
    windows: Sequence[LandmarkWindow], samples: Sequence[ScoredSample], external: bool = False
) -> pd.DataFrame:
    """METRIC_COLUMNS. Besides the measures: the counts `people`, `events` and `unknown`, and `enough` (0 or 1).

    Where some risks are exactly 0 or 1, also how many are `certain`, and how many `certain_and_wrong`.
    """
    lines = []
    for window, sample in zip(windows, samples, strict=True):
        weights = sample.weights
        # A risk taken from all visits knows how long its person was followed, so it cannot be ranked against time.
        measured = measure(sample, ranked=bool(np.isfinite(window.as_of)))
        plain: dict[str, float] = {"people": len(sample), "events": weights.events, "unknown": weights.unknown}
        plain["enough"] = float(weights.enough)
        if measured and (certain := calibration.certain(sample.risk)).any():
            wrong = np.where(sample.risk > 0, weights.control, weights.case)[certain]
            plain |= dict(zip(_CERTAIN, (certain.sum(), wrong.clip(max=1).sum().round()), strict=True))
        if measured and not weights.unknown:
            test = calibration.hosmer_lemeshow(sample.risk, weights, external)
            plain |= dict(zip(("hosmer_lemeshow", "hosmer_lemeshow_p"), test, strict=True))
        measured = dict.fromkeys(("auc", "brier"), metrics.UNDEFINED) | measured
        lines += [(name, *window, *metric.confidence_interval()) for name, metric in measured.items()]
        lines += [(name, *window, float(value), np.nan, np.nan) for name, value in plain.items()]
    return pd.DataFrame(lines, columns=METRIC_COLUMNS)


def certainty_notes(metrics: pd.DataFrame) -> list[str]:
    """What the calibration slopes of these metrics leave out."""
    certain, wrong = (metrics.loc[metrics["metric"] == name, "estimate"].sum() for name in _CERTAIN)
    note = (
        f"Risks of exactly 0 or 1: {certain:,.0f}, of which {wrong:,.0f} proved wrong. They have no log-odds, so the "
        "calibration slope and the smooth curve leave them out; every other measure counts them."
    )
    return [note] if certain else []


def curve_tables(windows: Sequence[LandmarkWindow], samples: Sequence[ScoredSample]) -> dict[str, pd.DataFrame]:
    """`roc`, `calibration` and `calibration_curve`, for windows with enough events. They hold nobody's own values."""
    judged = [(window, sample) for window, sample in zip(windows, samples, strict=True) if sample.weights.enough]
    curves = ((window, calibration.smooth_curve(sample.risk, sample.weights)) for window, sample in judged)
    groups = ((window, calibration_groups(sample)) for window, sample in judged)
    return {
        "roc": _stacked(((window, _roc(sample)) for window, sample in judged), ["false_positive_rate", "sensitivity"]),
        "calibration": _stacked(groups, _GROUPS),
        "calibration_curve": _stacked(curves, _OBSERVED),
    }


def calibration_groups(sample: ScoredSample) -> dict[str, Any]:
    """By tenth of risk (fifth or third in a small sample): the mean risk and the Kaplan-Meier or like estimate."""
    weights = sample.weights
    group = calibration.risk_groups(sample.risk, 10 if len(sample) >= 100 else 5 if len(sample) >= 50 else 3)
    people = np.bincount(group).astype(float)
    events = np.bincount(
        group, sample.follow_up.event * (weights.case if sample.interval_censored else weights.case > 0)
    ).round()
    if weights.unknown:
        shares = (_observed(sample, group == number).confidence_interval() for number in range(len(people)))
        observed, lower, upper = np.array(list(shares)).T
        if sample.share is not None:
            # A few fractions of a case vary less than whole cases do, yet say no more about the group.
            least, most = metrics.wilson(observed, people)
            lower, upper = np.minimum(lower, least), np.maximum(upper, most)
    else:
        observed, (lower, upper) = events / people, metrics.wilson(events / people, people)
    columns = (
        np.arange(len(people)) + 1,
        people,
        events,
        np.bincount(group, sample.risk) / people,
        observed,
        lower,
        upper,
    )
    return dict(zip(_GROUPS, columns, strict=True))


def _observed(sample: ScoredSample, member: Mask) -> Measure:
    """A group's own biopsies are too few to place its events in time, so there it borrows the whole sample's."""
    if sample.interval_censored:
        return metrics.ratio(metrics.mean(sample.weights, member, 0), metrics.mean(sample.weights, member, member))
    return metrics.mean(sample.take(member).weights, 1, 0)


def _roc(sample: ScoredSample) -> dict[str, Any]:
    _, false, true = metrics.roc(sample.risk, sample.weights)
    return {"false_positive_rate": np.r_[0, ROC_RATES], "sensitivity": np.r_[0, np.interp(ROC_RATES, false, true)]}


def _stacked(parts: Iterable[tuple[LandmarkWindow, Mapping[str, Any]]], names: list[str]) -> pd.DataFrame:
    blocks = [np.broadcast_arrays(*window, *(part[name] for name in names)) for window, part in parts if part]
    names = ["as_of", "horizon", *names]
    return pd.DataFrame(
        {name: np.concatenate([block[n] for block in blocks] or [np.empty(0)]) for n, name in enumerate(names)}
    )
