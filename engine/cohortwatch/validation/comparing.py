"""Several models side by side on the same people, and one model within groups of people."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cohortwatch.analysis.file import Analysis
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.groups import groups_of
from cohortwatch.errors import SpecError
from cohortwatch.numerics.arrays import Floats
from cohortwatch.validation import metrics as measures
from cohortwatch.validation.folds import MOST_SITES
from cohortwatch.validation.optimism import corrected
from cohortwatch.validation.result import Run, Validation
from cohortwatch.validation.sample import LandmarkWindow, ScoredSample, in_common, samples_at, windows_of
from cohortwatch.validation.scoring import curve_tables, measure, metrics_table
from cohortwatch.validation.sites import site_tables

PAIRED = ("auc", "brier", "c_index")
_HOW_FITTED = {"method", "inference"}
FLAG_EVERYONE, FLAG_NOBODY = "Act for everyone", "Act for nobody"


def comparable(one: Run, other: Run) -> bool:
    """Whether two runs were validated on the same cohort, question and folds, at some same times."""
    if not (one.validation and other.validation) or one.validation.method != other.validation.method:
        return False
    keys = [{window.key for window in windows_of(own.metrics)} for own in (one.validation, other.validation)]
    method = one.validation.method
    return _scheme(one.analysis, method) == _scheme(other.analysis, method) and bool(keys[0] & keys[1])


def same_but_for_method(one: Run, other: Run) -> bool:
    """Whether two runs fit one model in different ways, such as jointly and in two stages, or by Bayes."""
    own, theirs = (run.analysis.model for run in (one, other))
    return own != theirs and own.model_dump(exclude=_HOW_FITTED) == theirs.model_dump(exclude=_HOW_FITTED)


def _scheme(analysis: Analysis, method: str) -> tuple[object, ...]:
    plan, seed = analysis.plan, analysis.seed
    assert plan is not None
    folds = {"k-fold": (plan.folds, seed), "split": (plan.test_share, seed), "by-site": ()}
    # A model that imputes a grade counts more people as cases than one that does not.
    ungraded = analysis.model.imputed_event
    scored = (analysis.external or analysis.cohort).model_copy(update={"origin": ""})
    return scored, ungraded, (plan.site, *folds[method]) if method in folds else None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Validations by name, the one in question first, and the cohort that they were scored on."""

    given: Mapping[str, Validation]
    cohort: Cohort

    @cached_property
    def windows(self) -> list[LandmarkWindow]:
        """Those that every model has."""
        first, *others = (windows_of(one.metrics) for one in self.given.values())
        return [window for window in first if all(window.key in {one.key for one in own} for own in others)]

    @cached_property
    def _own_samples(self) -> dict[str, list[ScoredSample]]:
        return {name: samples_at(one.risks, self.cohort, self.windows) for name, one in self.given.items()}

    @cached_property
    def _shared_samples(self) -> dict[str, list[ScoredSample]]:
        by_window = [in_common(list(samples)) for samples in zip(*self._own_samples.values(), strict=True)]
        return {name: [samples[n] for samples in by_window] for n, name in enumerate(self.given)}

    @cached_property
    def validations(self) -> dict[str, Validation]:
        """As given, except that a model that scored people whom another did not is scored again without them."""
        return {name: self._on_shared_people(name) for name in self.given}

    @property
    def narrowed(self) -> bool:
        return any(self.validations[name] is not one for name, one in self.given.items())

    def samples(self, window: LandmarkWindow) -> dict[str, ScoredSample]:
        position = [one.key for one in self.windows].index(window.key)
        return {name: samples[position] for name, samples in self._shared_samples.items()}

    def differences(self, window: LandmarkWindow) -> pd.DataFrame:
        """The first model less each `other`, by `metric`: `estimate`, `lower`, `upper` and `p`."""
        (_, own), *others = ((name, self._measures(name, window)) for name in self.given)
        lines = [
            (name, metric, *(gap := own[metric] - theirs[metric]).confidence_interval(), gap.p_value)
            for name, theirs in others
            for metric in PAIRED
            if metric in own and metric in theirs
        ]
        return pd.DataFrame(lines, columns=["other", "metric", "estimate", "lower", "upper", "p"])

    def usual_cutoff(self, window: LandmarkWindow) -> float:
        """One half; or the first model's average risk, where a half would flag next to nobody."""
        risk = next(iter(self.samples(window).values())).risk
        return float(risk.mean()) if len(risk) and np.quantile(risk, 0.98) < 0.5 else 0.5

    def can_judge(self, window: LandmarkWindow) -> bool:
        first = next(iter(self.samples(window).values()))
        return bool(len(first) and first.weights.reached)

    def risk_samples(self, window: LandmarkWindow) -> dict[str, ScoredSample]:
        """Those of the models that give risks, and not only ranks."""
        if samples := {name: one for name, one in self.samples(window).items() if not self.given[name].ranks_only}:
            return samples
        raise SpecError("This needs risks, and these scores are judged by their ranks only.")

    def decision_curves(
        self, window: LandmarkWindow, thresholds: Floats | None = None, bands: bool = False
    ) -> pd.DataFrame:
        """`net_benefit` by `model` and `threshold`, by default as far as the first model's risks reach.

        With `bands`, its 95% confidence limits too, `lower` and `upper`.
        """
        samples = self.risk_samples(window)
        first = next(iter(samples.values()))
        if thresholds is None:
            thresholds = np.linspace(0, min(np.quantile(first.risk, 0.98), 0.8), 51)
        policies = {name: (one.risk, one.weights) for name, one in samples.items()}
        policies[FLAG_EVERYONE] = np.ones(len(first)), first.weights
        policies[FLAG_NOBODY] = np.full(len(first), -1.0), first.weights
        curves = []
        for name, (risk, weights) in policies.items():
            curve = {
                "threshold": thresholds,
                "model": name,
                "net_benefit": measures.net_benefit(risk, weights, thresholds),
            }
            if bands:
                curve["lower"], curve["upper"] = measures.net_benefit_limits(risk, weights, thresholds)
            curves.append(pd.DataFrame(curve))
        return pd.concat(curves, ignore_index=True)

    def by_group(self, window: LandmarkWindow, column: str) -> pd.DataFrame:
        """The metrics of each `model` within each `group` of a column."""
        groups = groups_of(self.cohort, column)
        tables = [
            self.given[name]
            .meaningful(metrics_table([window], [sample.take(groups.codes[sample.subject] == code)]))
            .assign(model=name, group=group)
            for code, group in enumerate(groups.categories)
            for name, sample in self.samples(window).items()
        ]
        return pd.concat(tables, ignore_index=True)

    def pooled(self, window: LandmarkWindow, column: str) -> pd.DataFrame:
        """Each `model`'s metrics pooled over the groups of a column, with their heterogeneity."""
        groups = groups_of(self.cohort, column, MOST_SITES)
        tables = [site_tables([window], [sample], groups)["pooled"] for sample in self.samples(window).values()]
        named = zip(self.given.items(), tables, strict=True)
        return pd.concat([one.meaningful(table).assign(model=name) for (name, one), table in named])

    def _measures(self, name: str, window: LandmarkWindow) -> dict[str, measures.Measure]:
        found = measure(self.samples(window)[name], ranked=bool(np.isfinite(window.as_of)))
        if (table := self.given[name].tables.get("optimism")) is not None:
            for metric, optimism in window.lines_of(table)[["metric", "optimism"]].to_numpy():
                if metric in found:
                    found[metric] = replace(found[metric], estimate=found[metric].estimate - optimism)
        kept = self.given[name].meaningful(pd.DataFrame({"metric": list(found)}))
        return {metric: found[metric] for metric in kept["metric"]}

    def _on_shared_people(self, name: str) -> Validation:
        given, samples = self.given[name], self._shared_samples[name]
        if all(own is shared for own, shared in zip(self._own_samples[name], samples, strict=True)):
            return given
        metrics, tables = metrics_table(self.windows, samples), given.tables | curve_tables(self.windows, samples)
        if "optimism" in tables:
            metrics, tables["optimism"] = corrected(metrics, tables["optimism"].drop(columns=["apparent", "corrected"]))
        return replace(given, metrics=metrics, tables=tables).as_far_as_it_goes()
