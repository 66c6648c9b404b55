"""Two ways in which follow-up times are not what a model of continuous time since entry takes them for."""

import numpy as np

from cohortwatch.base import per_year
from cohortwatch.cohort.clock import OLDEST_YEARS, sounds_like_age
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.errors import DataError
from cohortwatch.numerics.survival import life_table, tie

FEWEST_TO_JUDGE = 10
# No real cohort goes this long after entry without a visit, an event or a loss.
LONGEST_SILENCE_YEARS = 15
# Ties matter when the typical event shares its time with this share of those at risk, and with this many others.
HEAVY_TIES, FEWEST_TIED = 0.02, 3
_ON_THE_GRID = 0.9


def refuse_ages_as_times(cohort: Cohort) -> None:
    """Counted from birth, everyone would seem event-free for the years before he joined, and every risk too low."""
    if not cohort.timed or len(cohort) < FEWEST_TO_JUDGE:
        return
    end, about = cohort.outcomes["end"].to_numpy(float), cohort.about
    years = end / per_year(about.time_unit)
    for name in cohort.covariates:
        if (sounds_like_age(name) or name == cohort.question.origin) and cohort.covariates[name].dtype.kind == "f":
            age = cohort.covariates[name].to_numpy(float)
            if _includes(end, age) or _includes(years, age):
                raise _ages_as_times(f"The end of follow-up rises with '{name}' and lies beyond it", name)
    seen = np.r_[end, cohort.measurements["time"], cohort.biopsies["time"]] / per_year(about.time_unit)
    if not cohort.question.origin and seen.min() >= LONGEST_SILENCE_YEARS and years.max() <= OLDEST_YEARS:
        raise _ages_as_times(f"Nothing happens to anybody in the first {seen.min():.0f} years", "age")


def _includes(end: np.ndarray, age: np.ndarray) -> bool:
    """Whether `end` looks like `age` plus a time of follow-up."""
    end, age = end[~np.isnan(age)], age[~np.isnan(age)]
    if len(age) < FEWEST_TO_JUDGE or not (np.ptp(age) and np.ptp(end)):
        return False
    return bool(
        np.mean(end >= age) > 0.98 and np.median(age) > np.median(end) / 3 and np.corrcoef(end, age)[0, 1] > 0.3
    )


def _ages_as_times(evidence: str, column: str) -> DataError:
    return DataError(
        f"{evidence}, so the times look like ages. Every time must count from the person's entry: subtract the age at "
        f'entry from each, and for age as the time scale set origin = "{column}", the column that holds it. If all '
        "were truly followed from birth, name a column of zeros as `origin`."
    )


def rounding(cohort: Cohort) -> float:
    """The step, such as a whole year, to which exactly dated events were rounded so coarsely that it matters; else 0.

    An event recorded at t is then known only to lie in (t - step, t]: the data are grouped, or discrete-time.
    """
    if not cohort.timed:
        return 0.0
    cause = cohort.outcomes["cause"].to_numpy()
    dated = (cause != NO_EVENT) & ~np.isin(cause, cohort.observation.found_by_test)
    table = life_table(tie(cohort.outcomes["end"].to_numpy(float)), dated)
    heavy = (table.events >= FEWEST_TIED) & (table.hazard >= HEAVY_TIES)
    if not table.events[heavy].sum() > table.events.sum() / 2:
        return 0.0
    shared = table.times[table.events >= FEWEST_TIED]
    gaps = np.diff(shared, prepend=0)
    if not (gaps > 0).any():
        return 0.0
    # Whole years held in days are 365 or 366 apart, so the grid is allowed a little play.
    step = float(np.quantile(gaps[gaps > 0], 0.25, method="lower"))
    off_grid = np.abs((table.times - shared[-1]) / step - np.round((table.times - shared[-1]) / step))
    return step if np.average(off_grid < 0.1, weights=table.events) >= _ON_THE_GRID else 0.0
