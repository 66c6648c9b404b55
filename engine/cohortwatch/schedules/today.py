"""Where each person of a cohort stands on the day of the extract."""

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import NO_EVENT, Cohort


def times_today(cohort: Cohort) -> pd.Series:
    """By id, the time since entry: at the cohort's cut-off date for those without an event or exit, where there are
    dates; otherwise at the end of follow-up or, failing that, at the last value."""
    about, outcomes = cohort.about, cohort.outcomes
    last_value = cohort.measurements.groupby("id")["time"].max().reindex(cohort.ids)
    known = outcomes["end"].fillna(last_value).fillna(0.0)
    if about.cutoff is None:
        return known
    at_cutoff = about.time_at(cohort.people["entry_date"], about.cutoff)
    return np.fmax(known, at_cutoff.where(outcomes["cause"] == NO_EVENT))
