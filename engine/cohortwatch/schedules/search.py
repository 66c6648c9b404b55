"""Choosing among the times of a ConditionalSurvival. A schedule is a mask over them that includes the horizon."""

from collections.abc import Callable

import numpy as np

from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.schedules.conditional_survival import Burden, ConditionalSurvival, burden
from cohortwatch.schedules.protocols import TINY

THRESHOLDS = np.linspace(0, 1, 201)
# People searched at once: their arrays over all thresholds then stay in the processor's cache.
BLOCK = 128
# Outweighs any count of biopsies, so that a rule is broken only where no schedule can keep it, and then least.
PENALTY = 1e7


def by_threshold(conditional: ConditionalSurvival, gap: float, thresholds: Floats) -> Mask:
    """(n, thresholds, rows): a biopsy whenever the risk since the one before reaches the threshold."""
    taken = np.ones((len(conditional.times), len(thresholds), len(conditional.last)), dtype=bool)
    keep = 1 - thresholds[:, None]
    earliest, limit = conditional.last + gap - TINY, keep
    for now, time, survival in zip(taken[:-1], conditional.times, conditional.survival, strict=False):
        now &= (time >= earliest) & (survival <= limit) & (time <= conditional.times[-1] - gap + TINY)
        earliest, limit = np.where(now, time + (gap - TINY), earliest), np.where(now, survival * keep, limit)
    return taken


def best_threshold(
    conditional: ConditionalSurvival, gap: float, loss: Callable[[Burden], Floats]
) -> tuple[Mask, Floats]:
    """Each person's threshold schedule of least loss, and its threshold: the smallest, where several tie."""
    taken, chosen = np.empty(conditional.times.shape, dtype=bool), np.empty(len(conditional.last))
    for first in range(0, len(chosen), BLOCK):
        rows = slice(first, first + BLOCK)
        block = conditional.take(rows)
        schedules = by_threshold(block, gap, THRESHOLDS)
        # The loss is NaN for someone at no risk, who needs the highest threshold.
        losses = loss(burden(block, schedules))
        best = np.where(np.isnan(losses[0]), len(THRESHOLDS) - 1, losses.argmin(axis=0))
        taken[:, rows], chosen[rows] = schedules[:, best, np.arange(len(best))], THRESHOLDS[best]
    return taken, chosen


def best_of_all(conditional: ConditionalSurvival, gap: float, longest: float, weight: float | Floats) -> Mask:
    """(n, rows): the schedule with the least expected biopsies + `weight` x delay, both over all outcomes.

    Both are sums over the intervals between biopsies (see `burden`), so dynamic programming finds the best way on
    from each time, from the horizon backwards. The integral of S is the same for every schedule, and is left out.
    """
    times = np.vstack([conditional.last, conditional.times])
    survival = np.vstack([np.ones_like(conditional.last), conditional.survival])
    count, rows = len(times), np.arange(len(conditional.last))
    cost, following = np.zeros(times.shape), np.full(times.shape, count - 1)
    for here in range(count - 2, -1, -1):
        wait = times[here + 1 :] - times[here]
        costs = survival[here] * (1 + weight * wait) + cost[here + 1 :]
        costs += PENALTY * np.maximum(wait - longest - TINY, 0) / longest
        costs[wait < gap - TINY] = np.inf
        cost[here] = costs.min(axis=0)
        following[here] = np.where(np.isfinite(cost[here]), here + 1 + costs.argmin(axis=0), count - 1)
    taken, at = np.zeros(times.shape, dtype=bool), following[0]
    while not taken[-1].all():
        taken[at, rows] = True
        at = following[at, rows]
    return taken[1:]
