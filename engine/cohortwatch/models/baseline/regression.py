"""Proportional hazards for each cause: cause-specific (Cox) or of the subdistribution (Fine-Gray)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from cohortwatch.base import Frozen
from cohortwatch.errors import FitError, SpecError, listing
from cohortwatch.models.baseline.ensemble import PooledModels
from cohortwatch.models.baseline.inputs import SurvivalData
from cohortwatch.models.baseline.intervals import Piecewise, Ratios
from cohortwatch.models.baseline.selection import eliminate
from cohortwatch.models.baseline.spec import RegressionSpec
from cohortwatch.models.baseline.time_at_risk import TimeAtRisk
from cohortwatch.models.contract import Matrix
from cohortwatch.models.rubin import pooled, pooled_covariance
from cohortwatch.numerics import absolute_risk
from cohortwatch.numerics.absolute_risk import Hazards, RiskInterval
from cohortwatch.numerics.arrays import Array, Floats, Ints, Mask
from cohortwatch.numerics.interval_likelihood import IntervalLikelihood
from cohortwatch.numerics.linear_algebra import independent
from cohortwatch.numerics.partial_likelihood import Evaluation, Maximum, PartialLikelihood, Profiled, maximise
from cohortwatch.numerics.survival import TIED, reached, running, stacked

KNOTS = 128
MOST_INTERVAL_STRATA = 50
_NUDGE = 1e-4
_ROWS_FOR_A_MEDIAN = 5000
# The hazard of one event where nobody was at risk. The band then reaches to one.
_UNOBSERVED = 10.0


class Proportional(Ratios):
    """hazard, variance, mean: running sums, from zero and then at each of `times`, of the steps of the baseline hazard
    (at `centre`), of their squares, and of each step times its risk set's mean covariates.
    width: with strata, that of each one's stretch of `times` (see `stacked`).
    at_risk: None in a refit, which gives no bands, and in a fit that was saved without it.
    """

    times: Array
    hazard: Array
    variance: Array
    mean: Array
    width: float | None = None
    at_risk: TimeAtRisk | None = None

    def baseline(self, times: Floats, stratum: Ints | None) -> Floats:
        """Breslow's cumulative baseline hazard at `times` (n or 1, m)."""
        total = self.hazard[self._steps(times, stratum)]
        return total if self.width is None else total - self.hazard[self._steps(np.array([[-np.inf]]), stratum)]

    def log_variance(self, x: Floats, start: Floats, ends: Floats, stratum: Ints | None) -> Floats:
        """(n, k) variances of the log of the hazard that accrues from `start` (n,) to `ends` (n, k)."""
        first, last = self._steps(start[:, None], stratum), self._steps(ends, stratum)
        hazard = self.hazard[last] - self.hazard[first]
        slope = self.centred(x)[:, None] * hazard[:, :, None] - (self.mean[last] - self.mean[first])
        variance = self.variance[last] - self.variance[first] + (slope @ self.covariance * slope).sum(axis=2)
        return np.divide(variance, hazard**2, out=np.zeros_like(variance), where=hazard > 0)

    def one_event(self, x: Floats, start: Floats, ends: Floats, stratum: Ints | None) -> Floats:
        """(n, k) the hazard that one event would add in a window without any; zero in any other."""
        first, last = self._steps(start[:, None], stratum), self._steps(ends, stratum)
        at_risk = self.at_risk.mean_at_risk(start, ends, stratum) if self.at_risk else self._at_next(last, stratum)
        ratio = self.ratio(x)[:, None]
        hazard = np.divide(ratio, at_risk, out=np.full(at_risk.shape, _UNOBSERVED), where=at_risk * _UNOBSERVED > ratio)
        return hazard * ((first == last) & (ends > start[:, None]))

    def _at_next(self, steps: Ints, stratum: Ints | None) -> Floats:
        """The weighted size of the risk set at the event after so many `steps`, or else at the last; zero if none."""
        before_all, after_all = (self._steps(np.array([[time]]), stratum) for time in (-np.inf, np.inf))
        step = np.minimum(steps + 1, after_all)
        squares, total = (sums[step] - sums[step - 1] for sums in (self.variance, self.hazard))
        return np.divide(total, squares, out=np.zeros(step.shape), where=(step > before_all) & (squares > 0))

    def _steps(self, times: Floats, stratum: Ints | None) -> Ints:
        if self.width is None or stratum is None:
            return reached(self.times, times)
        return np.searchsorted(self.times, stacked(times * (1 + TIED), stratum[:, None], self.width), "right")


