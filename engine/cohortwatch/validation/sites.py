"""Accuracy within each site, and its random-effects meta-analysis (Snell et al., Stat Methods Med Res 2018)."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, logit, stdtrit

from cohortwatch.numerics.arrays import Floats
from cohortwatch.validation import calibration, metrics
from cohortwatch.validation.metrics import Measure
from cohortwatch.validation.result import METRIC_COLUMNS
from cohortwatch.validation.sample import LandmarkWindow, ScoredSample

# With fewer events, or fewer people without one, a site's standard errors mean little.
FEWEST_EVENTS = 5
SITE_COLUMNS = ["site", "people", "events", *METRIC_COLUMNS, "se"]
POOLED_COLUMNS = [*METRIC_COLUMNS, "sites", "tau", "i_squared", "p", "new_site_lower", "new_site_upper"]

# Each metric, with the scale on which it is pooled, the way back, and that scale's derivative.
_Map = Callable[[Floats], Floats]
_LOGIT: tuple[_Map, _Map, _Map] = (logit, expit, lambda share: 1 / (share * (1 - share)))
_POOLED: dict[str, tuple[Callable[..., Measure], tuple[_Map, _Map, _Map]]] = {
    "auc": (metrics.auc, _LOGIT),
    "brier": (metrics.brier, _LOGIT),
    "calibration_slope": (calibration.calibration_slope, (np.asarray, np.asarray, np.ones_like)),
    "observed_over_expected": (calibration.observed_over_expected, (np.log, np.exp, np.reciprocal)),
}


def site_tables(
    windows: Sequence[LandmarkWindow], samples: Sequence[ScoredSample], sites: pd.Categorical
) -> dict[str, pd.DataFrame]:
    """`by_site` and `pooled`, given each person's site. A site with too few events has its counts and no estimate."""
    lines = []
    for window, sample in zip(windows, samples, strict=True):
        for code, name in enumerate(sites.categories):
            own = sample.take(sites.codes[sample.subject] == code)
            weights = own.weights
            judged = weights.reached and min(weights.events, (weights.control > 0.5).sum()) >= FEWEST_EVENTS
            for metric, (measure, _) in _POOLED.items():
                value = measure(own.risk, weights) if judged else metrics.UNDEFINED
                lines.append((name, len(own), weights.events, metric, *window, *value.confidence_interval(), value.se))
    by_site = pd.DataFrame(lines, columns=SITE_COLUMNS)
    groups = by_site.groupby(["metric", "as_of", "horizon"], sort=False, dropna=False)
    pooled = [(*key, *line) for key, rows in groups if (line := _pooled(str(key[0]), rows))]
    return {"by_site": by_site, "pooled": pd.DataFrame(pooled, columns=POOLED_COLUMNS)}


def _pooled(metric: str, rows: pd.DataFrame) -> tuple[float, ...]:
    forward, back, slope = _POOLED[metric][1]
    estimate, se = rows["estimate"].to_numpy(float), rows["se"].to_numpy(float)
    with np.errstate(all="ignore"):
        effect, variance = forward(estimate), (se * slope(estimate)) ** 2
    usable = np.isfinite(effect + variance) & (variance > 0)
    if (count := int(usable.sum())) < 2:
        return ()
    mean, se, tau, q = random_effects(effect[usable], variance[usable])
    margin = stdtrit(count - 1, 0.975) * se
    # Where a new site's true value would lie (Higgins et al., JRSS A 2009); it takes three sites.
    spread = stdtrit(count - 2, 0.975) * np.hypot(tau, se)
    with np.errstate(over="ignore"):
        centre, lower, upper, *new_site = back(mean + np.array([0, -margin, margin, -spread, spread]))
    return centre, lower, upper, count, tau, max(1 - (count - 1) / max(q, 1e-12), 0), chdtrc(count - 1, q), *new_site


def random_effects(effect: Floats, variance: Floats) -> tuple[float, float, float, float]:
    """The mean, its standard error, the between-site SD τ and Cochran's Q.

    τ is DerSimonian and Laird's. The standard error is Hartung and Knapp's, but never below the usual one.
    """
    weight = 1 / variance
    q = weight @ (effect - np.average(effect, weights=weight)) ** 2
    between = max(q - (len(effect) - 1), 0) / (weight.sum() - weight @ weight / weight.sum())
    weight = 1 / (variance + between)
    mean = np.average(effect, weights=weight)
    inflation = max(weight @ (effect - mean) ** 2 / (len(effect) - 1), 1)
    return float(mean), float(np.sqrt(inflation / weight.sum())), float(np.sqrt(between)), float(q)
