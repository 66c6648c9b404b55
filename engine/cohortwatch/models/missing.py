"""Filling in missing covariates: for a fit with the help of the outcome, and for a prediction without it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.errors import DataError
from cohortwatch.formula.expressions import code
from cohortwatch.numerics.arrays import Array, Floats, Ints
from cohortwatch.numerics.chained_equations import choose_donors
from cohortwatch.numerics.survival import life_table

FEWEST_KNOWN = 10
QUANTILES = 100


class Coding(Frozen):
    """A covariate as columns of order one: a category's indicators, or the normal score of a number's rank.

    values: the levels, or some quantiles, with their `scores`. Only these are ever imputed for a prediction.
    """

    name: str
    values: tuple[float | str, ...]
    scores: tuple[float, ...] = ()

    @classmethod
    def learn(cls, name: str, column: pd.Series) -> "Coding":
        known = column.dropna()
        if len(known) < min(FEWEST_KNOWN, len(column)):
            raise DataError(f"Only {len(known)} people have '{name}', too few to impute it from. Leave the term out.")
        if column.dtype.kind != "f" or known.nunique() <= 2:
            return cls(name=name, values=sorted(known.unique().tolist()))
        ordered = np.sort(known.to_numpy())
        values = np.unique(np.quantile(ordered, (np.arange(QUANTILES) + 0.5) / QUANTILES, method="nearest"))
        rank = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
        return cls(name=name, values=values.tolist(), scores=ndtri(rank / len(ordered)).tolist())

    @property
    def size(self) -> int:
        return 1 if self.scores else len(self.values) - 1

    def encode(self, column: pd.Series) -> Floats:
        """(rows, size), which mean nothing for a blank."""
        if self.scores:
            return np.nan_to_num(np.interp(column.to_numpy(float), np.array(self.values), self.scores))[:, None]
        index, seen = pd.factorize(column)
        position = {code(value): n for n, value in enumerate(self.values)}
        return self.columns_of(np.array([*(position.get(code(value), 0) for value in seen), 0])[index])

    def columns_of(self, position: Ints) -> Floats:
        return (np.array(self.scores)[:, None] if self.scores else np.eye(len(self.values))[:, 1:])[position]

    def quantile(self, mean: Floats, variance: Floats, share: float) -> Ints:
        """Positions in `values`, from the conditional mean (rows, size) and covariance of its columns."""
        if self.scores:
            score = mean[:, 0] + np.sqrt(max(variance[0, 0], 0)) * ndtri(share)
            ranks = ndtr(self.scores)
            return np.searchsorted((ranks[1:] + ranks[:-1]) / 2, ndtr(score))
        chance = np.c_[1 - mean.sum(axis=1), mean].clip(1e-9).cumsum(axis=1)
        return (chance < share * chance[:, -1:]).sum(axis=1)


class Imputer(Frozen):
    """How the covariates go together, as the mean and covariance of their codings: a Gaussian copula for numbers.

    It knows no outcome and no patient. `shares` (imputations, covariates) are a Latin hypercube, the same for
    everyone, so that a person's risk does not depend on who else is asked about.
    """

    codings: tuple[Coding, ...]
    mean: Array
    covariance: Array
    shares: Array

    @classmethod
    def learn(cls, codings: Sequence[Coding], completed: Sequence[pd.DataFrame], count: int, seed: int) -> "Imputer":
        x = np.vstack([_encoded(codings, table) for table in completed])
        centred = x - x.mean(axis=0)
        ladder = np.tile((np.arange(count) + 0.5)[:, None] / count, len(codings))
        shares = np.random.default_rng(seed).permuted(ladder, axis=0)
        return cls(codings=tuple(codings), mean=x.mean(axis=0), covariance=centred.T @ centred / len(x), shares=shares)

    def blanks(self, covariates: pd.DataFrame) -> pd.DataFrame:
        names = [coding.name for coding in self.codings]
        if absent := [name for name in names if name not in covariates]:
            raise DataError(f"The model needs the column '{absent[0]}'. Add it, with a blank where it is unknown.")
        return covariates[names].isna()

    def completed(self, covariates: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Each imputation: every blank in turn takes a quantile of its distribution given all that is known so far."""
        blank = self.blanks(covariates).to_numpy()
        given = _encoded(self.codings, covariates) - self.mean
        owner = np.repeat(np.arange(len(self.codings)), [coding.size for coding in self.codings])
        x, chosen = np.tile(given, (len(self.shares), 1, 1)), np.zeros((len(self.shares), *blank.shape), np.intp)
        patterns, which = np.unique(blank, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            rows, known = np.flatnonzero(which.ravel() == number), ~pattern[owner]
            for v in np.flatnonzero(pattern):
                coding, own = self.codings[v], owner == v
                cross = self.covariance[np.ix_(known, own)]
                slopes = np.linalg.solve(self.covariance[np.ix_(known, known)] + 1e-6 * np.eye(known.sum()), cross)
                variance = self.covariance[np.ix_(own, own)] - cross.T @ slopes
                for draw, share in enumerate(self.shares[:, v]):
                    mean = self.mean[own] + x[draw][np.ix_(rows, known)] @ slopes
                    chosen[draw, rows, v] = position = coding.quantile(mean, variance, share)
                    x[draw][np.ix_(rows, own)] = coding.columns_of(position) - self.mean[own]
                known = known | own
        for positions in chosen:
            filled = {
                coding.name: _filled(covariates[coding.name], np.array(coding.values, object)[positions[:, v]])
                for v, coding in enumerate(self.codings)
                if blank[:, v].any()
            }
            yield covariates.assign(**filled)


def completed_for_fitting(
    codings: Sequence[Coding], cohort: Cohort, markers: Sequence[str], count: int, seed: int
) -> list[pd.DataFrame]:
    """The cohort's covariates under each imputation; once, if none is missing."""
    table = cohort.covariates
    blank = table[[coding.name for coding in codings]].isna().to_numpy()
    if not blank.any():
        return [table]
    blocks = [coding.encode(table[coding.name]) for coding in codings]
    outcome, rng = _outcome_columns(cohort, markers), np.random.default_rng(seed)
    donors = (choose_donors(blocks, blank, outcome, rng) for _ in range(count))
    return [
        table.assign(**{coding.name: table[coding.name].array[donor[:, v]] for v, coding in enumerate(codings)})
        for donor in donors
    ]


def _outcome_columns(cohort: Cohort, markers: Sequence[str]) -> Floats:
    """Each cause's indicator and Nelson-Aalen hazard (White and Royston, Stat Med 2009), and the markers' summaries.

    Imputing without the outcome would pull every coefficient towards zero.
    """
    cause = cohort.outcomes["cause"].to_numpy()
    columns = [cause == name for name in cohort.causes if name != NO_EVENT]
    if cohort.timed:
        entry, end = cohort.clock.entry_times(cohort.covariates), cohort.origins + cohort.exact_times()
        for table in [life_table(end, happened, entry) for happened in columns]:
            columns.append(table.nelson_aalen(end) - (0 if entry is None else table.nelson_aalen(entry)))
        columns.append(cohort.origins)
    for name in markers:
        values = cohort.measurements[cohort.measurements["marker"] == name]
        scores = ndtri(values["value"].rank() / (len(values) + 1))
        summaries = scores.groupby(values["subject"]).agg(["first", "mean", "last"]).reindex(range(len(cohort)))
        columns += [summaries["mean"].isna().to_numpy(), *summaries.fillna(0).to_numpy().T]
    x = np.array(columns, dtype=float).T
    return (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12)


def _encoded(codings: Sequence[Coding], table: pd.DataFrame) -> Floats:
    return np.hstack([np.empty((len(table), 0)), *(coding.encode(table[coding.name]) for coding in codings)])


def _filled(column: pd.Series, values: Floats) -> pd.Series:
    return pd.Series(np.where(column.isna(), values, column.astype(object)), column.index).infer_objects()