class Regression(Frozen):
    causes: tuple[Proportional | Piecewise, ...]
    subdistribution: bool
    knots: Array
    notes: tuple[str, ...] = ()

    def risks(self, x: Floats, window: RiskInterval, scale: Floats) -> Floats:
        hazards = self._hazards(x, scale, window)
        if self.subdistribution:
            return absolute_risk.from_subdistribution(hazards, window)
        return absolute_risk.from_cause_specific(hazards, self.knots, window)

    def variances(self, x: Floats, window: RiskInterval, scale: Floats) -> Floats:
        """By the delta method, with each cause's error taken as a factor on its hazard throughout the window."""
        risks = self.risks(x, window, scale)
        total = np.zeros_like(risks)
        for position, (cause, nudge) in enumerate(zip(self.causes, np.eye(len(self.causes)) * _NUDGE, strict=True)):
            slope = (self.risks(x, window, scale * (1 + nudge)) - risks) / _NUDGE
            own = x, window.starts[:, position], window.ends, window.stratum(position)
            total += slope**2 * cause.log_variance(*own)[:, :, None]
            if isinstance(cause, Proportional) and not risks[:, :, position].all():
                total[:, :, position] += (scale[:, position, None] * cause.one_event(*own)) ** 2
        return total

    def _hazards(self, x: Floats, scale: Floats, window: RiskInterval) -> Hazards:
        ratios = (np.stack([cause.ratio(x) for cause in self.causes], axis=1) * scale)[:, None]

        def hazards(times: Floats) -> Floats:
            baselines = [cause.baseline(times, window.stratum(c)) for c, cause in enumerate(self.causes)]
            return ratios * np.stack(np.broadcast_arrays(*baselines), axis=2)

        return hazards


def risk_sets(sample: SurvivalData, code: int, subdistribution: bool) -> PartialLikelihood:
    """Of a sample that is cut down to that cause."""
    event = sample.cause == code
    competing = (sample.cause > 0) & ~event if subdistribution else None
    return PartialLikelihood(sample.time, event, competing, sample.entry, sample.strata, sample.heavy_ties)


def interval_likelihood(sample: SurvivalData, code: int) -> IntervalLikelihood:
    assert sample.person is not None
    strata = len(sample.design.stratum_names)
    if strata > MOST_INTERVAL_STRATA:
        raise SpecError(f"An event found by biopsy may have {MOST_INTERVAL_STRATA} strata, not {strata}. Group them.")
    entry, stratum = _entries_and_strata(sample)
    points = sample.points[sample.causes[code - 1]]
    return IntervalLikelihood(points, sample.person, entry, sample.time, sample.cause == code, stratum, strata)


def _entries_and_strata(sample: SurvivalData) -> tuple[Floats, Ints]:
    entry = np.zeros(len(sample.time)) if sample.entry is None else sample.entry
    return entry, np.zeros_like(sample.cause) if sample.strata is None else sample.strata


def _time_at_risk(sample: SurvivalData, ratio: Floats) -> TimeAtRisk:
    entry, stratum = _entries_and_strata(sample)
    return TimeAtRisk.of(entry, sample.time, ratio, stratum, len(sample.design.stratum_names))


def _strata_without_events(sample: SurvivalData, code: int) -> list[str]:
    if sample.strata is None or not (event := sample.cause == code).any():
        return []
    names = np.array(sample.design.stratum_names)
    everyone, events = (np.bincount(strata, minlength=len(names)) for strata in (sample.strata, sample.strata[event]))
    if not len(spared := names[(everyone > 0) & (events == 0)]):
        return []
    return [
        f"Nobody had '{sample.causes[code - 1]}' in the stratum of {listing(spared)}, so its risk there is given as "
        "zero. Go by the upper limit of the band."
    ]


