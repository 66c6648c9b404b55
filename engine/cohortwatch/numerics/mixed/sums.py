"""The cross-products that the likelihood needs, of the whole sample and of the sample less each fold.

Each column of [Z X y] belongs to one marker (y has a column a marker), so weighting by the inverse error covariance
multiplies a cross-product by one element of Σ⁻¹. Visits are summed by their pattern of measured markers, because each
pattern has its own inverse; with independent errors one pattern serves all.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from cohortwatch.errors import FitError
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.linear_algebra import whitening
from cohortwatch.numerics.mixed.visits import Visits, cross_products

MOST_PATTERNS = 64
# Work is done on arrays of about this many numbers, which stay in the processor's cache.
BLOCK = 30_000
_NARROWEST, _SMALLEST_POOL = 64, 8
_DEPENDENT = 1e-9


class Unidentified(FitError):
    """The data cannot tell some parameters apart. `part` is "fixed", "random" or "errors", of that `marker`.

    `column` is the position of the design's first redundant column among the marker's, where there is one.
    """

    def __init__(self, part: str, marker: int, column: int | None = None) -> None:
        super().__init__(part, marker, column)
        self.part, self.marker, self.column = part, marker, column

    def __str__(self) -> str:
        return f"The data cannot identify the {self.part} part of marker {self.marker + 1}. Use fewer terms for it."


@dataclass(frozen=True)
class Scaling:
    """Inside the fit X and Z are orthonormal and y is a standardised least-squares residual.

    β = `origin` + `fixed` β̃, b = `random` b̃, and e = `spread` ẽ.
    """

    origin: Floats
    fixed: Floats
    random: Floats
    spread: Floats


def standardise(visits: Visits) -> tuple[Visits, Scaling]:
    origin, spread, fixed, random = [], np.empty(visits.markers), [], []
    for marker, seen in enumerate(visits.seen.T):
        x, y = visits.x[seen][:, visits.x_marker == marker], visits.y[seen, marker]
        fixed.append(_orthonormaliser(x, "fixed", marker))
        random.append(_orthonormaliser(visits.z[seen][:, visits.z_marker == marker], "random", marker))
        origin.append(fixed[-1] @ ((x @ fixed[-1]).T @ y) / len(y))
        spread[marker] = np.sqrt(np.mean((y - x @ origin[-1]) ** 2))
        if spread[marker] <= _DEPENDENT * np.abs(y).max():
            raise Unidentified("errors", marker)
    beta, to_x, to_z = np.concatenate(origin), block_diag(*fixed), block_diag(*random)
    scaled = replace(visits, y=(visits.y - visits.fixed_part(beta)) / spread, x=visits.x @ to_x, z=visits.z @ to_z)
    return scaled, Scaling(beta, to_x * spread[visits.x_marker], to_z * spread[visits.z_marker], spread)


def _orthonormaliser(design: Floats, part: str, marker: int) -> Floats:
    rows, columns = design.shape
    if rows <= columns:
        raise Unidentified(part, marker)
    axes, kept = whitening(design)
    if not kept.all():
        raise Unidentified(part, marker, int(kept.argmin()))
    return axes


@dataclass(frozen=True)
class Sums:
    """Of b samples, with W = [X y] of r columns, k patterns and u units, a unit being a subject or part of a pool.

    zz: (b, k, q, q, u). zw: (b, k, q, r, u).
    weight, count: (b, u), how often each unit's quadratic form and its log-determinant enter the likelihood.
    """

    zz: Floats
    zw: Floats
    weight: Floats
    count: Floats


class Samples:
    """The whole sample, or with `folds` (a number from 0 a subject, negative if never left out) one a fold.

    A fold's subjects are taken away by adding them once more with weight −1, so that pools stay whole.
    `ww` (samples, k, r, r) is W′W and `values` (samples, k, m) the number of values, by pattern.
    """

    def __init__(self, visits: Visits, correlated: bool, folds: Ints | None = None) -> None:
        self.visits, self.correlated = visits, correlated
        self.w_marker = np.r_[visits.x_marker, np.arange(visits.markers)]
        self.patterns, self._pattern = _patterns(visits.seen, correlated)
        self._w = np.hstack([visits.x, visits.y])
        rows, w, unit, count = _pooled(visits, self._w)
        units = (*self._by_unit(rows, w, unit, len(count)), count)
        self._each, self._unit_count = units[1][..., 0].size, len(count)
        self._width = max(2 * BLOCK // (1 + self._each), _NARROWEST)
        self._units = [
            [np.ascontiguousarray(one[..., start : start + self._width]) for one in units]
            for start in range(0, len(count), self._width)
        ]
        self.ww, self.values = (total[None] for total in self._totals(np.arange(len(self._w))))
        self._members = np.empty((1, 0), dtype=np.intp)
        if folds is not None:
            self._members = _padded(folds)
            ww, values = zip(
                *(self._totals(rows[rows >= 0]) for rows in _padded(folds[visits.subject], len(self))), strict=True
            )
            self.ww, self.values = self.ww - np.array(ww), self.values - np.array(values)

    def __len__(self) -> int:
        return len(self._members)

    @property
    def size(self) -> int:
        """How many numbers one sample's `zw` holds."""
        return self._each * (self._unit_count + self._members.shape[1])

    def sums(self, which: Ints) -> list[Sums]:
        """Of those samples, in parts of about BLOCK numbers a sample."""
        parts = [
            Sums(*(np.broadcast_to(one, (len(which), *one.shape)) for one in (zz, zw, np.ones(len(count)), count)))
            for zz, zw, count in self._units
        ]
        for start in range(0, self._members.shape[1], self._width):
            members = self._members[which, start : start + self._width]
            zz, zw = (np.ascontiguousarray(np.moveaxis(single[..., members], -2, 0)) for single in self._subjects)
            parts.append(Sums(zz, zw, *[-(members >= 0).astype(float)] * 2))
        if len(parts) == 2 and self.size <= 2 * BLOCK:
            # A part of one or two units costs nearly as much as a full one.
            pairs = zip(*(vars(part).values() for part in parts), strict=True)
            return [Sums(*(np.concatenate(pair, axis=-1) for pair in pairs))]
        return parts

    @cached_property
    def _subjects(self) -> tuple[Floats, Floats]:
        return self._by_unit(np.arange(len(self._w)), self._w, self.visits.subject, self.visits.subjects)

    def _by_unit(self, rows: Ints, w: Floats, unit: Ints, units: int) -> tuple[Floats, Floats]:
        z, patterns = self.visits.z[rows], len(self.patterns)
        sums = cross_products(z, np.hstack([z, w]), self._pattern[rows] * units + unit, patterns * units)
        sums = np.moveaxis(sums.reshape(*sums.shape[:2], patterns, units), 2, 0)
        return np.ascontiguousarray(sums[:, :, : z.shape[1]]), np.ascontiguousarray(sums[:, :, z.shape[1] :])

    def _totals(self, rows: Ints) -> tuple[Floats, Floats]:
        member = self._pattern[rows] == np.arange(len(self.patterns))[:, None]
        w = self._w[rows]
        return np.array([w[own].T @ w[own] for own in member]), member.astype(float) @ self.visits.seen[rows]


