"""Fitting and predicting for the four families that model the time to an event from values at entry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen, TimeUnit
from cohortwatch.cohort.clock import Clock
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.episodes import Episodes
from cohortwatch.cohort.history import History
from cohortwatch.errors import FitError, SpecError, people
from cohortwatch.formula.design import Design
from cohortwatch.formula.formulas import is_strata, terms
from cohortwatch.models.baseline.ensemble import PooledModels
from cohortwatch.models.baseline.imputation import completed, grade_shares
from cohortwatch.models.baseline.inputs import SurvivalData, studies_of
from cohortwatch.models.baseline.intervals import biopsy_points
from cohortwatch.models.baseline.recalibration import Recalibration, recalibrate
from cohortwatch.models.baseline.spec import BaselineSpec, RegressionSpec
from cohortwatch.models.baseline.unseen_onsets import onset_draws
from cohortwatch.models.cause_designs import CauseDesigns
from cohortwatch.models.contract import Fitter, Summary, risk_table
from cohortwatch.models.imaging import Imaging
from cohortwatch.models.misses import allowing_for_misses, implied_scans
from cohortwatch.models.notes import dating_notes, hazard_notes, sampling_notes
from cohortwatch.numerics.absolute_risk import RiskInterval
from cohortwatch.numerics.arrays import Array, Floats
from cohortwatch.numerics.logistic import fit_multinomial
from cohortwatch.numerics.survival import TIED, cloglog_band
from cohortwatch.parallel import Progress

Spec = TypeVar("Spec", bound=BaselineSpec)
Model = TypeVar("Model")
_BETWEEN = "An event found by biopsy is interval-censored: the fit uses only that it began between two biopsies."


class TimedFit(Frozen, Generic[Spec, Model]):
    """Each family names its own subclass, by which another process can import it.

    follow_up: the time since entry up to which every study has someone under observation.
    spans: with delayed entry or strata, (strata, 2) when each is first and last observed on the `clock`.
    cause_designs: of the competing causes whose formula is not that of `design`.
    by_biopsy: the events that may have happened unseen since the last negative biopsy.
    imaging, accuracies: of the scans that prompt biopsies, which weigh a later risk as negative biopsies do.
    """

    spec: Spec
    summary: Summary
    design: Design
    studies: tuple[str, ...]
    models: tuple[tuple[Model, ...], ...]
    membership: Array
    follow_up: float
    by_biopsy: tuple[str, ...]
    recalibration: Recalibration | None = None
    clock: Clock = Clock()
    cause_designs: dict[str, Design] = {}
    spans: Array | None = None
    imaging: tuple[Imaging, ...] = ()
    accuracies: tuple[Array, ...] = ()

    @property
    def designs(self) -> CauseDesigns:
        return CauseDesigns(self.design, self.cause_designs)

    @property
    def ensemble(self) -> PooledModels[Any]:
        return PooledModels(self.studies, self.models, self.membership)

    def predict(self, history: History, horizons: Sequence[float] = (), bands: bool = True) -> pd.DataFrame:
        """A risk that would end after `follow_up` is NaN; a horizon at which all would is refused."""
        tests = self.summary.sensitivity, self.imaging, self.accuracies
        return allowing_for_misses(self._from_last_biopsy, history, horizons, bands, *tests)

    def _from_last_biopsy(self, history: History, horizons: Sequence[float], bands: bool) -> pd.DataFrame:
        as_of, outcomes = history.rows[["as_of"]].to_numpy(), self.summary.outcomes
        starts = np.where(np.isin(outcomes, self.by_biopsy), history.free_until[:, None], as_of)
        ends = as_of + np.asarray(horizons, float)
        late = ends > self.follow_up * (1 + TIED)
        if len(history) and late.all(axis=0).any():
            raise _past_follow_up(ends[:, late.all(axis=0)].min(), self.follow_up, self.summary.time_unit)
        designs, origins = self.designs, self.clock.origins(history.covariates)[:, None]
        columns = history.columns_at(designs.variables, np.arange(len(history)), history.as_of)
        x = designs.matrix(columns, len(history))
        window = RiskInterval(origins + starts, origins + ends, designs.strata(outcomes, columns, len(history)))
        if self.spans is not None:
            first, last = self.spans[self.design.stratum(columns, len(history))].T[:, :, None]
            late |= (window.ends > last * (1 + TIED)) | ((window.starts[:, :1] + window.ends) / 2 < first)
        scale = np.ones((len(x), len(outcomes)))
        if self.recalibration:
            scale = self.recalibration.scale(self.ensemble, x, len(outcomes))
        risk, variance = self.ensemble.risks(x, window, scale, bands)
        risk[late] = np.nan
        return risk_table(history, horizons, outcomes, risk, *(cloglog_band(risk, variance) if bands else ()))


def _past_follow_up(time: float, follow_up: float, unit: TimeUnit) -> SpecError:
    return SpecError(
        f"The horizon is past follow-up: it ends {time:g} {unit} after entry, and the data behind this model end at "
        f"{follow_up:g} {unit}. Choose a shorter horizon or an earlier start."
    )


@dataclass(frozen=True)
class Learner:
    """learn: from a specification, a sample, a seed and whether this is a refit, to one model.

    report: the fields of a Summary that the family adds.
    """

    kind: type[TimedFit[Any, Any]]
    learn: Callable[[Any, SurvivalData, int, bool], Any]
    report: Callable[[PooledModels[Any], SurvivalData], dict[str, Any]] = lambda ensemble, sample: {}

    @property
    def fitter(self) -> Fitter:
        return Fitter(self.kind, self.fit, case_shares=grade_shares)

    def fit(self, spec: BaselineSpec, cohort: Cohort, seed: int, progress: Progress, start: Any) -> TimedFit[Any, Any]:
        study, studies = studies_of(spec.per_study, cohort)
        _check_options(spec, cohort)
        between, drawn = spec.fits_intervals(cohort), spec.draws_onsets(cohort)
        end = cohort.outcomes["end"].to_numpy(float) if between or drawn else cohort.exact_times()
        episodes = Episodes.of(cohort, end, spec.carried)
        designs = CauseDesigns.learn(
            spec, cohort.causes, episodes.columns, len(episodes.person), start and start.designs
        )
        whole = SurvivalData.of(cohort, designs.design, study, designs.others, episodes, between or drawn)
        by_biopsy = cohort.observation.found_by_test
        if between:
            whole = replace(whole, points={name: biopsy_points(cohort, [name]) for name in by_biopsy})
        onsets = onset_draws(cohort, whole, seed) if drawn else None
        samples = list(completed(spec, whole, seed, onsets, by_biopsy))
        models: list[list[Any]] = [[] for _ in studies]
        for done, (number, draw) in enumerate(np.ndindex(len(studies), len(samples))):
            progress(done / (len(studies) * len(samples)), "Fitting")
            own = samples[draw].take(samples[draw].study == number) if spec.per_study else samples[draw]
            models[number].append(self._learn(spec, own, studies[number], seed + done, start is not None))
        membership = fit_multinomial(whole.x, whole.study, len(studies))
        ensemble: PooledModels[Any] = PooledModels(studies=studies, models=models, membership=membership)
        follow_up = min(end[study == one].max() for one in range(len(studies)))
        recalibration = None
        if isinstance(spec, RegressionSpec) and spec.recalibrate:
            if spec.recalibrate > follow_up * (1 + TIED):
                raise _past_follow_up(spec.recalibrate, follow_up, cohort.about.time_unit)
            recalibration = recalibrate(spec.recalibrate, ensemble, samples)
        summary = Summary(
            outcomes=samples[0].causes,
            time_unit=cohort.about.time_unit,
            subjects=len(cohort),
            events=((whole.cause == 1) & (cohort.outcomes["cause"].to_numpy() == cohort.event)[whole.person]).sum(),
            fits_intervals=between,
            notes=(*_notes(spec, cohort, ensemble), *_never_at_risk(episodes, whole)),
            **({} if start else self.report(ensemble, samples[0])),
        )
        imaging, accuracies = implied_scans(spec, cohort)
        return self.kind(
            spec=spec,
            summary=summary,
            design=whole.design,
            **vars(ensemble),
            follow_up=follow_up,
            by_biopsy=by_biopsy,
            recalibration=recalibration,
            clock=cohort.clock,
            cause_designs=designs.others,
            spans=_spans(whole),
            imaging=imaging,
            accuracies=accuracies,
        )

    def _learn(self, spec: BaselineSpec, sample: SurvivalData, study: str, seed: int, refit: bool) -> Any:
        try:
            if not (sample.cause == 1).any():
                raise FitError(f"Nobody had '{sample.causes[0]}', so there is nothing to model. Check the question.")
            return self.learn(spec, sample, seed, refit)
        except FitError as error:
            raise FitError(_within(study, str(error))) from None


def _check_options(spec: BaselineSpec, cohort: Cohort) -> None:
    stratified = any(is_strata(term) for text in spec.formulas for term in terms(text))
    if isinstance(spec, RegressionSpec) and spec.recalibrate and (cohort.question.origin or spec.carried or stratified):
        raise SpecError("`recalibrate` cannot be combined with `origin`, strata(x) or last(x). Remove one of them.")
    if spec.carried and (spec.imputes or spec.per_study):
        raise SpecError("last(x) cannot be combined with `ungraded`, `diagnosis_lag` or `per_study`. Remove one.")


def _spans(sample: SurvivalData) -> Floats | None:
    if sample.entry is None and not sample.design.strata:
        return None
    stratum = np.zeros_like(sample.cause) if sample.strata is None else sample.strata[:, 0]
    spans = np.full((len(sample.design.stratum_names), 2), [np.inf, -np.inf])
    np.minimum.at(spans[:, 0], stratum, 0 if sample.entry is None else sample.entry)
    np.maximum.at(spans[:, 1], stratum, sample.time)
    return spans


def _never_at_risk(episodes: Episodes, sample: SurvivalData) -> list[str]:
    count = 0 if sample.entry is None else int(np.sum(episodes.last & (episodes.start >= episodes.stop)))
    return [f"Never at risk, their follow-up ending when it begins: {people(count)}."] if count else []


def _within(study: str, sentence: str) -> str:
    return f"Study {study}. {sentence}" if study else sentence


def _dating_notes(spec: BaselineSpec, cohort: Cohort) -> list[str]:
    if spec.draws_onsets(cohort):
        return [f"Which biopsies missed an event, and when it began, was imputed {spec.imputations} times."]
    return [_BETWEEN] if spec.fits_intervals(cohort) else dating_notes(cohort)


def _notes(spec: BaselineSpec, cohort: Cohort, ensemble: PooledModels[Any]) -> tuple[str, ...]:
    notes = sampling_notes(cohort) + _dating_notes(spec, cohort) + hazard_notes(spec, cohort)
    notes += [
        f"{cohort.about.name(name)} counts as evidence of an event that has begun. The ratio for last({name}) is only "
        "what a score adds before then."
        for name in (cohort.scans.names if cohort.scans else ())
        if name in spec.carried
    ]
    if spec.ungraded:
        notes.append(
            f"The grade of {(cohort.outcomes['cause'] == spec.ungraded).sum()} diagnoses ('{spec.ungraded}') was "
            f"imputed {spec.imputations} times, as missing at random."
        )
    if spec.diagnosis_lag:
        notes.append(
            f"Diagnoses were moved back by a random time of up to {spec.diagnosis_lag:g} {cohort.about.time_unit}."
        )
    for study, models in zip(ensemble.studies, ensemble.models, strict=True):
        said = [note for model in models for note in model.notes]
        for note in dict.fromkeys(said):
            often = "" if said.count(note) == len(models) else f" ({said.count(note)} of {len(models)} imputations.)"
            notes.append(_within(study, note + often))
    return tuple(notes)
