"""What it takes so that a marker with a declared direction never moves the risk the other way."""

from collections.abc import Iterator

import numpy as np

from cohortwatch.models.joint.evidence import Evidence
from cohortwatch.models.joint.structure import Parameters, Structure
from cohortwatch.numerics.arrays import Floats, Ints

_FLAT = 1e5

# The positions of a cause and of one of the structure's links.
Association = tuple[int, int]


def with_competing_events(structure: Structure) -> frozenset[Association]:
    """Were such a marker to hasten a competing event, a worse value could lower the risk."""
    directed = [link for link, (k, _) in enumerate(structure.links) if structure.markers[k].marker.sign]
    return frozenset((cause, link) for cause in range(1, len(structure.causes)) for link in directed)


def of_the_wrong_sign(structure: Structure, parameters: Parameters) -> frozenset[Association]:
    alphas = parameters.hazards[0][len(parameters.hazards[0]) - len(structure.links) :]
    signs = [structure.markers[k].marker.sign for k, _ in structure.links]
    return frozenset((0, link) for link, sign in enumerate(signs) if alphas[link] * sign < 0)


def with_free_levels(evidence: Evidence, covariance: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Groups of rows, each with the covariance of the random effects that its predictions take.

    Through the covariance, a steadily high marker can imply a falling one, and so a lower risk. A directed marker's
    level therefore gets a flat prior, in those who have a value of it: it then says nothing about the slope.
    """
    free = np.zeros((evidence.people, len(covariance)), dtype=bool)
    for design, values, own in zip(evidence.structure.markers, evidence.values, evidence.columns.random, strict=True):
        level_and_more = design.random.terms[0] == () and len(design.random.terms) > 1
        if design.marker.sign and design.distribution.continuous and level_and_more:
            free[values.row[values.limit == 0], own.start] = True
    if not free.any():
        yield np.arange(evidence.people), covariance
        return
    patterns, group = np.unique(free, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        yield np.flatnonzero(group.ravel() == number), covariance + np.diag(_FLAT * pattern * covariance.diagonal())
