"""The data of a mixed model: a row for each visit, with the markers side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cohortwatch.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class MarkerValues:
    """One marker's n values: whose they are, `time` and `y` (n,), and the designs `x` (n, p) and `z` (n, q)."""

    subject: Ints
    time: Floats
    y: Floats
    x: Floats
    z: Floats


@dataclass(frozen=True)
class Visits:
    """v visits of m markers, sorted by `subject` and `time`. Whatever belongs to a marker not `seen` is zero.

    seen, y: (v, m). x: (v, p) and z: (v, q), the markers' columns one after another; `x_marker` (p,) and `z_marker`
    (q,) give each column's marker. Some of the `subjects` may have no visit.
    """

    subjects: int
    subject: Ints
    time: Floats
    seen: Mask
    y: Floats
    x: Floats
    z: Floats
    x_marker: Ints
    z_marker: Ints

    @property
    def markers(self) -> int:
        return self.y.shape[1]

    def fixed_part(self, beta: Floats) -> Floats:
        """Xβ as (v, m), for `beta` (p,) or (v, p)."""
        return (self.x * beta) @ np.eye(self.markers)[self.x_marker]

    def random_part(self, effects: Floats) -> Floats:
        """Zb as (v, m), for `effects` (subjects, q)."""
        return (self.z * effects[self.subject]) @ np.eye(self.markers)[self.z_marker]


def side_by_side(series: Sequence[MarkerValues], subjects: int) -> Visits:
    """Values of one subject at one time are a visit; a marker repeated at that time starts another."""
    marker = np.repeat(np.arange(len(series)), [len(one.y) for one in series])
    subject, time = np.concatenate([one.subject for one in series]), np.concatenate([one.time for one in series])
    order = np.lexsort((marker, time, subject))
    position = np.arange(len(order))
    moment = np.cumsum(_changes(subject[order], time[order]))
    repeat = position - np.maximum.accumulate(position * _changes(moment, marker[order]))
    _, first, sorted_visit = np.unique(moment * len(order) + repeat, return_index=True, return_inverse=True)
    visit = sorted_visit[np.argsort(order)]

    def spread(parts: list[Floats]) -> tuple[Floats, Ints]:
        owner = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        wide = np.zeros((len(first), len(owner)))
        for index, part in enumerate(parts):
            start = np.searchsorted(owner, index)
            wide[visit[marker == index], start : start + part.shape[1]] = part
        return wide, owner

    seen = np.zeros((len(first), len(series)), dtype=bool)
    seen[visit, marker] = True
    y, _ = spread([one.y[:, None] for one in series])
    (x, x_marker), (z, z_marker) = spread([one.x for one in series]), spread([one.z for one in series])
    return Visits(subjects, subject[order[first]], time[order[first]], seen, y, x, z, x_marker, z_marker)


def cross_products(left: Floats, right: Floats, owner: Ints, owners: int) -> Floats:
    """(a, b, owners): each owner's sum of the outer products of its rows of `left` (v, a) and `right` (v, b)."""
    rows = csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))), shape=(owners, len(owner)))
    values, sums = rows.indices, np.empty((left.shape[1], right.shape[1], owners))
    for index, column in enumerate(left.T):
        rows.data = column[values]
        sums[index] = (rows @ right).T
    return sums


def _changes(*keys: np.ndarray) -> Mask:
    changed = np.ones(len(keys[0]), dtype=bool)
    changed[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return changed
