"""The exact search for the best schedule of a test that can miss.

It is the backward pass of Smallwood and Sondik (Operations Research, 1973) in one dimension. Let F(s) be the chance of
onset by s, r the test's sensitivity, h the horizon, and D the chance that earlier tests have found the
event. A test at s costs 1 - D, takes r (F(s) - D) (h - s) off the expected delay, and turns D into
(1 - r) D + r F(s). So the cost of any fixed way on from s is a line in D, and the least cost is the lower envelope of
those lines. Only that envelope is kept at each time, over the values that D can have.
"""

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.kernels import compiled

# A line that gains less than this on the envelope is rounding error.
_SLIGHT = 1e-11
# The columns of a line: its cost at D = 0, its slope, the time of its first test and the line that follows that.
_COST, _SLOPE, _TIME, _NEXT = range(4)


@compiled()
def best_schedules(
    last: Floats, times: Floats, risk: Floats, sensitivity: float, weight: Floats, gaps: Floats, penalty: float
) -> Mask:
    """(rows, n): the tests, among the ordered `times` (rows, n), with the least expected count + `weight` x delay.

    `risk` is F at those times, and `last` the time of the test before them. There is always one at the final time.
    gaps: (rows, 2), the least and the longest between tests. Exceeding the longest by its own length costs `penalty`.
    """
    rows, count = times.shape
    taken = np.zeros((rows, count), np.bool_)
    lines, costs, kept = np.empty((8 * count, 4)), np.empty(8 * count), np.empty(8 * count, np.intp)
    for row in range(rows):
        horizon = times[row, -1]
        lines[0, _COST], lines[0, _SLOPE], lines[0, _TIME], lines[0, _NEXT] = 1.0, -1.0, count - 1, -1
        used = 1
        for here in range(count - 2, -1, -1):
            if 2 * used > len(lines):
                lines = np.concatenate((lines, np.empty_like(lines)))
                costs, kept = np.empty(len(lines)), np.empty(len(lines), np.intp)
            onset, worth = risk[row, here], weight[row] * sensitivity * (horizon - times[row, here])
            _costs_from(times[row, here], times[row], gaps[row], penalty, lines, costs[:used])
            size = _lower_envelope(costs[:used], lines[:used, _SLOPE], sensitivity * onset, onset, kept)
            for k in range(size):
                cost, slope = costs[kept[k]], lines[kept[k], _SLOPE]
                lines[used + k, _COST] = 1 - worth * onset + cost + slope * sensitivity * onset
                lines[used + k, _SLOPE] = worth - 1 + slope * (1 - sensitivity)
                lines[used + k, _TIME], lines[used + k, _NEXT] = here, kept[k]
            used += size
        _costs_from(last[row], times[row], gaps[row], penalty, lines, costs[:used])
        line = kept[0] if _lower_envelope(costs[:used], lines[:used, _SLOPE], 0.0, 0.0, kept) else 0
        while line >= 0:
            taken[row, int(lines[line, _TIME])] = True
            line = int(lines[line, _NEXT])
    return taken


@compiled()
def _costs_from(time: float, times: Floats, gaps: Floats, penalty: float, lines: Floats, costs: Floats) -> None:
    """Fill in each line's cost at D = 0 after a test at `time`; infinite where it starts too soon."""
    for line in range(len(costs)):
        wait = times[int(lines[line, _TIME])] - time
        costs[line] = np.inf if wait < gaps[0] else lines[line, _COST] + penalty * max(wait - gaps[1], 0.0) / gaps[1]


@compiled()
def _lower_envelope(costs: Floats, slopes: Floats, low: float, high: float, kept: Ints) -> int:
    """Put the lines that are lowest somewhere from `low` to `high` in `kept`, from left to right, and count them.

    Of lines that tie, the one that was made last, and so starts soonest, is kept.
    """
    current, least = -1, np.inf
    for line in range(len(costs) - 1, -1, -1):
        if costs[line] + slopes[line] * low < least:
            current, least = line, costs[line] + slopes[line] * low
    size = 0
    while current >= 0:
        kept[size] = current
        size += 1
        following, soonest = -1, np.inf
        for line in range(len(costs) - 1, -1, -1):
            steeper, above = slopes[current] - slopes[line], costs[line] - costs[current]
            if steeper > 0 and steeper * high - above > _SLIGHT and above / steeper < soonest:
                following, soonest = line, above / steeper
        current = following
    return size
