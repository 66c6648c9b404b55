"""The priors that a specification asks for."""

import numpy as np
from scipy.linalg import block_diag

from cohortwatch.errors import SpecError, listing
from cohortwatch.models.binary.inputs import Name, Training
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.logistic import standardisation
from cohortwatch.numerics.shared_logistic.likelihood import SharedLogistic
from cohortwatch.numerics.shared_logistic.priors import HalfT, Normal, Priors, conjugate

# In standard deviations of the marker, or in log-odds, for one standard deviation of a term.
MARKER_SD, SPREAD_SCALE, INTERCEPT_SD, COVARIATE_SD, ASSOCIATION_SD = 10.0, 2.5, 5.0, 2.5, 5.0
TUTORIAL_SD = 10.0


def priors_for(spec: BinarySpec, data: Training) -> Priors:
    priors = (weak_priors if spec.priors == "weak" else tutorial_priors)(data.model)
    fixed, outcome = data.designs.fixed_names, data.designs.outcome_names
    given = {(part, term) for part, terms in spec.coefficient_priors.items() for term in terms}
    if unknown := given - {*fixed, *outcome}:
        raise SpecError(
            f"`coefficient_priors` names {listing(map('.'.join, sorted(unknown)))}, which is no coefficient of this "
            f"model. Choose among {listing(map('.'.join, outcome + fixed), 30)}."
        )
    return Priors(priors.layout, _own(spec, priors.fixed, fixed), priors.spread, _own(spec, priors.outcome, outcome))


def tutorial_priors(model: SharedLogistic) -> Priors:
    fixed, outcome = (
        Normal(np.eye(size), np.zeros(size), np.full(size, TUTORIAL_SD))
        for size in (model.visits.x.shape[1], model.w.shape[1] + model.layout.q)
    )
    return Priors(model.layout, fixed, conjugate, outcome)


def weak_priors(model: SharedLogistic) -> Priors:
    """On standardised terms, so that the units of markers, time and covariates change nothing."""
    visits, rows, means, scales = model.visits, [], [], []
    for marker, seen in enumerate(visits.seen.T):
        x, y = visits.x[seen][:, visits.x_marker == marker], visits.y[seen, marker]
        intercept = (x == 1).all(axis=0)
        scales.append(y.std() if intercept.any() else np.sqrt(np.mean(y**2)))
        rows.append(_standardising(x) / scales[-1])
        means.append(intercept * y.mean() / scales[-1])
    mean, scale = np.concatenate(means), SPREAD_SCALE * np.array(scales)
    size = np.sqrt((visits.z**2).sum(axis=0) / visits.seen.sum(axis=0)[visits.z_marker])
    sd = np.repeat([INTERCEPT_SD, COVARIATE_SD, ASSOCIATION_SD], [1, model.w.shape[1] - 1, model.layout.q])
    return Priors(
        model.layout,
        Normal(block_diag(*rows), mean, np.full(len(mean), MARKER_SD)),
        HalfT(scale[visits.z_marker] / size, scale),
        Normal(block_diag(_standardising(model.w), np.eye(model.layout.q)), np.zeros(len(sd)), sd),
    )


def _standardising(design: Floats) -> Floats:
    """From coefficients to those of the standardised columns, whose intercept is the average prediction."""
    centre, scale = standardisation(design)
    rows = np.diag(scale)
    rows[np.flatnonzero((design == 1).all(axis=0))[:1]] = centre
    return rows


def _own(spec: BinarySpec, prior: Normal, names: list[Name]) -> Normal:
    for index, (part, term) in enumerate(names):
        if given := spec.coefficient_priors.get(part, {}).get(term):
            prior = prior.with_coefficient(index, given.mean, given.sd)
    return prior
