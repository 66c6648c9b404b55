"""Measures of accuracy, from arrays. Each carries its influence function, for intervals and paired tests."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr

from cohortwatch.models.contract import Z95
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.survival import remaining
from cohortwatch.validation.ipcw import CaseControlWeights


@dataclass(frozen=True, eq=False)
class Measure:
    """An estimate with its influence function, a value a person, whose sum of squares is the estimate's variance.

    scale: on which the confidence interval is symmetric, so that it stays within the measure's range.
    people: of whom it is a share, which gives the interval of 0% or 100%.
    """

    estimate: float
    influence: Floats
    scale: Literal["plain", "log", "logit", "share"] = "plain"
    people: float = np.nan

    @property
    def se(self) -> float:
        return float(np.sqrt(self.influence @ self.influence))

    @property
    def p_value(self) -> float:
        """Two-sided, against zero."""
        return float(2 * ndtr(-abs(self.estimate) / self.se)) if self.se > 0 else np.nan

    def confidence_interval(self) -> tuple[float, float, float]:
        """The estimate and its 95% confidence limits, which are NaN where the data show no variation to measure."""
        value, se = self.estimate, self.se
        varies = 1e-12 < value < 1 - 1e-12 and se > 0
        if self.scale == "plain":
            return value, value - Z95 * se, value + Z95 * se
        if self.scale == "share":
            lower, upper = wilson(value, value * (1 - value) / se**2 if varies else self.people)
            return value, float(lower), float(upper)
        if self.scale == "log" and value > 0:
            spread = np.exp(min(Z95 * se / value, 50))
            return value, value / spread, value * spread
        margin = Z95 * se / (value * (1 - value)) if varies else np.nan
        return value, float(expit(logit(value) - margin)), float(expit(logit(value) + margin))

    def __sub__(self, other: "Measure") -> "Measure":
        """The paired difference of two measures taken on the same people, in the same order."""
        return Measure(self.estimate - other.estimate, self.influence - other.influence)


UNDEFINED = Measure(np.nan, np.full(1, np.nan))


def wilson(share: Floats | float, people: Floats | float) -> tuple[Floats, Floats]:
    """Wilson's 95% score interval for a share of that many people."""
    shrinkage = Z95**2 / people
    centre, margin = share + shrinkage / 2, np.sqrt(np.maximum(shrinkage * share * (1 - share), 0) + shrinkage**2 / 4)
    return np.maximum((centre - margin) / (1 + shrinkage), 0), np.minimum((centre + margin) / (1 + shrinkage), 1)


def mean(weights: CaseControlWeights, if_case: ArrayLike, if_control: ArrayLike) -> Measure:
    """The mean over people of a value that depends on their status."""
    f, g = (np.zeros(len(weights)) + np.divide(value, len(weights)) for value in (if_case, if_control))
    return Measure(float(weights.case @ f + weights.control @ g), weights.influence(f, g), "share", len(weights))


def ratio(numerator: Measure, denominator: Measure, scale: Literal["plain", "log", "share"] = "share") -> Measure:
    if not denominator.estimate > 0:
        return UNDEFINED
    value = numerator.estimate / denominator.estimate
    return Measure(
        value,
        (numerator.influence - value * denominator.influence) / denominator.estimate,
        scale,
        denominator.estimate * denominator.people,
    )


