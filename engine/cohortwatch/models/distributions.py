"""The distribution of a marker's value y given its linear predictor η: one object for each.

A new one is a class with the members of `Distribution`, a line in `_DISTRIBUTIONS` and its name in
`Marker.distribution`. Its log density is a sum of the kinds of term in `numerics.random_effects.terms`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from scipy import stats
from scipy.special import digamma, expit, gammaln, logit

from cohortwatch.models.spec import Marker
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.random_effects import terms

_PERCENTILES = {"10th percentile": 0.1, "Median": 0.5, "90th percentile": 0.9}
_LOG_ODDS_SPREAD = 2.0
# Log-odds within a person are about this much larger than those over everyone.
_LATENT_STRETCH = 1.5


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


class Discrete:
    """What distributions without a residual scale have in common."""

    continuous = False
    scale_name = ""

    @property
    def df(self) -> float:
        return np.inf

    def censoring_table(self) -> Floats:
        return terms.censoring_table(np.inf)

    def spread(self, y: Floats, residuals: Floats) -> float:
        return _LOG_ODDS_SPREAD


class Bernoulli(Discrete):
    """logit P(y = 1) = η."""

    link_name = "log-odds"
    width = 1.55
    allowed = "0 or 1"

    def is_valid(self, y: Floats) -> Mask:
        return np.isin(y, (0, 1))

    def mean(self, linear_predictor: Floats) -> Floats:
        return expit(linear_predictor)

    def terms(self, y: Floats, limit: Ints) -> ValueTerms:
        return ValueTerms(np.arange(len(y)), np.full(len(y), terms.LOGISTIC, np.intp), 2 * y - 1, np.zeros(len(y)))

    def log_constant(self, y: Floats, limit: Ints) -> float:
        return 0.0

    def working_response(self, y: Floats) -> Floats:
        return np.full(len(y), np.log(y.mean() / (1 - y.mean())))

    def draw(self, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return (rng.random(len(linear_predictor)) < expit(linear_predictor)).astype(float)

    def quantile_residuals(self, y: Floats, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        sign = 2 * y - 1
        return -sign * stats.norm.ppf(expit(sign * linear_predictor) * (1 - rng.random(len(y))))

    def statistics(self, samples: Floats) -> dict[str, Floats]:
        return {"Share positive": samples.mean(axis=1)}


@runtime_checkable
class Shaped(Protocol):
    """A distribution with parameters of its own, its `shape`, each free to be any number."""

    @property
    def shape(self) -> tuple[float, ...]: ...

    @property
    def shape_names(self) -> list[str]: ...

    def reported_shape(self) -> Floats: ...

    def learned(self, y: Floats) -> Self:
        """With whatever levels these values have, and a first guess at the shape."""

    def at(self, shape: Floats) -> Self: ...

    def shift(self, y: Floats) -> tuple[Floats, Floats]:
        """What the shape adds to each term's offset (terms,), and what turns the terms' scores into its own."""

    def constant_scores(self, y: Floats) -> Floats:
        """(values, shape) the derivatives of `log_constant`."""


def _randomised_residuals(below: Floats, up_to: Floats, rng: np.random.Generator) -> Floats:
    return stats.norm.ppf(below + (up_to - below) * rng.random(len(below)))


@dataclass(frozen=True)
class Ordinal(Discrete):
    """Proportional odds: logit P(y > levels[k]) = η - cut k (McCullagh, JRSS B 1980).

    The first cut is zero, and `shape` holds the logs of the gaps between cuts. The chance of a level, σ(b) - σ(a),
    is σ(b) σ(-a) (1 - exp(a - b)): two logistic terms and a constant. A value between levels counts as the lower.
    """

    levels: tuple[float, ...] = ()
    shape: tuple[float, ...] = ()
    link_name = "log-odds of a higher level"
    width = 1.35
    allowed = "a number that ranks its levels"

    @property
    def cuts(self) -> Floats:
        return np.r_[0, np.cumsum(np.exp(self.shape))]

    @property
    def shape_names(self) -> list[str]:
        return [f"cut {low:g}|{high:g}" for low, high in pairwise(self.levels[1:])]

    def reported_shape(self) -> Floats:
        return self.cuts[1:]

    def learned(self, y: Floats) -> Self:
        levels, counts = np.unique(y, return_counts=True)
        gaps = np.diff(logit(np.cumsum(counts)[:-1] / len(y)))
        return replace(self, levels=tuple(levels.tolist())).at(np.log(_LATENT_STRETCH * gaps))

    def at(self, shape: Floats) -> Self:
        return replace(self, shape=tuple(shape.tolist()))

    def is_valid(self, y: Floats) -> Mask:
        return np.isfinite(y)

    def mean(self, linear_predictor: Floats) -> Floats:
        return self.levels[0] + expit(linear_predictor[..., None] - self.cuts) @ np.diff(self.levels)

    def terms(self, y: Floats, limit: Ints) -> ValueTerms:
        source, is_upper, _ = self._sides(y)
        kind = np.full(len(source), terms.LOGISTIC, np.intp)
        return ValueTerms(source, kind, np.where(is_upper, -1.0, 1.0), np.zeros(len(source)))

    def shift(self, y: Floats) -> tuple[Floats, Floats]:
        cut = self._sides(y)[2]
        return -self.cuts[cut], -np.exp(self.shape) * (np.arange(len(self.shape)) < cut[:, None])

    def log_constant(self, y: Floats, limit: Ints) -> float:
        return float(np.r_[0, np.log(-np.expm1(-np.exp(self.shape))), 0][self._rank(y)].sum())

    def constant_scores(self, y: Floats) -> Floats:
        gaps = np.exp(self.shape)
        return (self._rank(y)[:, None] == 1 + np.arange(len(gaps))) * gaps / np.expm1(gaps)

    def working_response(self, y: Floats) -> Floats:
        return np.full(len(y), _LATENT_STRETCH * logit(np.mean(self._rank(y) > 0)))

    def draw(self, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return np.array(self.levels)[np.searchsorted(self.cuts, rng.logistic(linear_predictor))]

    def quantile_residuals(self, y: Floats, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        edges, rank = np.r_[-np.inf, self.cuts, np.inf], self._rank(y)
        below, up_to = expit(edges[[rank, rank + 1]] - linear_predictor)
        return _randomised_residuals(below, up_to, rng)

    def statistics(self, samples: Floats) -> dict[str, Floats]:
        return {"Mean": samples.mean(axis=1)}

    def _rank(self, y: Floats) -> Ints:
        return np.maximum(np.searchsorted(self.levels, y, "right") - 1, 0)

    def _sides(self, y: Floats) -> tuple[Ints, Ints, Ints]:
        """Each term's value, whether it is of the cut above that value, and that cut."""
        rank = self._rank(y)
        source, is_upper = np.nonzero(np.c_[rank > 0, rank < len(self.levels) - 1])
        return source, is_upper, rank[source] - 1 + is_upper


