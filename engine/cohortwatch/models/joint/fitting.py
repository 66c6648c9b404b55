"""Fitting a joint model to a cohort."""

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.contract import Fitter, Matrix, Summary
from cohortwatch.models.joint.choices import with_choices
from cohortwatch.models.joint.learning import learn_structure
from cohortwatch.models.joint.likelihood import Likelihood, memory
from cohortwatch.models.joint.notes import imaging_notes, notes_on
from cohortwatch.models.joint.origins import all_parameters
from cohortwatch.models.joint.published import adopt
from cohortwatch.models.joint.result import JointFit
from cohortwatch.models.joint.search import FEWEST_NODES, Optimum, Searcher
from cohortwatch.models.joint.sensitivity import sensitivity_slopes, with_sensitivity_prior
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.joint.uncertainty import by_laplace, by_sampling, estimates_only
from cohortwatch.models.misses import with_sensitivity
from cohortwatch.models.mixed_markers import effect_names
from cohortwatch.models.notes import hazard_notes
from cohortwatch.numerics.random_effects.integral import load_kernels
from cohortwatch.parallel import Progress, part_of, quiet


def fit(
    spec: JointSpec, cohort: Cohort, seed: int = 1, progress: Progress = quiet, start: JointFit | None = None
) -> JointFit:
    """A refit, marked by `start`, finds the posterior mode and no more, also for a Bayesian specification."""
    if spec.published:
        return adopt(spec, cohort, seed, progress)
    return fit_with_optimum(spec, cohort, seed, progress, start)[0]


def fit_with_optimum(
    spec: JointSpec, cohort: Cohort, seed: int, progress: Progress, start: JointFit | None
) -> tuple[JointFit, Optimum]:
    spec = with_choices(spec, cohort)
    structure = learn_structure(spec, cohort, start.structure if start else None)
    refit = start is not None
    likelihood, sampled = Likelihood(structure, cohort, FEWEST_NODES), spec.inference == "bayes" and not refit
    steps = part_of(progress, 0, 0.1) if sampled else progress
    coordinates = all_parameters(likelihood, refit, learns_sensitivity=spec.inference == "bayes")
    optimum = Searcher(likelihood, coordinates, steps).fit(refit)
    if refit:
        inference = estimates_only(optimum)
    elif sampled:
        inference = by_sampling(optimum, seed, part_of(progress, 0.1, 1))
    else:
        inference = by_laplace(with_sensitivity_prior(optimum), seed)
    summary = Summary(
        outcomes=cohort.causes,
        time_unit=cohort.about.time_unit,
        subjects=len(cohort),
        events=cohort.count_events(),
        estimates=inference.estimates,
        covariance=inference.covariance,
        effects=Matrix.of(effect_names(structure.markers), inference.parameters.covariance),
        quantiles=inference.quantiles,
        log_likelihood=optimum.log_likelihood,
        smallest_ess=inference.smallest_ess,
        diagnostics=inference.diagnostics | optimum.diagnostics,
        notes=(
            *notes_on(structure, likelihood.history, cohort),
            *hazard_notes(spec, cohort),
            *imaging_notes(structure, inference.parameters, cohort),
        ),
    )
    fitted = JointFit(
        spec=spec,
        summary=with_sensitivity(summary, cohort, inference.parameters.sensitivity),
        structure=structure.with_shapes(inference.parameters),
        parameters=inference.parameters,
        draws=inference.draws,
        is_refit=refit,
        detection_draws=inference.detection_draws,
        sensitivity_slopes=None if refit else sensitivity_slopes(optimum),
    )
    return fitted, optimum


FITTER = Fitter(JointFit, fit, load_kernels, memory)
