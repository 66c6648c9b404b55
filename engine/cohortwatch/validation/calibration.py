"""Whether risks are the right size: overall, by slope, along a smooth curve, and by group."""

import numpy as np
from scipy.special import chdtrc, expit, logit

from cohortwatch.formula.splines import natural_spline
from cohortwatch.models.contract import Z95
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.logistic import fit_logistic
from cohortwatch.validation.ipcw import CaseControlWeights
from cohortwatch.validation.metrics import UNDEFINED, Measure, mean, ratio

CURVE_POINTS = 25
EVENTS_FOR_A_SPLINE = 30


def observed_over_expected(risk: Floats, weights: CaseControlWeights) -> Measure:
    """Calibration in the large: the weighted share of cases over the mean risk."""
    return ratio(mean(weights, 1, 0), Measure(risk.mean(), (risk - risk.mean()) / len(risk)), "log")


def certain(risk: Floats) -> Mask:
    """Exactly 0 or 1, as a step baseline gives between its events. Such a risk has no log-odds, and any number put in
    their place would decide the slope alone."""
    return (risk <= 0) | (risk >= 1)


def calibration_slope(risk: Floats, weights: CaseControlWeights) -> Measure:
    """b in logit P(case) = a + b logit(risk) (Cox, Biometrika 1958): 1 is right, and below 1 risks are too extreme.

    It is of the risks that are not `certain`.
    """
    x = _log_odds(risk)
    fitted = _logistic(np.column_stack([np.ones(len(x)), x - x.mean()]), weights, ~certain(risk))
    return Measure(float(fitted[0][1]), fitted[1][1]) if fitted else UNDEFINED


def smooth_curve(risk: Floats, weights: CaseControlWeights) -> dict[str, Floats]:
    """`predicted`, `observed`, `lower`, `upper` over the middle 96% of risks, by a natural spline in the log-odds."""
    inner = (0.05, 0.35, 0.65, 0.95) if weights.events >= EVENTS_FOR_A_SPLINE else (0.1, 0.5, 0.9)
    if not (judged := ~certain(risk)).any():
        return {}
    quantiles = np.quantile(risk[judged], (0.02, *inner, 0.98))
    predicted, knots = np.linspace(quantiles[0], quantiles[-1], CURVE_POINTS), np.unique(_log_odds(quantiles[1:-1]))
    x = _log_odds(np.r_[predicted, risk])
    curve = natural_spline(x, tuple(knots[1:-1]), (knots[0], knots[-1])) if len(knots) > 2 else x
    at, basis = np.split(np.column_stack([np.ones(len(x)), curve]), [CURVE_POINTS])
    if not (fitted := _logistic(basis, weights, judged)):
        return {}
    line, margin = at @ fitted[0], Z95 * np.linalg.norm(at @ fitted[1], axis=1)
    return {
        "predicted": predicted,
        "observed": expit(line),
        "lower": expit(line - margin),
        "upper": expit(line + margin),
    }


def risk_groups(risk: Floats, count: int = 10) -> Ints:
    """Each person's group, numbered from the lowest risks. Equal risks stay together, so there may be fewer."""
    cuts = np.quantile(risk, np.arange(1, count) / count)
    return np.unique(np.searchsorted(cuts, risk), return_inverse=True)[1]


def hosmer_lemeshow(risk: Floats, weights: CaseControlWeights, external: bool = False) -> tuple[float, float]:
    """The statistic over tenths of risk and its p-value, where every status is known.

    It has two degrees of freedom fewer than groups, unless the people played no part in any fit.
    """
    group = risk_groups(risk)
    people, expected, observed = (np.bincount(group, values) for values in (None, risk, weights.case))
    freedom = len(people) - (0 if external else 2)
    if weights.unknown or freedom < 1:
        return np.nan, np.nan
    statistic = float(np.sum((observed - expected) ** 2 / np.maximum(expected * (1 - expected / people), 1e-12)))
    return statistic, float(chdtrc(freedom, statistic))


def _log_odds(risk: Floats) -> Floats:
    return logit(np.clip(risk, 1e-9, 1 - 1e-9))


def _logistic(x: Floats, weights: CaseControlWeights, among: Mask) -> tuple[Floats, Floats] | None:
    """Coefficients (p,) and influence functions (p, people) of a weighted logistic fit; None without a maximum."""
    # A row of zeros adds nothing to the score, while its person still counts in the censoring weights.
    x, weight = x * among[:, None], weights.case + weights.control
    beta, escape = fit_logistic(x.T, weights.case, weight)
    if escape is not None:
        return None
    chance = expit(x @ beta)
    inverse = np.linalg.pinv((x.T * (weight * chance * (1 - chance))) @ x, rcond=0, hermitian=True)
    if not 0 < np.trace(inverse) < 1e12:
        return None
    return beta, np.array([weights.influence(row * (1 - chance), -row * chance) for row in inverse @ x.T])
