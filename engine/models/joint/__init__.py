"""The joint model of markers and time to event."""

from engine.models.joint.fitting import fit
from engine.models.joint.result import JointFit
from engine.numerics.latent.integral import load_kernels

__all__ = ["FIT", "JointFit", "fit", "load_kernels"]

FIT = JointFit
