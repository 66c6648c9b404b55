"""The parameters that are reported, and their names."""

import numpy as np

from cohortwatch.models.joint.structure import Parameters, Structure, consecutive
from cohortwatch.numerics.arrays import Floats


def labels(structure: Structure) -> list[tuple[str, str]]:
    """The part and term of each of `reported`. A competing cause's part is its name."""
    links = [f"{form}({structure.markers[k].marker.name})" for k, form in structure.links]
    names = [
        (cause.name if c else "event", term)
        for c, cause in enumerate(structure.causes)
        for term in (*structure.covariates.names, *links)
    ]
    for design in structure.markers:
        noise = [design.distribution.scale_name] if design.distribution.continuous else []
        spreads = [f"sd({name})" for name in design.random.names]
        names += [(design.marker.name, term) for term in (*design.fixed.names, *noise, *spreads)]
    return names


def reported(structure: Structure, parameters: Parameters) -> Floats:
    """Each cause's γ and α; then each marker's β, its residual scale and the SDs of its random effects."""
    parts = [hazard[cause.size :] for cause, hazard in zip(structure.causes, parameters.hazards, strict=True)]
    spreads = np.sqrt(parameters.covariance.diagonal())
    fixed, random = consecutive(structure.fixed_sizes), consecutive(structure.random_sizes)
    for k, design in enumerate(structure.markers):
        noise = parameters.scales[k : k + design.distribution.continuous]
        parts += [parameters.fixed[fixed[k]], noise, spreads[random[k]]]
    return np.concatenate(parts)


def is_spread(term: str) -> bool:
    return term.startswith(("residual ", "sd("))
