"""Comparing fits by their likelihoods: AIC, and the likelihood ratio test of nested models."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.observation import PERFECT
from cohortwatch.errors import listing
from cohortwatch.formula import formulas
from cohortwatch.formula.design import learn_design
from cohortwatch.models.contract import Fit
from cohortwatch.models.inference import effect_correlations, of_an_event
from cohortwatch.numerics.linear_algebra import whitening

COLUMNS = ["people", "events", "parameters", "log_likelihood", "aic", "aic_difference", "against", "lr", "df", "p"]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fit, and the people whom it was fitted to."""

    fit: Fit
    cohort: Cohort

    @property
    def aic(self) -> float:
        return self.fit.summary.diagnostics.get("AIC", np.nan)

    @property
    def parameters(self) -> float:
        """Those that AIC counts; a smoothed baseline hazard counts by its effective number."""
        summary = self.fit.summary
        return np.nan if summary.log_likelihood is None else round(self.aic / 2 + summary.log_likelihood, 6)

    @property
    def _kind(self) -> tuple[object, ...]:
        summary = self.fit.summary
        return *self.fit.spec.likelihood_of, summary.fits_intervals, summary.assumed_sensitivity or PERFECT

    def has_the_data_of(self, other: "Candidate") -> bool:
        """Whether the two likelihoods are of the same values, of the same people."""
        own, theirs = self.cohort, other.cohort
        if np.isnan(self.aic + other.aic) or self._kind != other._kind:
            return False
        markers = self.fit.spec.marker_names
        values = [one.measurements.loc[one.measurements["marker"].isin(markers), "value"] for one in (own, theirs)]
        return own.outcomes.equals(theirs.outcomes) and own.clock == theirs.clock and np.array_equal(*values)

    def lies_within(self, other: "Candidate") -> bool:
        """Whether its terms are among the other's or, for covariates, follow from them as age does from ns(age, 3)."""
        own, theirs = ({(row.part, row.term) for row in one.fit.summary.estimates} for one in (self, other))
        extra = own - theirs
        at_entry = formulas.variables(self.fit.spec.covariates) | formulas.variables(other.fit.spec.covariates)
        if not extra or not at_entry <= set(other.cohort.covariates):
            return not extra
        covariates, size = other.cohort.covariates, len(other.cohort)
        small, large = (learn_design(one.fit.spec.covariates, covariates, size) for one in (self, other))
        if not all(of_an_event(part, self.fit.summary) and term in small.names for part, term in extra):
            return False
        x = np.c_[np.ones(size), large.matrix(covariates, size)]
        return not whitening(np.c_[x, small.matrix(covariates, size)])[1][x.shape[1] :].any()


def likelihood_table(candidates: Mapping[str, Candidate]) -> tuple[pd.DataFrame, list[str]]:
    """COLUMNS by model, and notes. `aic_difference` is from the first model with the same data.

    `lr`, twice the gain in log-likelihood, is taken `against` the nearest earlier model that is nested with this one,
    and referred to chi-squared on `df` degrees of freedom (Wilks, Ann Math Stat 1938).
    """
    lines: dict[str, dict[str, object]] = {}
    earlier: dict[str, Candidate] = {}
    notes = []
    for name, model in candidates.items():
        summary = model.fit.summary
        alike = {other: one for other, one in earlier.items() if model.has_the_data_of(one)}
        line = [summary.subjects, summary.events, model.parameters, summary.log_likelihood, model.aic]
        lines[name] = dict(zip(COLUMNS, [*line, model.aic - next(iter(alike.values()), model).aic], strict=False))
        for other, one in reversed(alike.items()):
            if test := _ratio_test(model, one):
                lines[name] |= {"against": other} | test
                if len(effect_correlations(model.fit.summary)) != len(effect_correlations(one.fit.summary)):
                    notes.append(f"The test of '{name}' is of a variance at its bound of zero, so its p is too large.")
                break
        if not alike and not np.isnan(model.aic) and any(not np.isnan(one.aic) for one in earlier.values()):
            notes.append(
                f"The likelihood of '{name}' is not of the same people and values as those before it, or is of another "
                "kind, so its AIC cannot be set against theirs."
            )
        if not any(model.has_the_data_of(one) for one in candidates.values() if one is not model):
            lines[name]["aic_difference"] = np.nan
        earlier[name] = model
    if without := [name for name, model in candidates.items() if np.isnan(model.aic)]:
        notes.append(f"No AIC for {listing(without)}: only a single fit by likelihood, with nothing imputed, has one.")
    table = pd.DataFrame.from_dict(lines, orient="index").reindex(columns=COLUMNS)
    return table.astype({"log_likelihood": float, "against": object}), notes


def _ratio_test(one: Candidate, other: Candidate) -> dict[str, float] | None:
    small, large = sorted((one, other), key=lambda model: model.parameters)
    if not (one.fit.spec.tests_by_likelihood and other.fit.spec.tests_by_likelihood and small.lies_within(large)):
        return None
    df = large.parameters - small.parameters
    if df % 1:
        df = _count(large) - _count(small)
    gain = max(2 * (float(large.fit.summary.log_likelihood or 0) - float(small.fit.summary.log_likelihood or 0)), 0)
    return {"lr": gain, "df": df, "p": chdtrc(df, gain)} if df > 0 else None


def _count(model: Candidate) -> int:
    """The parameters other than those of a baseline hazard."""
    effects = len(effect_correlations(model.fit.summary))
    return len(model.fit.summary.estimates) + effects * (effects - 1) // 2
