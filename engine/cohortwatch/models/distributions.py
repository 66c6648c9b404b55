"""The distribution of a marker's value y given its linear predictor η: one object for each.

A new one is a class with the members of `Distribution`, a line in `_DISTRIBUTIONS` and its name in
`Marker.distribution`. Its log density is a sum of the kinds of term in `numerics.random_effects.terms`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import stats
from scipy.special import expit

from cohortwatch.models.spec import Marker
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.random_effects import terms

_PERCENTILES = {"10th percentile": 0.1, "Median": 0.5, "90th percentile": 0.9}
_LOG_ODDS_SPREAD = 2.0


class ValueTerms(NamedTuple):
    """Term j is of kind[j] in sign[j] (base[j] + η) / scale, for the value at position source[j]; in their order."""

    source: Ints
    kind: Ints
    sign: Floats
    base: Floats


class Distribution(Protocol):
    @property
    def continuous(self) -> bool:
        """Whether values take a transform and a limit of detection, and have a residual scale."""

    @property
    def scale_name(self) -> str:
        """What the residual scale is reported as; empty if there is none."""

    @property
    def link_name(self) -> str:
        """The scale of η, where that is not the scale of the transformed values."""

    @property
    def width(self) -> float:
        """How much wider than its curvature implies the posterior of the marker's random effects is in its tails."""

    @property
    def df(self) -> float:
        """The degrees of freedom of its terms; infinite if they have none."""

    @property
    def allowed(self) -> str:
        """What a value may be, in words, where that is narrower than any number."""

    def is_valid(self, y: Floats) -> Mask: ...

    def mean(self, linear_predictor: Floats) -> Floats:
        """The inverse link."""

    def terms(self, y: Floats, limit: Ints) -> ValueTerms: ...

    def log_constant(self, y: Floats, limit: Ints) -> float:
        """What the terms leave out of the values' log likelihood, at a scale of one."""

    def censoring_table(self) -> Floats:
        """For its CENSORED terms; see `terms.censoring_table`."""

    def working_response(self, y: Floats) -> Floats:
        """A first guess at η, which least squares turns into starting values."""

    def spread(self, y: Floats, residuals: Floats) -> float:
        """The size of a typical difference in η, from the residuals of that least squares."""

    def draw(self, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats: ...

    def quantile_residuals(self, y: Floats, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        """Φ⁻¹(F(y)), randomised where F jumps (Dunn and Smyth, 1996): standard normal if the model is right."""

    def statistics(self, samples: Floats) -> dict[str, Floats]:
        """What a posterior predictive check compares, of each row of (samples, values)."""


@dataclass(frozen=True)
class LocationScale:
    """y = η + scale × error, with normal errors if `df` is infinite and Student's t otherwise."""

    kind: int
    df: float
    width: float
    scale_name: str
    continuous = True
    link_name = ""
    allowed = ""

    def is_valid(self, y: Floats) -> Mask:
        return np.isfinite(y)

    def mean(self, linear_predictor: Floats) -> Floats:
        return linear_predictor

    def terms(self, y: Floats, limit: Ints) -> ValueTerms:
        kind = np.where(limit == 0, self.kind, terms.CENSORED).astype(np.intp)
        return ValueTerms(np.arange(len(y)), kind, np.where(limit < 0, -1.0, 1.0), -y)

    def log_constant(self, y: Floats, limit: Ints) -> float:
        return float((limit == 0).sum() * stats.t.logpdf(0, self.df))

    def censoring_table(self) -> Floats:
        return terms.censoring_table(self.df)

    def working_response(self, y: Floats) -> Floats:
        return y

    def spread(self, y: Floats, residuals: Floats) -> float:
        return max(float(residuals.std()), 1e-6 * float(y.std()))

    def draw(self, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        count = len(linear_predictor)
        errors = rng.standard_normal(count) if np.isinf(self.df) else rng.standard_t(self.df, count)
        return linear_predictor + scale * errors

    def quantile_residuals(self, y: Floats, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return -stats.norm.ppf(stats.t.cdf((linear_predictor - y) / scale, self.df))

    def statistics(self, samples: Floats) -> dict[str, Floats]:
        return dict(zip(_PERCENTILES, np.quantile(samples, list(_PERCENTILES.values()), axis=1), strict=True))


@dataclass(frozen=True)
class LogisticErrors(LocationScale):
    """y = η + scale × a logistic error. The density is log-concave, so a higher value never gives a lower η."""

    def log_constant(self, y: Floats, limit: Ints) -> float:
        return 0.0

    def censoring_table(self) -> Floats:
        return terms.logistic_censoring_table()

    def draw(self, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return rng.logistic(linear_predictor, scale)

    def quantile_residuals(self, y: Floats, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        standard = (y - linear_predictor) / scale
        return -np.sign(standard) * stats.norm.ppf(expit(-np.abs(standard)))


class Bernoulli:
    """logit P(y = 1) = η."""

    continuous = False
    scale_name = ""
    link_name = "log-odds"
    width = 1.55
    df = np.inf
    allowed = "0 or 1"

    def is_valid(self, y: Floats) -> Mask:
        return np.isin(y, (0, 1))

    def mean(self, linear_predictor: Floats) -> Floats:
        return expit(linear_predictor)

    def terms(self, y: Floats, limit: Ints) -> ValueTerms:
        return ValueTerms(np.arange(len(y)), np.full(len(y), terms.LOGISTIC, np.intp), 2 * y - 1, np.zeros(len(y)))

    def log_constant(self, y: Floats, limit: Ints) -> float:
        return 0.0

    def censoring_table(self) -> Floats:
        return terms.censoring_table(self.df)

    def working_response(self, y: Floats) -> Floats:
        return np.full(len(y), np.log(y.mean() / (1 - y.mean())))

    def spread(self, y: Floats, residuals: Floats) -> float:
        return _LOG_ODDS_SPREAD

    def draw(self, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return (rng.random(len(linear_predictor)) < expit(linear_predictor)).astype(float)

    def quantile_residuals(self, y: Floats, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        sign = 2 * y - 1
        return -sign * stats.norm.ppf(expit(sign * linear_predictor) * (1 - rng.random(len(y))))

    def statistics(self, samples: Floats) -> dict[str, Floats]:
        return {"Share positive": samples.mean(axis=1)}


_DISTRIBUTIONS: dict[str, Callable[[Marker], Distribution]] = {
    "normal": lambda marker: LocationScale(terms.NORMAL, np.inf, 1.03, "residual sd"),
    "t": lambda marker: LocationScale(terms.STUDENT, marker.df, 1.17, "residual scale"),
    "logistic": lambda marker: LogisticErrors(terms.ROBUST, np.inf, 1.12, "residual scale"),
    "binary": lambda marker: Bernoulli(),
}


def distribution_of(marker: Marker) -> Distribution:
    return _DISTRIBUTIONS[marker.distribution](marker)
