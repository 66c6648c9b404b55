"""Bringing a model to another cohort: its baseline hazards are estimated again, and everything else is held."""

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.models.joint import published
from cohortwatch.models.joint.coordinates import baselines_only
from cohortwatch.models.joint.learning import competing_causes, count_events, event_cause
from cohortwatch.models.joint.likelihood import Likelihood
from cohortwatch.models.joint.notes import cause_notes
from cohortwatch.models.joint.result import JointFit
from cohortwatch.models.joint.search import FEWEST_NODES, Searcher
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.joint.structure import Cause
from cohortwatch.models.joint.uncertainty import by_curvature
from cohortwatch.numerics.arrays import Floats
from cohortwatch.parallel import Progress, quiet

_RECALIBRATED = (
    "The baseline risk was estimated from this cohort; the effects of the markers and covariates were kept. Bands "
    "show the uncertainty about the patient and about that baseline risk."
)
_ADULT_YEARS = (18, 110)


def adopt(spec: JointSpec, cohort: Cohort, seed: int, progress: Progress) -> JointFit:
    """The published model for this cohort. It has no competing exits of its own, so their rates are the cohort's."""
    model = published.prias(spec, cohort.about.time_unit, cohort.event)
    _check_markers(model, cohort)
    _check_age(spec, cohort)
    if spec.recalibrate:
        return recalibrate(model, cohort, seed, progress)
    cohort.require_times("A joint model")
    first = model.structure.causes[0].model_copy(update={"by_biopsy": cohort.by_biopsy})
    adopted = _with_baselines(model, cohort, [first, *competing_causes(cohort)], True, seed, progress)
    return adopted.model_copy(update={"draws": ()})


def recalibrate(fit: JointFit, cohort: Cohort, seed: int = 1, progress: Progress = quiet) -> JointFit:
    """Maximise the marginal likelihood over new baseline hazards, so that nobody's outcome is used twice."""
    if cohort.about.time_unit != fit.summary.time_unit:
        raise SpecError(
            f"The model counts time in {fit.summary.time_unit} and this cohort in {cohort.about.time_unit}. "
            "Import the cohort in the model's unit."
        )
    _check_markers(fit, cohort)
    return _with_baselines(fit, cohort, [event_cause(cohort), *competing_causes(cohort)], False, seed, progress)


def _with_baselines(
    fit: JointFit, cohort: Cohort, causes: list[Cause], borrowed: bool, seed: int, progress: Progress
) -> JointFit:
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
        top = Searcher(likelihood, baselines_only(likelihood, parameters, free), cohort, progress).fit()
        found = by_curvature(top, seed)
        parameters, draws = found.parameters, found.draws
        log_likelihood, diagnostics = top.log_likelihood, top.diagnostics
    notes = [
        *([published.CREDIT] if fit.spec.published else []),
        *(published.BORROWED if borrowed else [_RECALIBRATED]),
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
    return JointFit(spec=fit.spec, summary=summary, structure=structure, parameters=parameters, draws=draws)


def _slopes(fit: JointFit, competing: str | None) -> Floats:
    """γ and α of the event of interest or of a competing cause; zero for a cause that the model does not have."""
    causes, hazards = fit.structure.causes, fit.parameters.hazards
    slopes = [hazard[cause.size :] for cause, hazard in zip(causes, hazards, strict=True)]
    by_name = {cause.name: own for cause, own in zip(causes[1:], slopes[1:], strict=True)}
    return slopes[0] if competing is None else by_name.get(competing, 0 * slopes[0])


def _check_markers(fit: JointFit, cohort: Cohort) -> None:
    if absent := [marker.name for marker in fit.spec.markers if marker.name not in cohort.markers]:
        raise SpecError(
            f"The model needs the marker {listing(absent)}, and this cohort has {listing(cohort.markers, 20) or 'none'}"
            ". For the published model, list the cohort's PSA, and its DRE if it has one, as `markers`."
        )


def _check_age(spec: JointSpec, cohort: Cohort) -> None:
    if spec.age not in cohort.covariates or cohort.covariates[spec.age].dtype.kind != "f":
        raise SpecError(
            f"The published model needs age at entry, and '{spec.age}' is no column of numbers. Set `age` to one of "
            f"{listing(cohort.covariates.select_dtypes('number'), 20) or 'the columns'}."
        )
    if not (adult := cohort.covariates[spec.age].between(*_ADULT_YEARS)).all():
        raise DataError(
            f"The published model needs age at entry in years, but '{spec.age}' is not between {_ADULT_YEARS[0]} and "
            f"{_ADULT_YEARS[1]} for {(~adult).sum()} people. Correct it, or set `age` to another column."
        )
