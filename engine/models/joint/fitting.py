"""Fitting a joint model to a cohort."""

from engine.analysis.joint import JointSpec
from engine.cohort.cohort import Cohort
from engine.models.contract import Summary
from engine.models.joint.coordinates import all_parameters
from engine.models.joint.learning import count_events, learn_structure
from engine.models.joint.likelihood import Likelihood
from engine.models.joint.notes import notes_on
from engine.models.joint.recalibration import adopt
from engine.models.joint.result import JointFit
from engine.models.joint.search import FEWEST_NODES, Searcher
from engine.models.joint.uncertainty import by_curvature, by_sampling, estimates_only
from engine.numerics.parallel import Progress, part_of, quiet


def fit(
    spec: JointSpec, cohort: Cohort, seed: int = 1, progress: Progress = quiet, start: JointFit | None = None
) -> JointFit:
    """A refit, marked by `start`, finds the posterior mode and no more, also for a Bayesian specification."""
    if spec.published:
        return adopt(spec, cohort, seed, progress)
    structure = learn_structure(spec, cohort)
    likelihood = Likelihood(structure, cohort, FEWEST_NODES)
    earlier, sampled = start.search if start else None, spec.inference == "bayes" and start is None
    coordinates = all_parameters(likelihood, refit=start is not None)
    searcher = Searcher(likelihood, coordinates, cohort, part_of(progress, 0, 0.1) if sampled else progress)
    top = searcher.fit(earlier)
    if earlier:
        found = estimates_only(top)
    else:
        found = by_sampling(top, seed, part_of(progress, 0.1, 1)) if sampled else by_curvature(top, seed)
    summary = Summary(
        outcomes=cohort.causes,
        time_unit=cohort.about.time_unit,
        subjects=len(cohort),
        events=count_events(cohort, cohort.event),
        estimates=found.estimates,
        log_likelihood=top.log_likelihood,
        smallest_ess=found.smallest_ess,
        diagnostics=found.diagnostics | top.diagnostics,
        notes=notes_on(likelihood, cohort),
    )
    return JointFit(
        spec=spec,
        summary=summary,
        structure=structure,
        parameters=found.parameters,
        draws=found.draws,
        search=top.search,
    )
