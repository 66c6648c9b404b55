"""What a landmark model knows of each marker: summaries of its values so far, scaled as among the people fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError, listing
from cohortwatch.models.markers import transformed, values_of
from cohortwatch.models.spec import Marker
from cohortwatch.numerics.arrays import Array, Floats, Ints
from cohortwatch.numerics.landmark.summaries import FITTED_SLOPE, FITTED_VALUE, RECENT_MEAN, SUMMARIES, summarise
from cohortwatch.numerics.random_lines import fit_random_lines

# Besides the summaries: the recent mean where it is over its upper quartile, and where it is under its lower one.
FEATURES = (*SUMMARIES, "high recent mean", "low recent mean")
# With more markers than this each has three features, so that time and memory grow slowly.
MOST_IN_FULL = 24
_FEW_FEATURES = (RECENT_MEAN, FITTED_VALUE, FITTED_SLOPE)
# In standard deviations. A value further out counts as one at this distance.
_FURTHEST = 6.0
# In shares of the span: where the average course may bend, as it often does soon after an operation or a new drug.
_BENDS = np.array([0.04, 0.1, 0.25])
_OUTER_SHARE = 0.002
# In the marker's SDs. A feature that varies less, such as the slope of a marker that never changes, is left out.
_LEAST_SPREAD = 1e-3


class MarkerSeries(NamedTuple):
    """Every marker's transformed values in a History, in its order. `marker` is a position among the markers."""

    row: Ints
    marker: Ints
    time: Floats
    y: Floats


def series_of(markers: Sequence[Marker], history: History) -> MarkerSeries:
    table = history.measurements
    marker = pd.Index([one.name for one in markers]).get_indexer(table["marker"])
    row, time, y = (table[name].to_numpy()[marker >= 0] for name in ("row", "time", "value"))
    marker, y = marker[marker >= 0], y.astype(float)
    for position, own in pd.Series(marker).groupby(marker).indices.items():
        y[own] = transformed(markers[position], y[own])
        if not np.isfinite(y[own]).all():
            values_of(markers[position], history)
    return MarkerSeries(row.astype(np.intp), marker, time.astype(float), y)