@dataclass(frozen=True)
class NegativeBinomial(Discrete):
    """A count with mean μ = exp(η) and variance μ + dispersion × μ², which is Poisson's at a dispersion of zero.

    `shape` holds the log of the size, 1 / dispersion.
    """

    shape: tuple[float, ...] = (1.0,)
    link_name = "log mean"
    width = 1.25
    allowed = "a whole number from 0"

    @property
    def df(self) -> float:
        return float(np.exp(self.shape[0]))

    @property
    def shape_names(self) -> list[str]:
        return ["residual dispersion"]

    def reported_shape(self) -> Floats:
        return np.array([1 / self.df])

    def learned(self, y: Floats) -> Self:
        return self

    def at(self, shape: Floats) -> Self:
        return replace(self, shape=tuple(shape.tolist()))

    def is_valid(self, y: Floats) -> Mask:
        return (y >= 0) & (y % 1 == 0)

    def mean(self, linear_predictor: Floats) -> Floats:
        return np.exp(linear_predictor)

    def terms(self, y: Floats, limit: Ints) -> ValueTerms:
        kind = np.tile(np.array([terms.COUNT, terms.COUNT_SCORE], np.intp), len(y))
        return ValueTerms(np.arange(len(y)).repeat(2), kind, np.ones(len(kind)), np.zeros(len(kind)))

    def shift(self, y: Floats) -> tuple[Floats, Floats]:
        return np.full(2 * len(y), -self.shape[0]), np.tile([0.0, 1.0], len(y))[:, None]

    def log_constant(self, y: Floats, limit: Ints) -> float:
        return float(np.sum(gammaln(y + self.df) - gammaln(self.df) - gammaln(y + 1)))

    def constant_scores(self, y: Floats) -> Floats:
        return self.df * (digamma(y + self.df) - digamma(self.df))[:, None]

    def working_response(self, y: Floats) -> Floats:
        return np.log(y + 0.5)

    def spread(self, y: Floats, residuals: Floats) -> float:
        return float(residuals.std())

    def draw(self, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return rng.negative_binomial(self.df, expit(self.shape[0] - np.minimum(linear_predictor, 25))).astype(float)

    def quantile_residuals(self, y: Floats, linear_predictor: Floats, scale: float, rng: np.random.Generator) -> Floats:
        counts = stats.nbinom(self.df, expit(self.shape[0] - linear_predictor))
        return _randomised_residuals(counts.cdf(y - 1), counts.cdf(y), rng)

    def statistics(self, samples: Floats) -> dict[str, Floats]:
        return dict(zip(_PERCENTILES, np.quantile(samples, list(_PERCENTILES.values()), axis=1), strict=True))


_DISTRIBUTIONS: dict[str, Callable[[Marker], Distribution]] = {
    "normal": lambda marker: LocationScale(terms.NORMAL, np.inf, 1.03, "residual sd"),
    "t": lambda marker: LocationScale(terms.STUDENT, marker.df, 1.17, "residual scale"),
    "logistic": lambda marker: LogisticErrors(terms.ROBUST, np.inf, 1.12, "residual scale"),
    "binary": lambda marker: Bernoulli(),
    "ordinal": lambda marker: Ordinal(),
    "count": lambda marker: NegativeBinomial(),
}


def distribution_of(marker: Marker) -> Distribution:
    return _DISTRIBUTIONS[marker.distribution](marker)