def learn(spec: RegressionSpec, sample: SurvivalData, seed: int, refit: bool) -> Regression:
    subdistribution = spec.family == "fine-gray"
    standardised = Standardised.of(sample.x)
    causes: list[Proportional | Piecewise] = []
    notes = []
    for code in range(1, len(sample.causes) + 1):
        own, first = sample.for_cause(code)
        columns = standardised.part(first, own.x.shape[1])
        if own.causes[code - 1] in own.points and (own.cause == code).any():
            likelihood = interval_likelihood(own, code)
            used, best, said = _estimate(spec, own, code, likelihood, columns.z, refit)
            causes.append(columns.piecewise(likelihood.edges, used, best).model_copy(update={"first_column": first}))
            notes += said
            continue
        sets = risk_sets(own, code, subdistribution)
        used, best, said = _estimate(spec, own, code, sets, columns.z, refit)
        if sample.heavy_ties and not subdistribution:
            steps = sets.hazard_among_ties(best.at, (own.cause > 0) & ~sets.event)
            best = replace(best, at=replace(best.at, hazard=steps))
        model = columns.model(sets, used, best, refit)
        at_risk = None if refit else _time_at_risk(own, model.ratio(own.x))
        layout = {"first_column": first, "width": None if own.strata is None else sets.width, "at_risk": at_risk}
        causes.append(model.model_copy(update=layout))
        notes += said + _strata_without_events(own, code)
    knots = absolute_risk.time_grid(sample.time[sample.cause > 0], KNOTS)
    return Regression(causes=tuple(causes), subdistribution=subdistribution, knots=knots, notes=tuple(notes))


def estimable(sets: Profiled, z: Floats) -> tuple[Mask, Evaluation]:
    """The columns that are neither constant nor a combination of others, and the likelihood without any effect."""
    null = sets.evaluate(z, np.zeros(z.shape[1]))
    return independent(null.information), null


def maximise_over(used: Mask, sets: Profiled, z: Floats, null: Evaluation) -> Maximum:
    return maximise(sets, z, at=null) if used.all() else maximise(sets, z.compress(used, axis=1))


def _estimate(
    spec: RegressionSpec, sample: SurvivalData, code: int, sets: Profiled, z: Floats, refit: bool
) -> tuple[Mask, Maximum, list[str]]:
    cause, names = sample.causes[code - 1], np.array(sample.design.names)
    used, null = estimable(sets, z)
    notes = [] if sets.event.any() else [f"Nobody had '{cause}', so its risk is given as zero."]
    if not notes and not used.all():
        notes.append(
            f"Left out for '{cause}', being constant or a combination of other terms: {listing(names[~used])}."
        )
    if code > 1 and sets.event.sum() < 2 * used.sum():
        notes.append(f"'{cause}' has too few events ({sets.event.sum()}), so its hazard is the same for everyone.")
        used[:] = False
    best = maximise_over(used, sets, z, null)
    if spec.selection != "none":
        used, best, dropped = eliminate(spec.selection, sample.design, sets, z, used, best)
        notes.append(f"Selection for '{cause}' dropped {listing(sorted(dropped), 50) or 'nothing'}.")
    # One study among several, or a competing event, may have too few events for a term that the model needs.
    # So may a fold: kept, the term would give those held out a risk of exactly zero or one.
    essential = code == 1 and not spec.per_study and not refit
    while best.infinite.any():
        terms = listing(names[used][best.infinite])
        if essential:
            raise FitError(
                f"Separation: {terms} splits those with '{cause}' from those without it, so its hazard ratio is zero "
                "or infinite. Merge a rare category with another, correct an impossible value, or leave the term out."
            )
        notes.append(f"Left out for '{cause}', whose few events it separates completely: {terms}.")
        used[np.flatnonzero(used)[best.infinite]] = False
        best = maximise(sets, z.compress(used, axis=1))
    return used, best, notes


