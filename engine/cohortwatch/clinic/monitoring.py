"""Scoring the stored forecasts of earlier reviews against what has happened since.

Flagged people are biopsied sooner, so their progression is found sooner, and counting what is found by a fixed horizon
would favour any model. Instead each biopsy is scored when it is done, against the chance that the last review before it
gave of its being positive: the sensitivity times the chance of undetected progression, carried forward through any
biopsies and scans since. That holds whatever in the forecast, or in those scans, prompted the biopsy.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.clinic.predictions import FORECAST_KEYS
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.contract import Z95, Fit, ReadsScans
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.survival import exposure
from cohortwatch.schedules.protocols import TINY
from cohortwatch.schedules.today import times_today
from cohortwatch.validation.calibration import risk_groups
from cohortwatch.validation.ipcw import FEWEST_EVENTS, known_status
from cohortwatch.validation.metrics import auc, wilson

# A ratio within this factor of one is no reason to change a model, however large the cohort that shows it.
TOLERATED = 1.25
MOST_GROUPS = 5
_COLUMNS = ["risk", "expected", "variance", "observed"]

Interval = tuple[float, float, float]


class CalibrationGroup(Frozen):
    scored: int
    observed: int
    expected: float

    @property
    def limits(self) -> tuple[float, float]:
        lower, upper = wilson(self.observed / self.scored, self.scored)
        return float(lower), float(upper)


class Monitoring(CalibrationGroup):
    """`scored` counts biopsies or, for an exactly dated event, periods of one person between two reviews.

    `ratio` (observed over expected) and `auc` have 95% limits, and are None with too few events to tell.
    `unscored` counts those that came later than their forecast reached.
    """

    reviews: int
    unscored: int = 0
    ratio: Interval | None = None
    auc: Interval | None = None
    groups: tuple[CalibrationGroup, ...] = ()

    @property
    def drifted(self) -> bool:
        if self.ratio is None:
            return False
        ratio, lower, upper = self.ratio
        return (lower > 1 and ratio > TOLERATED) or (upper < 1 and ratio < 1 / TOLERATED)


def monitor(
    forecasts: Sequence[pd.DataFrame], cohort: Cohort, shares: pd.Series | None = None, fit: Fit | None = None
) -> Monitoring:
    """Score the forecasts of consecutive reviews, oldest first, by what `cohort` now knows, and any `case_shares`.

    The `fit` that made them gives the sensitivity of biopsies and the accuracy of scans.
    """
    if not cohort.timed or not forecasts:
        return Monitoring(reviews=len(forecasts), scored=0, observed=0, expected=0)
    score: Callable[[pd.DataFrame, Cohort, pd.Series], pd.DataFrame] = _over_periods
    if cohort.observation.interval_censored:
        sensitivity = fit.summary.sensitivity if fit else 1.0
        score = partial(_at_biopsies, _tests(cohort, sensitivity, _scans(fit, cohort, forecasts)), sensitivity)
    case = 1.0 * (cohort.outcomes["cause"] == cohort.event)
    case = case if shares is None else shares.reindex(case.index).fillna(case)
    until, parts = pd.Series(np.inf, cohort.ids), []
    for one in reversed(forecasts):
        rows = one[one["id"].isin(cohort.ids)].set_index("id")
        parts.append(score(rows.assign(until=until[rows.index]), cohort, case))
        until[rows.index] = rows["as_of"]
    table = pd.concat(parts, ignore_index=True).astype(float)
    return _judged(table.dropna(), len(forecasts), unscored=int(table.isna().any(axis=1).sum()))


def _scans(fit: Fit | None, cohort: Cohort, forecasts: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Those between a person's first forecast and a biopsy, each with the likelihood `ratio` of its score."""
    if fit is None or not isinstance(fit, ReadsScans):
        return []
    values, tables = cohort.measurements, []
    since = pd.concat([one[["id", "as_of"]] for one in forecasts]).groupby("id")["as_of"].min()
    for name in fit.spec.imaging:
        scans = values[values["marker"] == name]
        until = scans["id"].map(cohort.biopsies.groupby("id")["time"].max())
        groups = fit.imaging_of(name).scores
        known = np.concatenate(groups)
        scans = scans[(scans["time"] > scans["id"].map(since)) & (scans["time"] <= until) & scans["value"].isin(known)]
        if len(scans):
            chances = fit.score_chances(cohort.history(scans["time"] - TINY, scans["id"]), name)
            group = np.searchsorted([scores[-1] for scores in groups], scans["value"])
            before, after = chances[np.arange(len(scans)), :, group].T
            tables.append(scans[["id", "time"]].assign(biopsy=False, positive=False, ratio=after / before))
    return tables


