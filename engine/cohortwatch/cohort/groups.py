"""Groups of people by their site or a value at entry, named alike on every page."""

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.variables import Variable
from cohortwatch.formula.expressions import code

MOST_GROUPS = 20
MOST_VALUES_AS_GROUPS = 5
UNKNOWN, OTHERS = "Unknown", "All others"


def levels_of(cohort: Cohort, column: str) -> pd.Categorical:
    """Each person's value in words, with the categories in the variable's order; missing where it is unknown."""
    variable = cohort.about.variable(column)
    index, values = pd.factorize(cohort.values_by(column), sort=True)
    words = [variable.word(value) for value in values]
    return pd.Categorical.from_codes(index, words).reorder_categories(_in_order(words, variable))


def groups_of(cohort: Cohort, column: str, most: int = MOST_GROUPS) -> pd.Categorical:
    """Each person's group: thirds of a quantity with many values; otherwise the value, the rarest of many pooled.

    Those without a value form a last group.
    """
    values = cohort.values_by(column)
    groups = _thirds(values) if is_split_in_thirds(cohort, column) else levels_of(cohort, column)
    if len(groups.categories) > most:
        rare = groups.value_counts().sort_values(ascending=False, kind="stable").index[most:]
        groups = _filled(groups.remove_categories(rare), OTHERS, groups.isin(rare))
    return _filled(groups, UNKNOWN, groups.isna()).remove_unused_categories()


def is_split_in_thirds(cohort: Cohort, column: str) -> bool:
    return cohort.values_by(column).nunique() > MOST_VALUES_AS_GROUPS and cohort.about.variable(column).is_quantity


def groupings(cohort: Cohort, categories: bool = False) -> dict[str, str]:
    """The columns that people can be grouped by, with their names; with `categories`, only those of few values."""
    names = {}
    for column in dict.fromkeys(["site", *cohort.covariates]):
        count = cohort.values_by(column).nunique()
        in_thirds = cohort.about.variable(column).is_quantity and not categories
        if count > 1 and (count <= MOST_GROUPS or column == "site" or in_thirds):
            names[column] = "Site" if column == "site" else cohort.about.name(column)
    return names


def _in_order(words: list[str], variable: Variable) -> list[str]:
    position = {code(level): n for n, level in enumerate(variable.levels)}
    return sorted(words, key=lambda word: position.get(code(word), len(position)))


def _thirds(values: pd.Series) -> pd.Categorical:
    cuts = np.unique(values.quantile([1 / 3, 2 / 3], interpolation="nearest"))
    middle = [f"Over {cuts[0]:g}, up to {cuts[1]:g}"] if len(cuts) > 1 else []
    names = [f"Up to {cuts[0]:g}", *middle, f"Over {cuts[-1]:g}"]
    return pd.Categorical(pd.cut(values, [-np.inf, *cuts, np.inf], labels=names))


def _filled(groups: pd.Categorical, name: str, who: np.ndarray) -> pd.Categorical:
    groups = groups.copy() if name in groups.categories else groups.add_categories(name)
    groups[who] = name
    return groups