@dataclass(frozen=True)
class Standardised:
    """The standardised columns, and the way back to the user's units."""

    z: Floats
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, x: Floats) -> "Standardised":
        # One wild value could put the mean so far from everyone else that their hazard ratios overflow.
        centre = np.median(x[:: 1 + len(x) // _ROWS_FOR_A_MEDIAN], axis=0)
        z = x - centre
        mean = np.ones(len(z)) @ z / len(z)
        spread = np.sqrt(np.maximum(np.einsum("ij,ij->j", z, z) / len(z) - mean**2, 0))
        scale = np.where(spread > 1e-10 * np.abs(centre), spread, 1.0)
        z /= scale
        return cls(z, centre, scale)

    def part(self, first: int, count: int) -> "Standardised":
        own = slice(first, first + count)
        return Standardised(np.ascontiguousarray(self.z[:, own]), self.centre[own], self.scale[own])

    def piecewise(self, edges: Floats, used: Mask, best: Maximum) -> Piecewise:
        log_rates, place = best.at.hazard, np.eye(len(used))[used] / self.scale
        back = np.eye(len(log_rates) + len(place), len(log_rates) + len(used))
        back[len(log_rates) :, len(log_rates) :] = place
        covariance = back.T @ np.linalg.pinv(best.at.mean, hermitian=True) @ back
        return Piecewise(
            centre=self.centre,
            coefficients=best.beta @ place,
            covariance=covariance[len(log_rates) :, len(log_rates) :],
            used=used,
            log_likelihood=best.at.log_likelihood,
            edges=edges,
            rates=np.exp(log_rates).reshape(-1, len(edges) - 1),
            joint_covariance=covariance,
        )

    def model(self, sets: PartialLikelihood, used: Mask, best: Maximum, refit: bool) -> Proportional:
        at, place = best.at, np.eye(len(used))[used]
        covariance = np.linalg.pinv(at.information, hermitian=True)
        if sets.competing is not None and not refit:
            influence = sets.influence(self.z.compress(used, axis=1), at) @ covariance
            covariance = influence.T @ influence
        return Proportional(
            centre=self.centre,
            coefficients=best.beta @ place / self.scale,
            covariance=place.T @ covariance @ place / np.outer(self.scale, self.scale),
            used=used,
            times=sets.times,
            hazard=running(at.hazard)[sets.first],
            variance=running(at.hazard**2)[sets.first],
            mean=running(at.hazard[:, None] * at.mean)[sets.first] @ place * self.scale,
            log_likelihood=at.log_likelihood,
        )


def report(ensemble: PooledModels[Regression], sample: SurvivalData) -> dict[str, Any]:
    """Log hazard ratios by study and cause, pooled over the imputations; and the likelihood of a single fit."""
    estimates, named, blocks = [], [], []
    for study, models in zip(ensemble.studies, ensemble.models, strict=True):
        for position, name in enumerate(["event", *sample.causes[1:]]):
            fits = [model.causes[position] for model in models]
            names = sample.for_cause(position + 1)[0].design.names
            values = np.array([fit.coefficients for fit in fits]).T
            variances = np.array([fit.covariance.diagonal() for fit in fits]).T
            used = np.flatnonzero(np.any([fit.used for fit in fits], axis=0))
            part = f"{name} ({study})" if study else name
            estimates += [pooled(part, names[column], values[column], variances[column]) for column in used]
            # The causes' estimates are independent, except those of subdistributions, which share their risk sets.
            if not (position and models[0].subdistribution):
                named += [(part, names[column]) for column in used]
                blocks.append(pooled_covariance(values.T, [fit.covariance for fit in fits])[np.ix_(used, used)])
    inference = {"estimates": estimates, "covariance": Matrix.of(named, block_diag(*blocks))}
    if len(ensemble.models[0]) > 1:
        return inference
    fits = [models[0].causes[0] for models in ensemble.models]
    log_likelihood = sum(fit.log_likelihood for fit in fits)
    aic = 2 * sum(fit.used.sum() for fit in fits) - 2 * log_likelihood
    return inference | {"log_likelihood": log_likelihood, "diagnostics": {"AIC": aic}}
