"""Every combination of a few categorical predictors: what each model predicts for it, and how often that is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.variables import Variable
from cohortwatch.errors import SpecError
from cohortwatch.formula import expressions
from cohortwatch.formula.design import Factor
from cohortwatch.models.contract import KeepsTerms
from cohortwatch.numerics.arrays import Ints
from cohortwatch.validation.sample import ScoredSample

MOST_VALUES = 8
MOST_COMBINATIONS = 512


@dataclass(frozen=True, eq=False)
class Combinations:
    """covariates: values that stand for each combination. labels: the same in words, a column a predictor.

    member: each person's combination.
    """

    covariates: pd.DataFrame
    labels: pd.DataFrame
    member: Ints


def combinations(fits: Sequence[KeepsTerms], cohort: Cohort) -> Combinations:
    """Of the predictors that any of `fits` uses, including the combinations that nobody has."""
    covariates = cohort.covariates
    factors = {label: fit.design.factors[label] for fit in fits for term in fit.kept_terms for label in term}
    reads = {label: expressions.variables(expressions.parse(label)) for label in factors}
    names = [name for name in covariates if any(name in read for read in reads.values())]
    if not names:
        raise SpecError("Neither model kept a predictor, so there are no combinations to list.")
    levels = {}
    for name in names:
        own = [factors[label] for label in factors if name in reads[label]]
        levels[name] = _levels(name, own if all(len(reads[one.label]) == 1 for one in own) else [], cohort)
    sizes = [len(examples) for _, examples, _ in levels.values()]
    if prod(sizes) > MOST_COMBINATIONS:
        raise SpecError(f"The predictors have over {MOST_COMBINATIONS} combinations. Use fewer to see them listed.")
    grid = np.array(list(product(*map(range, sizes))))
    values, labels = covariates.iloc[np.zeros(len(grid), int)].reset_index(drop=True), {}
    for column, (name, (_, examples, words)) in zip(grid.T, levels.items(), strict=True):
        values[name], labels[name] = examples[column], np.array(words)[column]
    member = np.ravel_multi_index([index for index, _, _ in levels.values()], sizes)
    return Combinations(values, pd.DataFrame(labels), np.asarray(member))


def _levels(name: str, factors: list[Factor], cohort: Cohort) -> tuple[Ints, Any, list[str]]:
    """Each person's level of one predictor, as the factors see it; a value for each level; and its name."""
    index, distinct = pd.factorize(cohort.covariates[name].to_numpy(), sort=True)
    seen = [factor.values({name: distinct}, len(distinct)) for factor in factors] or [
        np.arange(len(distinct), dtype=float)[:, None]
    ]
    level = pd.factorize(np.unique(np.hstack(seen), axis=0, return_inverse=True)[1].ravel())[0]
    if level.max() >= MOST_VALUES:
        raise SpecError(f"'{name}' has too many values to list every combination. Split it at a cut-point.")
    parts = [distinct[level == one] for one in range(level.max() + 1)]
    words = [_describe(part, cohort.about.variable(name)) for part in parts]
    return level[index], np.array([part[0] for part in parts], dtype=distinct.dtype), words


def _describe(values: Any, variable: Variable) -> str:
    if isinstance(values[0], str):
        return ", ".join(values)
    if len(values) > 1:
        return f"{values[0]:.4g} to {values[-1]:.4g}"
    return variable.word(values[0]) if variable.is_yes_no else f"{values[0]:.4g}"


def accuracy_by_size(sample: ScoredSample, member: Ints, cutoff: float) -> pd.DataFrame:
    """By `combination` with someone scored: its `share` of the cohort, and the share classified `right`."""
    own, weights = member[sample.subject], sample.weights
    known = np.bincount(own, weights.case + weights.control)
    right = np.bincount(own, np.where(sample.risk >= cutoff, weights.case, weights.control))
    seen = np.flatnonzero(known)
    share = np.bincount(member)[seen] / len(member)
    return pd.DataFrame({"combination": seen, "share": share, "right": right[seen] / known[seen]})
