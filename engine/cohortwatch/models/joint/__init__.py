"""The joint model of markers and time to event."""

from cohortwatch.models.joint.fitting import fit
from cohortwatch.models.joint.result import JointFit
from cohortwatch.numerics.random_effects.integral import load_kernels

__all__ = ["FIT", "JointFit", "fit", "load_kernels"]

FIT = JointFit
