"""The four methods: joint or in two stages, by likelihood or by Bayes."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from cohortwatch.errors import FitError
from cohortwatch.models.binary import refusals
from cohortwatch.models.binary.inputs import Training
from cohortwatch.models.binary.priors import priors_for
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.models.mixed_markers import in_plain_words
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.logistic import root_of_inverse
from cohortwatch.numerics.mixed.fitting import MixedFit, fit_mixed
from cohortwatch.numerics.sampler import Batched, PosteriorDraws, sample
from cohortwatch.numerics.shared_logistic.estimating import MEstimator
from cohortwatch.numerics.shared_logistic.likelihood import logistic
from cohortwatch.numerics.shared_logistic.priors import Priors
from cohortwatch.parallel import Progress, part_of

LEAST_ESS = 400
_AVERAGED = 200


@dataclass(frozen=True, eq=False)
class BinaryEstimates:
    """theta: (d,), the maximum or the posterior mean. draws: (count, d), from the bootstrap or the posterior.

    root: (d, d), of the estimates' covariance. mixed: a first stage by REML. posteriors: one a stage.
    """

    theta: Floats
    draws: Floats = field(default_factory=lambda: np.empty((0, 0)))
    root: Floats | None = None
    mixed: MixedFit | None = None
    posteriors: tuple[PosteriorDraws, ...] = ()


class Estimator:
    def __init__(self, spec: BinarySpec, data: Training) -> None:
        refusals.require_events(spec, data)
        self.spec, self.data, self.model, self.layout = spec, data, data.model, data.model.layout
        self.joint = spec.method == "joint"
        self.priors: Priors | None = priors_for(spec, data) if spec.uses_priors else None
        terms = partial(self.model.joint if self.joint else self.model.two_stage, event=data.event)
        penalty = self.priors.as_penalty() if self.priors else None
        self.whole = MEstimator(terms, penalty.joint if penalty else None)
        self.first = MEstimator(self.model.markers, penalty.markers if penalty else None)

    def maximum(self, start: BinaryEstimates | None = None) -> BinaryEstimates:
        """The maximum likelihood estimates or, with priors, the penalised ones."""
        if start and self.joint:
            theta, mixed = start.theta, None
            if not self.priors:
                refusals.second_stage(self.data, theta[self.layout.markers])
        else:
            markers, mixed = self._first_stage(start)
            theta = np.r_[markers, self._second_stage(markers)]
        if self.joint:
            theta = self._maximise(self.whole, theta, start.root if start else None)
            if not self.priors:
                refusals.require_finite_associations(self.data, theta)
        return BinaryEstimates(theta, mixed=None if self.joint else mixed)

    def with_bootstrap(self, found: BinaryEstimates, seed: int, progress: Progress) -> BinaryEstimates:
        """Add the covariance, and the estimates from resamples of people."""
        try:
            curvature = self.whole.curvature(found.theta)
            stages = [slice(None)] if self.joint else [self.layout.markers, self.layout.outcome]
            found = replace(found, root=block_diag(*(root_of_inverse(curvature[own, own]) for own in stages)))
        except np.linalg.LinAlgError:
            raise refusals.unconverged(self.spec) from None
        # Sampling from an order fixed by content makes the bands independent of how people are numbered.
        log_odds = found.theta[self.layout.outcome] @ self.model.predictors(found.theta[None])[0]
        order = np.lexsort([log_odds, self.data.event])
        rng = np.random.default_rng(seed)
        resamples = (order[rng.integers(len(order), size=len(order))] for _ in range(self.spec.draws))
        if self.spec.bootstrap == "quick":
            return replace(found, draws=self.whole.resampled(found.theta, resamples))
        refits, failures = [], []
        for done, subjects in enumerate(resamples):
            progress(done / self.spec.draws, "Resampling people for the bands")
            try:
                refits.append(Estimator(self.spec, self.data.take(subjects)).maximum(found).theta)
            except FitError as error:
                failures.append(error)
        if len(failures) > len(refits):
            raise FitError(f"{len(failures)} of {self.spec.draws} bootstrap resamples failed. {failures[0]}")
        return replace(found, draws=np.array(refits))

    def posterior(self, mode: Floats, seed: int, progress: Progress) -> BinaryEstimates:
        """In two stages, the second takes the posterior means of the random effects from the first."""
        names, ess = [".".join(name) for name in self.data.designs.names], max(LEAST_ESS, self.spec.draws)

        assert self.priors

        def draw(stage: MEstimator, prior: Batched, own: slice, seed: int, progress: Progress) -> PosteriorDraws:
            target, curvature = replace(stage, prior=prior), stage.curvature(mode[own])
            return sample(target, mode[own], curvature, seed, ess, names[own], progress, batched=True)

        if self.joint:
            stages = [draw(self.whole, self.priors.joint, slice(None), seed, progress)]
        else:
            stages = [draw(self.first, self.priors.markers, self.layout.markers, seed, part_of(progress, 0, 0.8))]
            blocks = self.model.in_blocks(stages[0].thinned(_AVERAGED))
            means = sum((self.model.predictors(block).sum(axis=0) for block in blocks), np.zeros(1)) / _AVERAGED
            second = self._second(means)
            stages.append(draw(second, self.priors.outcome, self.layout.outcome, seed + 1, part_of(progress, 0.8, 1)))
        count = min(self.spec.draws, *(len(stage.draws) for stage in stages))
        theta = np.concatenate([stage.draws.mean(axis=0) for stage in stages])
        return BinaryEstimates(theta, np.hstack([stage.thinned(count) for stage in stages]), posteriors=tuple(stages))

    def _first_stage(self, start: BinaryEstimates | None) -> tuple[Floats, MixedFit | None]:
        if self.priors and start:
            return self._maximise(self.first, start.theta[self.layout.markers]), None
        with in_plain_words(self.data.designs.markers):
            mixed = fit_mixed(self.model.visits, start=start.mixed if start else None)
        if self.priors:
            inside = mixed.effects + 1e-3 * self.layout.basis @ self.layout.basis.T
            return self._maximise(self.first, self.layout.marker_part(mixed.beta, inside, mixed.errors)), None
        if mixed.rank < self.layout.q:
            raise refusals.singular(self.data)
        return self.layout.marker_part(mixed.beta, mixed.effects, mixed.errors), mixed

    def _second_stage(self, markers: Floats) -> Floats:
        if not self.priors:
            return refusals.second_stage(self.data, markers)
        predictors = self.model.predictors(markers[None])[0]
        return self._maximise(self._second(predictors), np.zeros(len(predictors)))

    def _second(self, predictors: Floats) -> MEstimator:
        terms = partial(logistic, predictors=predictors, event=self.data.event)
        return MEstimator(terms, self.priors.outcome if self.priors else None)

    def _maximise(self, objective: MEstimator, start: Floats, root: Floats | None = None) -> Floats:
        theta = objective.maximum(start, root)
        if theta is None:
            raise refusals.unconverged(self.spec)
        return theta