class MarkerScaling(Frozen):
    """A row for each marker. Times are divided by `span`, and values standardised by `centre` and `spread`.

    bends: how its average course departs from a line early on, which is taken out of every value.
    line, ratios, noise: the `RandomLines` of what is left.
    """

    span: float
    centre: Array
    spread: Array
    line: Array
    ratios: Array
    noise: Array
    yes_no: Array
    bends: Array | None = None

    @classmethod
    def learn(cls, markers: Sequence[Marker], series: MarkerSeries, span: float) -> "MarkerScaling":
        count = np.bincount(series.marker, minlength=len(markers))
        if absent := [marker.name for marker, values in zip(markers, count, strict=True) if not values]:
            raise SpecError(f"The cohort has no values of the marker {listing(absent)}. Check the name.")
        centre = np.bincount(series.marker, series.y) / count
        centred = series.y - centre[series.marker]
        spread = np.sqrt(np.bincount(series.marker, centred**2) / count)
        spread = np.where(spread > 1e-9 * np.abs(centre), spread, 1)
        y = (centred / spread[series.marker]).clip(-_FURTHEST, _FURTHEST)
        time = series.time.clip(0) / span
        bends = _average_bends(series, time, y)
        y -= (_early(time) * bends[series.marker]).sum(axis=1)
        lines = fit_random_lines(series.marker, series.row, time, y, len(markers))
        yes_no = np.bincount(series.marker, ~np.isin(series.y, (0, 1))) == 0
        return cls(
            span=span,
            centre=centre,
            spread=spread,
            line=lines.line,
            ratios=lines.ratios,
            noise=lines.noise,
            yes_no=yes_no,
            bends=bends,
        )

    def standard(self, series: MarkerSeries) -> Floats:
        y = ((series.y - self.centre[series.marker]) / self.spread[series.marker]).clip(-_FURTHEST, _FURTHEST)
        return y if self.bends is None else y - (_early(series.time / self.span) * self.bends[series.marker]).sum(1)

    def summaries(self, series: MarkerSeries, owner: Ints, as_of: Floats) -> Floats:
        """(len(owner), markers, SUMMARIES) of those rows of the series, each from its values up to `as_of`."""
        first = np.searchsorted(series.row, np.arange(owner.max(initial=0) + 2))
        values = series.marker, series.time / self.span, self.standard(series)
        return summarise(
            first, *values, owner, as_of / self.span, np.array(self.line, order="C"), np.array(self.ratios)
        )

    def lines(self, series: MarkerSeries, people: int, row: Ints, time: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and variance (len(row), markers) of those rows' transformed courses at those times."""
        t, markers = series.time.clip(0) / self.span, len(self.line)
        residual = self.standard(series) - self.line[series.marker, 0] - self.line[series.marker, 1] * t
        count, t, tt, r, tr = (
            np.bincount(series.row * markers + series.marker, term, people * markers).reshape(people, markers)[row]
            for term in (None, t, t**2, residual, t * residual)
        )
        count, tt, at = count + self.ratios[:, 0], tt + self.ratios[:, 1], time[:, None] / self.span
        determinant = count * tt - t**2
        mean = self.line[:, 0] + self.line[:, 1] * at + (tt * r - t * tr + (count * tr - t * r) * at) / determinant
        mean += 0 if self.bends is None else _early(at[:, 0]) @ self.bends.T
        variance = self.noise * (tt - 2 * t * at + count * at**2) / determinant
        return self.centre + self.spread * mean, self.spread**2 * variance


def _early(time: Floats) -> Floats:
    """(values, bends): ramps that fall from one at entry to zero at each of _BENDS."""
    return (1 - time[:, None] / _BENDS).clip(0, 1)


def _average_bends(series: MarkerSeries, time: Floats, y: Floats) -> Floats:
    """(markers, bends), by ridge regression on the departures from each person's own line.

    Who leaves early then has no say, and nor does it pass for a bend if those who rise fastest are seen again soonest.
    """
    _, course = np.unique(series.marker * (series.row.max() + 1) + series.row, return_inverse=True)

    def mean(values: Floats) -> Floats:
        return (np.bincount(course, values) / np.bincount(course))[course]

    centred = time - mean(time)
    along = centred / np.sqrt(np.maximum(mean(centred**2), 1e-12))
    departures = np.column_stack([one - mean(one) - along * mean(along * one) for one in (*_early(time).T, y)])
    by_marker = pd.Series(series.marker).groupby(series.marker).indices
    products = np.array([departures[own, :-1].T @ departures[own] for own in by_marker.values()])
    return np.linalg.solve(products[..., :-1] + np.eye(len(_BENDS)), products[..., -1:])[..., 0]


class FeatureScaling(Frozen):
    """A feature is the summary `source`, clipped to `low` and `high` and standardised. Those are (markers, features).

    Clipping keeps a new person within what the model has seen, and also makes the two features that bend the effect.
    """

    names: tuple[str, ...]
    source: tuple[int, ...]
    low: Array
    high: Array
    centre: Array
    spread: Array

    @classmethod
    def learn(cls, summaries: Floats) -> "FeatureScaling":
        in_full = summaries.shape[1] <= MOST_IN_FULL
        source = (*range(len(SUMMARIES)), RECENT_MEAN, RECENT_MEAN) if in_full else _FEW_FEATURES
        chosen = summaries[..., source]
        low, lower, upper, high = np.quantile(chosen, [_OUTER_SHARE, 0.25, 0.75, 1 - _OUTER_SHARE], axis=0)
        if in_full:
            low[:, -2], high[:, -1] = upper[:, -2], lower[:, -1]
        clipped = chosen.clip(low, high)
        spread = clipped.std(axis=0)
        if in_full:
            # A bend is penalised by its slope, and not by how few people it concerns.
            spread[:, -2:] = spread[:, [RECENT_MEAN]]
        names = FEATURES if in_full else tuple(SUMMARIES[position] for position in source)
        spread = np.where(spread > _LEAST_SPREAD, spread, np.inf)
        return cls(names=names, source=source, low=low, high=high, centre=clipped.mean(axis=0), spread=spread)

    def features(self, summaries: Floats) -> Floats:
        return (summaries[..., self.source].clip(self.low, self.high) - self.centre) / self.spread