def _tests(cohort: Cohort, sensitivity: float, scans: list[pd.DataFrame]) -> pd.DataFrame:
    """In order, a scan before the biopsy of its day. `ratio` multiplies the odds of undetected progression."""
    biopsies = cohort.biopsies.drop_duplicates(["id", "time"], keep="last")[["id", "time", "positive"]]
    tests = pd.concat([*scans, biopsies.assign(biopsy=True, ratio=1 - sensitivity)], ignore_index=True)
    return tests.sort_values(["id", "time", "biopsy"], ignore_index=True)


def _at_biopsies(
    tests: pd.DataFrame, sensitivity: float, forecast: pd.DataFrame, cohort: Cohort, case: pd.Series
) -> pd.DataFrame:
    # The tests that the forecast did not know of: a biopsy may have been reported late.
    known_until = np.where(tests["biopsy"], *(tests["id"].map(forecast[name]) for name in ("free_until", "as_of")))
    tests = tests[tests["time"] > known_until]
    rows, time, ratio = forecast.loc[tests["id"]], tests["time"].to_numpy(), tests["ratio"].to_numpy()
    free, order = np.exp(-_hazard(rows, time)), tests.groupby("id").cumcount().to_numpy()
    undetected = 1 - free
    for step in range(1, order.max(initial=0) + 1):
        at = np.flatnonzero(order == step)
        undetected[at] = undetected[at - 1] * ratio[at - 1] + free[at - 1] - free[at]
    risk = sensitivity * undetected / (undetected + free)
    observed = tests["positive"] * tests["id"].map(case)
    table = pd.DataFrame(zip(risk, risk, risk * (1 - risk), observed, strict=True), None, _COLUMNS)
    return table[tests["biopsy"].to_numpy() & (time > rows["as_of"].to_numpy()) & (time <= rows["until"].to_numpy())]


def _over_periods(forecast: pd.DataFrame, cohort: Cohort, case: pd.Series) -> pd.DataFrame:
    """The expected count is the hazard gathered while at risk. People are ranked by the risk over the whole period."""
    outcomes = cohort.outcomes.loc[forecast.index]
    start, until, left = forecast["as_of"].to_numpy(), forecast["until"].to_numpy(), outcomes["left"].to_numpy()
    # One length for all: the times of those who left during the period would give their outcome away.
    ends = until if np.isfinite(until).any() else times_today(cohort)[forecast.index].to_numpy()
    length = np.max(ends - start, where=np.isfinite(ends), initial=0)
    risk = -np.expm1(-_hazard(forecast, start + length))
    expected = _hazard(forecast, np.minimum(left, until)) - _hazard(forecast, start)
    observed = case[forecast.index] * (left <= until)
    return pd.DataFrame(zip(risk, expected, expected, observed, strict=True), None, _COLUMNS)[left > start]


def _hazard(forecast: pd.DataFrame, times: Floats) -> Floats:
    """Each row's cumulative hazard from `free_until` to its time, linear between the stored ones; NaN past the last."""
    risks = forecast.drop(columns=[*FORECAST_KEYS, "until"], errors="ignore")
    knots = np.column_stack([forecast["free_until"], forecast[["as_of"]].to_numpy() + np.array(risks.columns, float)])
    rises = np.diff(-np.log1p(-np.minimum(risks.to_numpy(), 1 - 1e-12)), prepend=0)
    passed = exposure(-np.inf, times, knots) / np.maximum(np.diff(knots), 1e-12)
    return np.where(times > knots[:, -1] + 1e-9, np.nan, (rises * passed).sum(axis=1, where=passed > 0))


def _judged(table: pd.DataFrame, reviews: int, unscored: int) -> Monitoring:
    whole, weights = _group(table), known_status(table["observed"])
    found = Monitoring(reviews=reviews, unscored=unscored, **dict(whole))
    if max(whole.observed, whole.expected) < FEWEST_EVENTS or not whole.expected:
        return found
    # Score limits: the ratios from which the observed count is 1.96 standard deviations away.
    half = Z95**2 * table["variance"].sum() / whole.expected / 2
    margin = np.sqrt(half * (2 * whole.observed + half))
    ratio = tuple(float(whole.observed + shift) / whole.expected for shift in (0, half - margin, half + margin))
    risk = table["risk"].to_numpy()
    count = int(np.clip(whole.observed // FEWEST_EVENTS, 1, MOST_GROUPS))
    groups = tuple(_group(rows) for _, rows in table.groupby(risk_groups(risk, count)))
    ranking = auc(risk, weights).confidence_interval() if weights.enough else None
    return found.model_copy(update={"ratio": ratio, "auc": ranking, "groups": groups})


def _group(table: pd.DataFrame) -> CalibrationGroup:
    return CalibrationGroup(
        scored=len(table), observed=round(table["observed"].sum()), expected=float(table["expected"].sum())
    )
