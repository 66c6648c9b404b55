"""How long a cohort has been followed."""

import numpy as np

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.numerics.survival import life_table


class FollowUpTime(Frozen):
    """Times since entry. A quartile is NaN where too many had an event first for the data to give it."""

    median: float
    lower_quartile: float
    upper_quartile: float
    longest: float


def follow_up_time(cohort: Cohort) -> FollowUpTime:
    """By reverse Kaplan-Meier: how long people would have been followed, had no event cut that short.

    Censoring is taken as the event, and every event as censoring (Schemper and Smith, Control Clin Trials 1996).
    """
    end = cohort.outcomes["end"].to_numpy()
    table = life_table(end, cohort.outcomes["cause"].to_numpy() == NO_EVENT)
    followed = table.kaplan_meier(table.times)
    times = np.append(table.times, np.nan)

    def quantile(share: float) -> float:
        """Where the curve lies exactly on `share`, the middle of that stretch, as in R."""
        first, past = (followed > share + 1e-9).sum(), (followed > share - 1e-9).sum()
        return float(times[first] if first == past else (times[first] + np.fmin(times[past], end.max())) / 2)

    return FollowUpTime(
        median=quantile(0.5), lower_quartile=quantile(0.75), upper_quartile=quantile(0.25), longest=end.max()
    )
