"""Data that the outcome's part cannot be fitted to, each refused with its cause and a remedy."""

import numpy as np

from cohortwatch.errors import FitError, listing
from cohortwatch.formula import formulas
from cohortwatch.models.binary.inputs import Training
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.linear_algebra import independent
from cohortwatch.numerics.logistic import fit_logistic, standardisation
from cohortwatch.numerics.shared_logistic.parameters import polar

PENALISED = 'tick "Penalised fit" under Advanced (penalised = true)'
FEWEST_EVENTS, FEWEST_A_COEFFICIENT = 5, 2
# An SD of the log-odds between people at which the logistic curve is a step for all but a few of them.
STEEPEST = 30.0


def require_events(spec: BinarySpec, data: Training) -> None:
    events, slopes = int(data.event.sum()), len(data.designs.outcome_names) - 1
    fewer = min(events, len(data.event) - events)
    counts = f"{events} of {len(data.event)} people have '{data.outcome}'"
    if not fewer:
        raise FitError(f"The model needs people with and without the event, but {counts}. Check the question.")
    if not spec.uses_priors and fewer < (needed := max(FEWEST_EVENTS, FEWEST_A_COEFFICIENT * slopes)):
        raise FitError(
            f"Too few {'events' if fewer == events else 'people without the event'}: {counts}, and {slopes} "
            f"coefficients need at least {needed} with and {needed} without it. Use fewer terms, or {PENALISED}."
        )


def singular(data: Training) -> FitError:
    widest = max(data.designs.markers, key=lambda design: len(design.random.names))
    simpler = "Leave a marker out"
    if len(widest.random.terms) > 1:
        simpler = f"Try random = \"{formulas.formula_of(widest.random.terms[:-1])}\" for '{widest.marker.name}'"
    return FitError(
        "People's marker courses do not vary in as many ways as the random terms allow (a singular covariance), so "
        f"those terms' associations with the outcome cannot be told apart. {simpler}, or {PENALISED}."
    )


def second_stage(data: Training, markers: Floats) -> Floats:
    """The logistic regression on the covariates and the random effects that the `markers` parameters predict."""
    predictors = data.model.predictors(markers[None])[0]
    terms = np.array([term for _, term in data.designs.outcome_names[1:]])
    centre, scale = standardisation(predictors[1:].T)
    standard = (predictors[1:].T - centre) / scale
    if not (needed := independent(standard.T @ standard)).all():
        raise FitError(
            f"{listing(terms[~needed])} is constant or a combination of the outcome's other terms. Leave it out, or "
            f"{PENALISED}."
        )
    coefficients, escape = fit_logistic(predictors, data.event)
    if escape is None:
        return coefficients
    yes, no, pace = standard[data.event], standard[~data.event], np.abs(escape[1:] * scale)
    alone = (yes.min(axis=0) >= no.max(axis=0)) | (yes.max(axis=0) <= no.min(axis=0))
    raise _separation(data, listing(terms[alone] if alone.any() else terms[pace > pace.max() / 20]))


def require_finite_associations(data: Training, theta: Floats) -> None:
    """The true courses can divide people exactly although their noisy values do not."""
    layout = data.model.layout
    if np.linalg.norm(theta[layout.alpha] @ polar(layout.factor(theta))[1]) > STEEPEST:
        markers = listing(design.marker.name for design in data.designs.markers)
        raise _separation(data, f"the course of {markers}, once measurement error is allowed for")


def unconverged(spec: BinarySpec) -> FitError:
    remedy = "transform skewed markers" if spec.uses_priors else PENALISED
    return FitError(f"The fit did not converge: the data say too little for so many terms. Use fewer, or {remedy}.")


def _separation(data: Training, cause: str) -> FitError:
    return FitError(
        f"Separation: whether people have '{data.outcome}' is told without error, for all or a group of them, by "
        f"{cause}. The odds ratio is then infinite. Merge small categories, leave the term out, or {PENALISED}."
    )
