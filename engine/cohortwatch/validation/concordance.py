"""Harrell's C-index, in O(n log n)."""

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.validation.follow_up import FollowUp
from cohortwatch.validation.metrics import UNDEFINED, Measure


def c_index(risk: Floats, follow_up: FollowUp) -> Measure:
    """Among pairs in which one is known to have had the event first, the share in which his risk was higher.

    A competing event censors. Two events whose intervals overlap, or whose times are equal, make no pair.
    Harrell et al., JAMA 1982; the influence function is that of a ratio of U-statistics.
    """
    rank = np.unique(risk, return_inverse=True)[1]
    free_until = np.where(
        follow_up.event & (follow_up.free == follow_up.right), np.nextafter(follow_up.free, -np.inf), follow_up.free
    )
    event_time, event_rank = follow_up.right[follow_up.event], rank[follow_up.event]
    pairs, lower = _compared(-free_until, rank, -event_time, event_rank)
    if not (total := pairs.sum()):
        return UNDEFINED
    value = float(lower.sum() / total)
    earlier, earlier_and_lower = _compared(event_time, event_rank, free_until, rank)
    influence = earlier * (1 - value) - earlier_and_lower
    influence[follow_up.event] += lower - value * pairs
    return Measure(value, influence / total, "logit")


def _compared(keys: Floats, ranks: Ints, limits: Floats, limit_ranks: Ints) -> tuple[Ints, Floats]:
    """For each limit, how many keys are at most it, and how many of those rank below it, a tie counting half."""
    order = np.argsort(keys)
    ranks, counts = ranks[order], np.searchsorted(keys[order], limits, "right")
    # A wavelet matrix: from the highest bit down, [first, last) holds the ranks that agree with `limit_ranks` so far.
    first, last, below = np.zeros_like(counts), counts, np.zeros(len(counts))
    for bit in reversed(range(int(max(ranks.max(initial=0), limit_ranks.max(initial=0))).bit_length())):
        is_set, limit_is_set = (ranks >> bit & 1).astype(bool), (limit_ranks >> bit & 1).astype(bool)
        zeros = np.concatenate([[0], np.cumsum(~is_set)])
        low, high = zeros[first], zeros[last]
        below += limit_is_set * (high - low)
        first, last = (
            np.where(limit_is_set, zeros[-1] + first - low, low),
            np.where(limit_is_set, zeros[-1] + last - high, high),
        )
        ranks = np.concatenate([ranks[~is_set], ranks[is_set]])
    return counts, below + (last - first) / 2
