"""Bringing a model to another cohort: its baseline hazards are estimated again, and everything else is held."""

from typing import TypeVar

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import SpecError, listing
from cohortwatch.models.joint.coordinates import baselines_only
from cohortwatch.models.joint.learning import competing_causes, count_events, event_cause
from cohortwatch.models.joint.likelihood import Likelihood
from cohortwatch.models.joint.model import JointModel
from cohortwatch.models.joint.notes import cause_notes
from cohortwatch.models.joint.search import FEWEST_NODES, Searcher
from cohortwatch.models.joint.structure import Cause
from cohortwatch.models.joint.uncertainty import by_laplace
from cohortwatch.numerics.arrays import Floats
from cohortwatch.parallel import Progress, quiet
from cohortwatch.presets import prias

_RECALIBRATED = (
    "The baseline risk was estimated from this cohort; the effects of the markers and covariates were kept. Bands "
    "show the uncertainty about the patient and about that baseline risk."
)
Model = TypeVar("Model", bound=JointModel)


def recalibrate(fit: Model, cohort: Cohort, seed: int = 1, progress: Progress = quiet) -> Model:
    """Maximise the marginal likelihood over new baseline hazards, so that nobody's outcome is used twice."""
    if cohort.about.time_unit != fit.summary.time_unit:
        raise SpecError(
            f"The model counts time in {fit.summary.time_unit} and this cohort in {cohort.about.time_unit}. "
            "Import the cohort in the model's unit."
        )
    check_markers(fit, cohort)
    return with_baselines(fit, cohort, [event_cause(cohort), *competing_causes(cohort)], False, seed, progress)


def with_baselines(
    fit: Model, cohort: Cohort, causes: list[Cause], borrowed: bool, seed: int, progress: Progress
) -> Model:
    """If `borrowed`, the first cause keeps its baseline hazard."""
    free = [not borrowed] + [True] * (len(causes) - 1)
    hazards = [
        np.r_[np.zeros(cause.size), _slopes(fit, cause.name if c else None)] if free[c] else fit.parameters.hazards[0]
        for c, cause in enumerate(causes)
    ]
    structure = fit.structure.model_copy(update={"causes": tuple(causes)})
    parameters = fit.parameters.model_copy(update={"hazards": tuple(hazards)})
    draws: tuple[Floats, ...] = ()
    log_likelihood, diagnostics = None, {}
    if any(free):
        likelihood = Likelihood(structure, cohort, FEWEST_NODES)
        optimum = Searcher(likelihood, baselines_only(likelihood, parameters, free), cohort, progress).fit()
        inference = by_laplace(optimum, seed)
        parameters, draws = inference.parameters, inference.draws
        log_likelihood, diagnostics = optimum.log_likelihood, optimum.diagnostics
    notes = [
        *([prias.CREDIT] if fit.spec.published else []),
        *(prias.BORROWED if borrowed else [_RECALIBRATED]),
    ]
    known = [cause.name for cause in fit.structure.causes]
    if added := [cause.name for cause in causes[1:] if cause.name not in known]:
        notes.append(f"The rates of {listing(added)} are this cohort's, and do not depend on the markers.")
    gone = [name for name in known[1:] if name not in [cause.name for cause in causes]]
    summary = fit.summary.model_copy(
        update={
            "outcomes": cohort.causes,
            "subjects": len(cohort),
            "events": count_events(cohort, cohort.event),
            "estimates": tuple(row for row in fit.summary.estimates if row.part not in gone),
            "log_likelihood": log_likelihood,
            "smallest_ess": None,
            "borrowed": borrowed,
            "diagnostics": diagnostics,
            "notes": (*notes, *cause_notes(cohort)),
        }
    )
    return type(fit)(spec=fit.spec, summary=summary, structure=structure, parameters=parameters, draws=draws)


def _slopes(fit: JointModel, competing: str | None) -> Floats:
    """γ and α of the event of interest or of a competing cause; zero for a cause that the model does not have."""
    causes, hazards = fit.structure.causes, fit.parameters.hazards
    slopes = [hazard[cause.size :] for cause, hazard in zip(causes, hazards, strict=True)]
    by_name = {cause.name: own for cause, own in zip(causes[1:], slopes[1:], strict=True)}
    return slopes[0] if competing is None else by_name.get(competing, 0 * slopes[0])


def check_markers(fit: JointModel, cohort: Cohort) -> None:
    if absent := [marker.name for marker in fit.spec.markers if marker.name not in cohort.markers]:
        raise SpecError(
            f"The model needs the marker {listing(absent)}, and this cohort has {listing(cohort.markers, 20) or 'none'}"
            ". For the published model, list the cohort's PSA, and its DRE if it has one, as `markers`."
        )