def _patterns(seen: Mask, correlated: bool) -> tuple[Mask, Ints]:
    if not correlated:
        return np.ones((1, seen.shape[1]), dtype=bool), np.zeros(len(seen), dtype=np.intp)
    _, first, pattern = np.unique(seen @ 2 ** np.arange(seen.shape[1]), return_index=True, return_inverse=True)
    if len(first) > MOST_PATTERNS:
        raise FitError(
            f"The visits have {len(first)} different sets of measured markers, and correlated errors allow "
            f"{MOST_PATTERNS}. Choose independent errors, or fewer markers."
        )
    return seen[first], pattern


def _padded(group: Ints, groups: int = 0) -> Ints:
    """A row for each group: the positions of its members, then −1."""
    members = np.flatnonzero(group >= 0)
    members = members[np.argsort(group[members], kind="stable")]
    sizes = np.bincount(group[members], minlength=groups)
    table = np.full((len(sizes), sizes.max()), -1)
    table[np.arange(sizes.max()) < sizes[:, None]] = members
    return table


def _pooled(visits: Visits, w: Floats) -> tuple[Ints, Floats, Ints, Floats]:
    """Replace subjects with equal Z by the few principal components of their W, which have the same sums of squares.

    Returns, for the units' rows, the visit that lends its Z, their W and their unit; and each unit's count.
    """
    starts = np.searchsorted(visits.subject, np.arange(visits.subjects + 1))
    design, alike = np.hstack([visits.z, visits.seen]), defaultdict(list)
    for subject in np.flatnonzero(np.diff(starts)):
        alike[design[starts[subject] : starts[subject + 1]].tobytes()].append(subject)
    single, rows, blocks, sizes, counts = np.ones(len(w), dtype=bool), [], [], [], []
    for pool in (pool for pool in alike.values() if len(pool) >= _SMALLEST_POOL):
        own = starts[pool][:, None] + np.arange(starts[pool[0] + 1] - starts[pool[0]])
        _, lengths, directions = np.linalg.svd(w[own].reshape(len(pool), -1), full_matrices=False)
        rank = max(1, int((lengths > _DEPENDENT * lengths[0]).sum()))
        single[own] = False
        rows.append(np.tile(own[0], rank))
        blocks.append((lengths[:rank, None] * directions[:rank]).reshape(-1, w.shape[1]))
        sizes += [own.shape[1]] * rank
        counts += [len(pool)] + [0] * (rank - 1)
    alone = np.unique(visits.subject[single], return_counts=True)[1]
    unit = np.repeat(np.arange(len(sizes) + len(alone)), np.r_[sizes, alone].astype(int))
    count = np.r_[counts, np.ones(len(alone))]
    return np.concatenate([*rows, np.flatnonzero(single)]), np.vstack([*blocks, w[single]]), unit, count
