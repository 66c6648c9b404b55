"""The form of a landmark model: its pieces of time, its baseline and its covariates.

For a person at landmark s, the log hazard at time t = s + u is, below its knee,

    f(t) + g(u) + k(s) + covariates'γ + (1 + |u| / c)^-κ₁ m(s) × features(s)'β

where f, g and k are linear splines with penalised slopes (van Houwelingen, Scand J Statist 2007), and m is smooth
and positive. For an event that tests find, u may be negative: it may have begun unseen before the landmark.
The time since the latest value is left out on purpose, since a missed visit could then lower a risk.
"""

from typing import Self

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.clock import Clock
from cohortwatch.formula.design import Design
from cohortwatch.models.landmark.features import FeatureScaling, MarkerScaling
from cohortwatch.numerics.arrays import Array, Floats, Mask
from cohortwatch.numerics.landmark.hazard import HazardPrior, HazardTerms
from cohortwatch.numerics.survival import exposure

# All in shares of the span: the pieces' edges after and before the landmark, the knots of g and k, and c.
_AHEAD = np.array([0, 0.025, 0.06, 0.11, 0.18, 0.27, 0.38, 0.52, 0.72, np.inf])
_BEHIND = np.array([-np.inf, -0.35, -0.18, -0.07])
_FURTHEST_LAGS = (-0.6, 1)
_LAG_KNOTS = np.array([-0.35, 0, 0.06, 0.18, 0.4, 0.9])
_FADING_TIME, _SETTLING_TIME = 0.1, 0.03
_LANDMARK_KNOTS = np.array([0, 0.1, 0.3, 0.7])
# Priors: the change in log hazard between two knots of f, g and k, and over all of f; the log of the knee, in events a
# span; κ; and a covariate's effect for one SD. g is left freest: a marker far below the limit that defines an event
# makes it all but impossible at first, and not later.
_KNOT_SD, _LAG_SD, _LANDMARK_SD, _TREND_SD = 0.4, 2.0, 0.45, 0.7
_KNEE_MEAN, _KNEE_SD = np.log(4), 1.0
_FADING_MEAN, _FADING_SD = (0.4, 0.0, 0.0), (0.3, 0.2, 0.5)
_COVARIATE_SD = 0.3
_INTERCEPT_SD = 10.0
_FEATURE_SD = {"last": 1.3, "recent mean": 1.3, "recent slope": 0.6, "fitted slope": 0.6}


class LandmarkLayout(Frozen):
    """knots: of f, in time since entry. clock_knots: of a second such spline on the clock, if it has an origin.

    covariate_scaling: (2, columns), the centre and the spread.
    """

    markers: MarkerScaling
    features: FeatureScaling
    covariates: Design
    covariate_scaling: Array
    knots: Array
    clock: Clock = Clock()
    clock_knots: Array
    looks_back: bool
    fading_centre: tuple[float, ...] = (0, 0, 0)
    has_knee: bool = False

    @property
    def _lags(self) -> Floats:
        return np.r_[_BEHIND, _AHEAD] if self.looks_back else _AHEAD

    @property
    def _middles(self) -> Floats:
        bounded = self._lags.clip(*_FURTHEST_LAGS)
        return (bounded[:-1] + bounded[1:]) / 2

    def _fading(self, as_of: Floats) -> Floats:
        """(rows, pieces, 3): the markers count for less or more as they age, at later landmarks, and just at entry."""
        landmark = np.minimum(as_of / self.markers.span, 1)[:, None]
        older = -np.log1p(np.abs(self._middles) / _FADING_TIME)
        columns = older, np.log1p(landmark / _FADING_TIME), -np.exp(-landmark / _SETTLING_TIME)
        return np.stack(np.broadcast_arrays(*columns), axis=2)

    def centred(self, as_of: Floats, end: Floats) -> Self:
        """With the markers' factor near one over the time at risk, or else it could stand in for their penalty."""
        at_risk = exposure(as_of, end, self.edges(as_of))
        centre = np.tensordot(at_risk, self._fading(as_of), 2) / at_risk.sum()
        return self.model_copy(update={"fading_centre": tuple(centre.tolist())})

    def edges(self, as_of: Floats) -> Floats:
        """(rows, pieces + 1) times since entry."""
        return (as_of[:, None] + self.markers.span * self._lags).clip(0)

    def terms(self, covariates: pd.DataFrame, as_of: Floats, summaries: Floats) -> HazardTerms:
        span = self.markers.span
        edges = (as_of[:, None] + span * self._lags.clip(*_FURTHEST_LAGS)).clip(0)
        time = (edges[:, :-1] + edges[:, 1:]) / 2
        lag = np.broadcast_to(self._middles, time.shape)
        cells = [_spline(time, self.knots), _ramps(lag, _LAG_KNOTS)]
        if self.clock.origin:
            cells.append(_spline(self.clock.origins(covariates)[:, None] + time, self.clock_knots))
        centre, spread = self.covariate_scaling
        at_entry = (self.covariates.matrix(covariates, len(covariates)) - centre) / spread
        return HazardTerms(
            cells=np.concatenate(cells, axis=2),
            fading=self._fading(as_of) - np.array(self.fading_centre),
            plain=np.c_[np.ones(len(as_of)), _ramps(as_of / span, _LANDMARK_KNOTS), at_entry],
            summaries=self.features.features(summaries),
            has_knee=self.has_knee,
        )

    @property
    def in_baseline(self) -> Mask:
        """Which of any knee, θ, κ and γ belong to the baseline hazard."""
        size, covariates = len(self.prior(0, np.zeros(0)).mean), len(self.covariates.names)
        inside = np.arange(size) < size - covariates
        after_fading = size - covariates - len(_LANDMARK_KNOTS)
        inside[after_fading - len(_FADING_SD) : after_fading] = False
        return inside

    def prior(self, log_rate: float, signs: Floats) -> HazardPrior:
        def spline(knots: Floats, trend: float) -> list[float]:
            return [_KNOT_SD] * (len(knots) - 1) + [trend]

        cells = spline(self.knots, _TREND_SD) + [_LAG_SD] * (len(_LAG_KNOTS) - 1)
        cells += spline(self.clock_knots, _INTERCEPT_SD) if self.clock.origin else []
        plain = [_LANDMARK_SD] * (len(_LANDMARK_KNOTS) - 1) + [_COVARIATE_SD] * len(self.covariates.names)
        knee = [_KNEE_MEAN - np.log(self.markers.span)] if self.has_knee else []
        return HazardPrior(
            mean=np.r_[knee, np.zeros(len(cells)), _FADING_MEAN, log_rate, np.zeros(len(plain))],
            sd=np.r_[[_KNEE_SD] * len(knee), cells, _FADING_SD, _INTERCEPT_SD, plain],
            shape=np.array([_FEATURE_SD.get(name, 1.0) for name in self.features.names]),
            signs=signs,
        )


def _ramps(x: Floats, knots: Floats) -> Floats:
    """Each rises by one between two knots, so their sum is a linear spline that is level beyond the knots."""
    return ((x[..., None] - knots[:-1]) / np.diff(knots)).clip(0, 1) - 0.5


def _spline(x: Floats, knots: Floats) -> Floats:
    """The ramps, and their mean as a trend that is penalised less."""
    ramps = _ramps(x, knots)
    return np.concatenate([ramps, ramps.mean(axis=-1, keepdims=True)], axis=-1)
