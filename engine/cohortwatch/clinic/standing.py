"""Who is under surveillance, and how the others left."""

import pandas as pd

from cohortwatch.clinic.rules import Rules
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.statuses import means_left
from cohortwatch.formula.expressions import code
from cohortwatch.schedules.today import times_today

ACTIVE = "under surveillance"


def other_statuses(cohort: Cohort) -> list[str]:
    """The statuses of those with none of the question's events."""
    return sorted(set(cohort.people.loc[cohort.outcomes["cause"] == NO_EVENT, "status"]) - {""})


def leaving_statuses(cohort: Cohort, rules: Rules) -> list[str]:
    """Those of them that mean a person has left. A question may count "lost" or "treated" as no event."""
    statuses = other_statuses(cohort)
    if rules.left is not None:
        return [one for one in statuses if code(one) in set(map(code, rules.left))]
    return [one for one in statuses if means_left(one)]


def standing(cohort: Cohort, rules: Rules) -> pd.Series:
    """By id: ACTIVE, the name of an event, or the status with which the person left."""
    cause = cohort.outcomes["cause"]
    left = {status: status.strip().lower() for status in leaving_statuses(cohort, rules)}
    return cause.where(cause != NO_EVENT, cohort.people["status"].map(lambda status: left.get(status, ACTIVE)))


def under_surveillance(cohort: Cohort, rules: Rules) -> pd.Series:
    """By id, today's time since entry of those who have had no event and have not left."""
    return times_today(cohort)[standing(cohort, rules) == ACTIVE]


def head_count(cohort: Cohort, rules: Rules) -> dict[str, int]:
    """The number of people of each standing: ACTIVE, each event, and then any other exit."""
    counts = standing(cohort, rules).value_counts()
    return {name: int(counts.get(name, 0)) for name in (ACTIVE, *cohort.causes, *sorted(counts.index))}
