"""Who is kept from which refit."""

import numpy as np
import pandas as pd

from cohortwatch.analysis.plan import Plan
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.groups import UNKNOWN, levels_of
from cohortwatch.errors import SpecError
from cohortwatch.models.resampling import MOST_BLOCKS, NEVER_HELD_OUT, Fitted, dealing_order
from cohortwatch.numerics.arrays import Ints

MOST_SITES = 200
MOST_REFITS = 20_000


def assign_folds(plan: Plan, cohort: Cohort, seed: int) -> Ints:
    """Each person's fold. It depends on the people and the seed alone, so that models share their folds."""
    if plan.method == "leave-one-out":
        if len(cohort) > MOST_REFITS:
            raise SpecError(f"Leave-one-out takes up to {MOST_REFITS:,} people, not {len(cohort):,}. Choose k-fold.")
        return np.arange(len(cohort))
    if plan.method == "by-site":
        return pd.factorize(sites_of(cohort, plan.site), sort=True)[0]
    turn = dealing_order(cohort, seed, plan.site)
    if plan.method != "split":
        return turn % plan.folds
    held_out = np.floor((turn + 1) * plan.test_share) > np.floor(turn * plan.test_share)
    return np.where(held_out, 0, NEVER_HELD_OUT)


def folds_for(fitted: Fitted, plan: Plan) -> Ints:
    """The folds of the people who were fitted, drawn among all who were eligible."""
    everyone = fitted.eligible or fitted.cohort
    return assign_folds(plan, everyone, fitted.seed)[everyone.ids.get_indexer(fitted.cohort.ids)]


def blocks_of(folds: Ints) -> Ints:
    """The folds, dealt into a few blocks where there are too many to learn a cutoff for each."""
    return np.where(folds == NEVER_HELD_OUT, NEVER_HELD_OUT, folds % MOST_BLOCKS)


def sites_of(cohort: Cohort, column: str) -> pd.Series:
    """Each person's site or study by name, those without one forming a group of their own."""
    if column == "site" and cohort.has_two_sites:
        raise SpecError(
            "The cohort has a covariate called 'site', besides the column that is mapped as its sites. Give that "
            "covariate another name with `rename`."
        )
    sites = pd.Series(levels_of(cohort, column), cohort.ids, dtype=object).fillna(UNKNOWN)
    if not 2 <= (count := sites.nunique()) <= MOST_SITES:
        raise SpecError(
            f"Holding out each site needs 2 to {MOST_SITES} groups, but '{column}' has {count}. "
            "Name the column of sites or studies as `site`, or choose k-fold."
        )
    return sites
