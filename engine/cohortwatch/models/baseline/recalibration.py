"""Logistic recalibration of the risk of the event of interest by one time, with linear and quadratic terms."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from cohortwatch.base import Frozen
from cohortwatch.errors import FitError
from cohortwatch.models.baseline.ensemble import PooledModels
from cohortwatch.models.baseline.inputs import SurvivalData
from cohortwatch.numerics.absolute_risk import RiskInterval
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.logistic import fit_multinomial
from cohortwatch.numerics.survival import TIED, life_table

FEWEST_EVENTS = 20
MOST_STEPS = 20
_EDGE = 1e-9


class Recalibration(Frozen):
    """logit(corrected) is a quadratic in logit(risk) within `bounds`, where it rises, and parallel to it outside."""

    time: float
    coefficients: tuple[float, ...]
    bounds: tuple[float, float]

    def corrected(self, risk: Floats) -> Floats:
        given = logit(np.clip(risk, _EDGE, 1 - _EDGE))
        inside = np.clip(given, *self.bounds)
        return expit(np.polyval(self.coefficients[::-1], inside) + given - inside)

    def scale(self, ensemble: PooledModels[Any], x: Floats, causes: int) -> Floats:
        """(n, causes) factors on the hazards that give each person the corrected risk, and so carry it to all times."""
        scale = np.ones((len(x), causes))
        risk = _risk_by(self.time, ensemble, x, scale)
        wanted = np.log1p(-np.minimum(self.corrected(risk), 1 - _EDGE))
        for _ in range(MOST_STEPS):
            scale[:, 0] *= (change := wanted / np.log1p(-risk))
            if np.abs(change - 1).max(initial=0) < 1e-6:
                break
            risk = _risk_by(self.time, ensemble, x, scale)
        return scale


def recalibrate(time: float, ensemble: PooledModels[Any], samples: list[SurvivalData]) -> Recalibration:
    """Regress the status at `time` on the fitted risks, over all imputations, weighting for censoring."""
    first = samples[0]
    given = logit(_risk_by(time, ensemble, first.x, np.ones((len(first.x), len(first.causes)))))
    cases, weights, total = np.zeros(len(given)), np.zeros(len(given)), 0
    for sample in samples:
        over = sample.time <= time * (1 + TIED)
        known = (sample.cause > 0) | (sample.time >= time * (1 - TIED))
        censoring = life_table(sample.time, sample.cause == 0, others="leave first" if sample.heavy_ties else "stay")
        weight = known / censoring.kaplan_meier(np.minimum(sample.time, time * (1 - TIED)), just_before=True)
        cases += weight * (over & (sample.cause == 1)) / len(samples)
        weights += weight / len(samples)
        total += int(np.sum(over & (sample.cause == 1)))
    if (events := total // len(samples)) < FEWEST_EVENTS:
        raise FitError(
            f"Recalibration at {time:g} needs {FEWEST_EVENTS} events by then; there are {events}. "
            "Choose a later time, or do without it."
        )
    middle, status = given.mean(), np.repeat([0, 1], len(given))
    powers = np.tile(np.c_[given - middle, (given - middle) ** 2], (2, 1)).round(10)
    a, b, c = fit_multinomial(powers, status, 2, np.r_[weights - cases, cases].clip(0))[:, 1]
    rising = given[b + 2 * c * (given - middle) >= 0]
    if b < 0:
        raise FitError(f"Higher fitted risks do not go with more events by {time:g}, so they cannot be recalibrated.")
    coefficients = (a - b * middle + c * middle**2, b - 2 * c * middle, c)
    return Recalibration(time=time, coefficients=coefficients, bounds=(rising.min(), rising.max()))


def _risk_by(time: float, ensemble: PooledModels[Any], x: Floats, scale: Floats) -> Floats:
    window = RiskInterval(np.zeros_like(scale), np.full((len(x), 1), time))
    return np.clip(ensemble.risks(x, window, scale)[0][:, 0, 0], _EDGE, 1 - _EDGE)
