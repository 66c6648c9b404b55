"""Cumulative incidences from piecewise-constant cause-specific hazards, given the results of tests so far."""

import numpy as np

from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.landmark.outcomes import OnsetWeights


class IncidenceGrid:
    """Each row's time, cut at its pieces' `edges`, its tests, the `times` asked for and each cause's start.

    edges: (rows, pieces + 1). times: (rows, k). starts: (causes, rows), from when each cause may have happened.
    onset: for the first cause, if tests find it.
    """

    def __init__(self, edges: Floats, times: Floats, starts: Floats, onset: OnsetWeights | None) -> None:
        tests = np.empty((len(edges), 0)) if onset is None else onset.time
        cuts = np.c_[times, tests, starts.T, edges[:, :-1]].clip(0)
        order = cuts.argsort(axis=1, kind="stable")
        ordered = np.take_along_axis(cuts, order, axis=1)
        self.wanted = order.argsort(axis=1)[:, : times.shape[1]]
        first_edge = cuts.shape[1] - edges.shape[1] + 1
        self.piece = ((order >= first_edge).cumsum(axis=1)[:, :-1] - 1).clip(0)
        self.widths = np.diff(ordered) * (ordered[:, :-1] >= starts[..., None])
        self.weights = None
        if onset is not None:
            passed = ((order >= times.shape[1]) & (order < times.shape[1] + tests.shape[1])).cumsum(axis=1)
            self.weights = np.take_along_axis(onset.weight, passed, axis=1)

    def incidence(self, rates: Floats) -> Floats:
        """(rows, k, causes), from `rates` (causes, rows, pieces) of the first so many causes."""
        mass = np.take_along_axis(rates, self.piece[None], axis=2) * self.widths[: len(rates)]
        if self.weights is not None:
            mass[0] = _given_results(mass[0], self.weights)
        total = mass.sum(axis=0)
        leaving = np.exp(total - total.cumsum(axis=1)) * -np.expm1(-total)
        steps = mass * (leaving / np.maximum(total, 1e-300))
        incidence = np.pad(steps.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        return np.take_along_axis(incidence, self.wanted[None], axis=2).transpose(1, 2, 0).clip(0, 1)


def _given_results(mass: Floats, weights: Floats) -> Floats:
    """By Bayes' rule, each step's cumulative hazard once its onsets are weighted by the chance of the results."""
    # Steps before the first possible onset are skipped, so that a high hazard there cannot underflow.
    mass = np.minimum(mass, 30) * (weights[:, :-1].cumsum(axis=1) > 0)
    survival = np.exp(-np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0))))
    onsets = weights * np.c_[survival[:, :-1] * -np.expm1(-mass), survival[:, -1]]
    later = onsets[:, ::-1].cumsum(axis=1)[:, ::-1]
    return np.log1p(onsets[:, :-1] / np.maximum(later[:, 1:], 1e-300))