def auc(risk: Floats, weights: CaseControlWeights) -> Measure:
    """The cumulative/dynamic time-dependent AUC: the chance that a case has a higher risk than a control.

    AUC = Σ case(i) control(j) [risk(i) > risk(j)] / Σ case(i) control(j) over pairs i ≠ j, a tie counting half
    (Blanche et al., Stat Med 2013). With every status known, its variance is DeLong's.
    """
    level = np.unique(risk, return_inverse=True)[1]
    cases, controls = np.bincount(level, weights.case), np.bincount(level, weights.control)
    # Someone who counts partly as a case and partly as a control is no pair with himself.
    other_controls = controls.sum() - weights.control
    other_cases = cases.sum() - weights.case
    pairs = weights.case @ other_controls
    if not pairs > 0:
        return UNDEFINED
    below = (controls.cumsum() - controls / 2)[level] - weights.control / 2
    above = (cases.sum() - cases.cumsum() + cases / 2)[level] - weights.case / 2
    value = float(weights.case @ below / pairs)
    by_case = (below - value * other_controls) / pairs
    by_control = (above - value * other_cases) / pairs
    if not weights.unknown:
        by_case *= np.sqrt(cases.sum() / max(cases.sum() - 1, 1))
        by_control *= np.sqrt(controls.sum() / max(controls.sum() - 1, 1))
    return Measure(value, weights.influence(by_case, by_control), "logit")


def brier(risk: Floats, weights: CaseControlWeights) -> Measure:
    """The Brier score, mean(case (1 - risk)² + control risk²) (Graf et al., Stat Med 1999)."""
    return mean(weights, (1 - risk) ** 2, risk**2)


def classification(risk: Floats, weights: CaseControlWeights, cutoff: float = 0.5) -> dict[str, Measure]:
    """Of the rule that flags a risk at or above `cutoff`. `mean_error` averages the two classes' error rates."""
    flagged = 1.0 * (risk >= cutoff)
    caught, cleared = mean(weights, flagged, 0), mean(weights, 0, 1 - flagged)
    sensitivity, specificity = ratio(caught, mean(weights, 1, 0)), ratio(cleared, mean(weights, 0, 1))
    mean_error = 1 - (sensitivity.estimate + specificity.estimate) / 2
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "positive_predictive_value": ratio(caught, mean(weights, flagged, flagged)),
        "negative_predictive_value": ratio(cleared, mean(weights, 1 - flagged, 1 - flagged)),
        "misclassification": mean(weights, 1 - flagged, flagged),
        "mean_error": Measure(mean_error, -(sensitivity.influence + specificity.influence) / 2, "share"),
    }


def confusion(risk: Floats, weights: CaseControlWeights, cutoff: float = 0.5) -> Floats:
    """(2, 2) numbers of cases and controls who are flagged and who are not."""
    return np.stack([weights.case, weights.control]) @ np.column_stack([risk >= cutoff, risk < cutoff])


def net_benefit(risk: Floats, weights: CaseControlWeights, thresholds: Floats) -> Floats:
    """The decision curve: (true positives - false positives × p / (1 - p)) / n at each threshold p.

    Vickers and Elkin, Medical Decision Making 2006.
    """
    order = np.argsort(risk)
    first = np.searchsorted(risk[order], thresholds)
    true_positives = remaining(weights.case[order])[first]
    false_positives = remaining(weights.control[order])[first]
    return (true_positives - false_positives * thresholds / (1 - thresholds)) / len(risk)


def net_benefit_limits(risk: Floats, weights: CaseControlWeights, thresholds: Floats) -> tuple[Floats, Floats]:
    """Pointwise 95% limits of `net_benefit`: at each threshold it is a mean over people, with an influence function."""
    means = (mean(weights, risk >= p, (risk >= p) * -p / (1 - p)) for p in thresholds)
    estimate, se = np.array([(one.estimate, one.se) for one in means]).T
    return estimate - Z95 * se, estimate + Z95 * se


def roc(risk: Floats, weights: CaseControlWeights) -> tuple[Floats, Floats, Floats]:
    """Every cutoff from the highest down, with the false-positive rate and sensitivity of flagging at or above it."""
    cutoffs, level = np.unique(-risk, return_inverse=True)
    false, true = (np.r_[0, np.bincount(level, side).cumsum()] for side in (weights.control, weights.case))
    return np.r_[np.inf, -cutoffs], false / false[-1], true / true[-1]
