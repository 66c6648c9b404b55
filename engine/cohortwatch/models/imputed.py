"""A model of any family under multiple imputation of its covariates: a fit for each, pooled by Rubin's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import people
from cohortwatch.models.contract import (
    IMPUTED,
    Z95,
    DiscountsValues,
    EndsWithFollowUp,
    Estimate,
    Fitter,
    Matrix,
    Summary,
)
from cohortwatch.models.imaging import Imaging
from cohortwatch.models.missing import Coding, Imputer, completed_for_fitting
from cohortwatch.models.registry import FAMILIES, AnyFit, AnySpec, fit_model
from cohortwatch.models.rubin import pooled, pooled_covariance, rubin
from cohortwatch.models.spec import ModelSpec
from cohortwatch.numerics.arrays import Floats
from cohortwatch.parallel import Progress, part_of

# A refit needs no intervals, for which most imputations are made.
MOST_IN_A_REFIT = 3
_EDGE = 1e-9


class ImputedFit(Frozen):
    """members: a fit to each completed cohort; one, if nothing was missing. New people may have blanks either way."""

    spec: AnySpec
    summary: Summary
    imputer: Imputer
    members: tuple[AnyFit, ...]

    @property
    def follow_up(self) -> float:
        return min(fit.follow_up if isinstance(fit, EndsWithFollowUp) else np.inf for fit in self.members)

    def predict(self, history: History, horizons: Sequence[float] = (), bands: bool = True) -> pd.DataFrame:
        """The mean risk. A band adds the spread between imputations, on the log-odds scale."""
        tables = [fit.predict(completed, horizons, bands) for fit, completed in self._pairs(history)]
        risk, lower, upper = np.stack([table[["risk", "lower", "upper"]].to_numpy(float).T for table in tables], 1)
        log_odds, low, high = (logit(values.clip(_EDGE, 1 - _EDGE)) for values in (risk, lower, upper))
        between = rubin(log_odds, np.zeros_like(log_odds))[1]
        below, above = (np.sqrt(((side - log_odds) ** 2).mean(axis=0) + Z95**2 * between) for side in (low, high))
        mean, centre = risk.mean(axis=0), log_odds.mean(axis=0)
        lower, upper = np.minimum(expit(centre - below), mean), np.maximum(expit(centre + above), mean)
        imputed = self.imputed(history).repeat(len(mean) // max(len(history), 1))
        return tables[0].assign(risk=mean, lower=lower, upper=upper, **{IMPUTED: imputed})

    def imputed(self, history: History) -> Any:
        blanks = self.imputer.blanks(history.covariates)
        patterns, which = np.unique(blanks.to_numpy(bool), axis=0, return_inverse=True)
        return np.array([", ".join(blanks.columns[pattern]) for pattern in patterns], dtype=object)[which.ravel()]

    def one_imputation(self, cohort: Cohort) -> tuple[Any, Cohort]:
        return self.members[0], self._completed(cohort, 1)[0]

    def _completed(self, cohort: Cohort, count: int) -> list[Cohort]:
        tables = completed_for_fitting(self.imputer.codings, cohort, self.spec.marker_names, count, seed=1)
        return [replace(cohort, covariates=table) for table in tables]

    def _pairs(self, history: History) -> Iterator[tuple[Any, History]]:
        if not self.imputer.blanks(history.covariates).to_numpy().any():
            return ((fit, history) for fit in self.members)
        histories = (replace(history, covariates=table) for table in self.imputer.completed(history.covariates))
        return zip(cycle(self.members), histories)


class ImputedCurves(ImputedFit):
    """Of a family that plans biopsies."""

    def curves(self, history: History, times: Floats) -> Floats:
        return np.mean([fit.curves(completed, times) for fit, completed in self._pairs(history)], axis=0)

    def trajectories(self, history: History, times: Floats) -> pd.DataFrame:
        tables = [fit.trajectories(completed, times) for fit, completed in self._pairs(history)]
        curves = ["fitted", "lower", "upper"]
        return tables[0].assign(**{name: np.mean([table[name] for table in tables], axis=0) for name in curves})

    def discounted(self, history: History) -> pd.DataFrame:
        fit, completed = next(self._pairs(history))
        nothing = history.measurements[["row", "marker", "time", "value"]].iloc[:0].assign(old=False)
        return fit.discounted(completed) if isinstance(fit, DiscountsValues) else nothing

    def at_sensitivity(self, sensitivity: float) -> Self:
        members = tuple(fit.at_sensitivity(sensitivity) for fit in self.members)
        return self.model_copy(update={"members": members, "summary": members[0].summary})

    def imaging_of(self, name: str) -> Imaging:
        return self.members[0].imaging_of(name)

    def score_chances(self, history: History, name: str) -> Floats:
        return np.mean([fit.score_chances(completed, name) for fit, completed in self._pairs(history)], axis=0)

    def recalibrated(self, cohort: Cohort) -> Self:
        cohorts = self._completed(cohort, len(self.members))
        members = [fit.recalibrated(completed) for fit, completed in zip(self.members, cycle(cohorts))]
        return self.model_copy(update={"members": tuple(members), "summary": _pooled([fit.summary for fit in members])})


def fitter_for(family: str) -> Fitter:
    kind = ImputedCurves if FAMILIES[family].spec.plans_biopsies else ImputedFit
    return Fitter(kind, partial(_fit, kind))


def _fit(kind: type[ImputedFit], spec: ModelSpec, cohort: Cohort, seed: int, progress: Progress, start: Any) -> Any:
    names = sorted((spec.columns | {cohort.question.origin}) & set(cohort.covariates))
    codings = [Coding.learn(name, cohort.covariates[name]) for name in names]
    count = min(spec.imputations, MOST_IN_A_REFIT) if start else spec.imputations
    tables = completed_for_fitting(codings, cohort, [*spec.marker_names, *spec.carried], count, seed)
    plain = spec.model_copy(update={"impute": False})
    members = []
    for number, table in enumerate(tables):
        steps = part_of(progress, number / len(tables), (number + 1) / len(tables))
        members.append(fit_model(plain, replace(cohort, covariates=table), seed, steps, start and start.members[0]))
    summary = _pooled([member.summary for member in members])
    summary = summary.model_copy(update={"notes": (*_notes(spec, cohort, names), *summary.notes)})
    imputer = Imputer.learn(codings, tables, spec.imputations, seed)
    spec = spec.model_copy(update={"markers": members[0].spec.markers})
    return kind(spec=spec, summary=summary, imputer=imputer, members=tuple(members))


def _pooled(summaries: list[Summary]) -> Summary:
    """A term that selection dropped from a fit counts there as zero. There is no pooled likelihood."""
    if len(summaries) == 1:
        return summaries[0]
    by_name = [{(row.part, row.term): row for row in summary.estimates} for summary in summaries]
    names = dict.fromkeys(name for rows in by_name for name in rows)
    estimates = []
    for part, term in names:
        rows = [rows.get((part, term), Estimate(part=part, term=term, estimate=0, se=0)) for rows in by_name]
        estimates.append(_pooled_estimate(rows))
    notes = dict.fromkeys(note for summary in summaries for note in summary.notes)
    update: dict[str, Any] = {
        "estimates": tuple(estimates),
        "log_likelihood": None,
        "diagnostics": {},
        "notes": tuple(notes),
    }
    return summaries[0].model_copy(update=update | _pooled_matrices(summaries, by_name) | {"quantiles": ()})


def _pooled_matrices(summaries: list[Summary], by_name: list[dict[tuple[str, str], Estimate]]) -> dict[str, Any]:
    """Each is given only if every fit has it for the same terms."""

    def alike(matrices: list[Any]) -> bool:
        return all(matrix and matrix.names == matrices[0].names for matrix in matrices)

    pooled_ones: dict[str, Any] = {"covariance": None, "effects": None}
    covariances: list[Any] = [summary.covariance for summary in summaries]
    effects: list[Any] = [summary.effects for summary in summaries]
    if alike(covariances) and (names := covariances[0].names):
        estimates = np.array([[rows[name].estimate for name in names] for rows in by_name])
        pooled_ones["covariance"] = Matrix.of(names, pooled_covariance(estimates, [one.values for one in covariances]))
    if alike(effects):
        pooled_ones["effects"] = Matrix.of(effects[0].names, np.mean([one.values for one in effects], axis=0))
    return pooled_ones


def _pooled_estimate(rows: list[Estimate]) -> Estimate:
    """On the log scale where the fits' own intervals are symmetric on it, as those of an SD are."""
    estimate, se, lower, upper = np.array([[row.estimate, row.se, row.lower, row.upper] for row in rows]).T
    result = pooled(rows[0].part, rows[0].term, estimate, se**2)
    is_logged = (lower > 0).all() and np.allclose(lower * upper, estimate**2, rtol=1e-9, atol=0)
    return Estimate.log_wald(result.part, result.term, result.estimate, result.se) if is_logged else result


def _notes(spec: ModelSpec, cohort: Cohort, names: list[str]) -> list[str]:
    blanks = cohort.covariates[names].isna()
    marked = "A risk that rests on an imputed value is marked, and its band allows for it."
    if not blanks.to_numpy().any():
        return [f"No covariate is missing here; a new person's would be imputed. {marked}"]
    counts = ", ".join(f"{cohort.about.name(str(name))} for {count:,}" for name, count in blanks.sum().items() if count)
    return [
        f"Imputed {spec.imputations} times, as missing at random, for {people(int(blanks.any(axis=1).sum()))}: "
        f"{counts}. Intervals follow Rubin's rules. {marked}"
    ]
