"""Landmark times that take in the visits which they stand for."""

from collections.abc import Iterable

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.numerics.arrays import Floats

# Of the visits within half the usual gap of a time, a scheduled visit has at least this share in the nearer half.
_CLUSTERED = 0.75
_WAITED_FOR = 0.98


def taking_in_visits(cohort: Cohort, markers: Iterable[str], times: Iterable[float]) -> tuple[float, ...]:
    """Each round time, moved to just after the visit that is scheduled about then, if there is one.

    The two-year visit may fall on day 731, or in month 24.3. A landmark on day 730 would predict from last year's.
    """
    values = cohort.measurements
    visits = values.loc[values["marker"].isin(list(markers)), ["subject", "time"]].drop_duplicates()
    gaps = visits.groupby("subject")["time"].diff().dropna()
    wanted = np.array(list(times), dtype=float)
    if gaps.empty:
        return tuple(wanted.tolist())
    slack = min(gaps.median(), np.diff(np.unique(np.r_[0, wanted])).min(initial=np.inf)) / 4
    return tuple(_after_visit(time, visits["time"].to_numpy(), slack) if time else time for time in wanted.tolist())


def _after_visit(landmark: float, visits: Floats, slack: float) -> float:
    distance = np.abs(visits - landmark)
    near = visits[distance <= slack]
    if not len(near) or len(near) < _CLUSTERED * (distance < 2 * slack).sum():
        return landmark
    latest = np.quantile(near, _WAITED_FOR, method="higher")
    if latest <= landmark:
        return landmark
    decimals = -int(np.floor(np.log10(slack / 10)))
    rounded = round(latest, decimals)
    return float(rounded if rounded >= latest else round(rounded + 10.0**-decimals, decimals))
