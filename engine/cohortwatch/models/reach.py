"""How far past entry a fitted model can be trusted."""

import numpy as np

from cohortwatch.base import per_year
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.contract import EndsWithFollowUp, Fit

# The published model rests on its own cohort's events, of which fewer than ten come after year six.
BORROWED_HORIZON_YEARS = 6
_JUST_BEFORE = 1 - 1e-6


def reach(fit: Fit, cohort: Cohort, events: int = 1) -> float:
    """The last time after which so many events were found in the cohort that the model was fitted to.

    Infinite for a model of a class, which gives no risk by a date.
    """
    if fit.spec.by_class:
        return np.inf
    found = np.sort(cohort.outcomes.loc[cohort.outcomes["cause"] == cohort.event, "right"].to_numpy())
    borrowed = BORROWED_HORIZON_YEARS * per_year(cohort.about.time_unit) if fit.summary.borrowed else 0.0
    last = max(found[-events] * _JUST_BEFORE if len(found) >= events else 0.0, borrowed)
    # A baseline model ends with its shortest study, which may be before the last event of another.
    return float(min(last, fit.follow_up) if isinstance(fit, EndsWithFollowUp) else last)
