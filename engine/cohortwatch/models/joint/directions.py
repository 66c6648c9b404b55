"""Holding associations at zero, so that a marker with a declared direction never moves the risk the other way."""

from cohortwatch.models.joint.structure import Parameters, Structure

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
