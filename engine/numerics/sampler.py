"""Draws from a posterior: Hamiltonian Monte Carlo, split about a normal approximation.

With x = centre + root z, the log posterior is -|z|²/2 + r(z). Motion under the first term is a rotation of position
and momentum, which is done exactly; only the remainder r is integrated, by kicks. A quarter turn gives an independent
draw, so a nearly normal posterior costs one or two evaluations a draw in any dimension, and others take more steps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.errors import FitError
from engine.numerics.arrays import Floats
from engine.numerics.parallel import Progress, quiet
from engine.numerics.sampler_checks import bulk_ess, r_hat

# From (d,) to the log density and its gradient. An inexact gradient costs speed, never correctness.
LogPosterior = Callable[[Floats], tuple[float, Floats]]

CHAINS = 4
LARGEST_R_HAT = 1.01
# Each attempt has a mean acceptance to tune for, and the most draws that it may spend on one effective draw.
_ATTEMPTS = ((0.85, 8), (0.93, 12), (0.97, 25))
_TURN = (0.4 * np.pi, 0.7 * np.pi)
_SHORTEST_STEP = 0.03


@dataclass(frozen=True, eq=False)
class Posterior:
    """chains: (CHAINS, draws, d). r_hat, ess: (d,). evaluations: of the log posterior, tuning included."""

    chains: Floats
    r_hat: Floats
    ess: Floats
    evaluations: int

    @property
    def draws(self) -> Floats:
        return self.chains.reshape(-1, self.chains.shape[2])

    def thinned(self, count: int) -> Floats:
        """At most `count` draws, evenly spaced."""
        draws = self.draws
        return draws[np.linspace(0, len(draws) - 1, min(count, len(draws))).astype(int)]


def sample(
    log_posterior: LogPosterior,
    mode: Floats,
    curvature: Floats,
    seed: int,
    ess: int = 1000,
    names: Sequence[str] = (),
    progress: Progress = quiet,
) -> Posterior:
    """Draw until every parameter has `ess` effective draws and an R-hat of at most LARGEST_R_HAT, or raise FitError.

    Parameters are unconstrained. `curvature` (d, d) is minus the Hessian at `mode`; both may be rough, since tuning
    improves on them. `names` are the parameters' for the error message.
    """
    walk = _Walk(log_posterior, mode, curvature, np.random.default_rng(seed))
    for attempt, (acceptance, patience) in enumerate(_ATTEMPTS):
        progress(0.0, "Tuning the sampler")
        walk.tune(acceptance, max(20, len(mode) // 2) * 3**attempt)
        chains = np.empty((CHAINS, 0, len(mode)))
        enough = max(ess, 400)
        while chains.shape[1] * CHAINS < patience * enough:
            chains = np.concatenate([chains, walk.run(max(enough // 16, chains.shape[1] // 5))[0]], axis=1)
            found = Posterior(chains, r_hat(chains), bulk_ess(chains), walk.evaluations)
            if found.ess.min() >= ess and found.r_hat.max() <= LARGEST_R_HAT:
                return found
            progress(min(found.ess.min() / ess, 0.99), "Drawing from the posterior")
    worst = int(found.r_hat.argmax())
    raise FitError(
        f"The Bayesian fit did not converge: after {len(found.draws):,} draws, R-hat is {found.r_hat[worst]:.3f} for "
        f"{repr(names[worst]) if len(names) else 'one parameter'} (at most {LARGEST_R_HAT} is needed) and the smallest "
        f"effective sample size is {found.ess.min():.0f} ({ess} is needed). The data say too little about some "
        "parameter: simplify the model or use more informative priors."
    )


class _Point(NamedTuple):
    x: Floats
    log_density: float
    gradient: Floats


class _Walk:
    """The chains' current points, and the normal approximation and step length that they share."""

    def __init__(self, log_posterior: LogPosterior, mode: Floats, curvature: Floats, rng: np.random.Generator) -> None:
        self.log_posterior, self.rng = log_posterior, rng
        self.evaluations, self.step = 0, 0.8
        scale = np.sqrt(np.abs(np.diag(curvature)))
        if not (np.isfinite(curvature).all() and scale.all()):
            raise FitError("The posterior has no peak to start sampling from. Simplify the model.")
        self._approximate(mode, _power(curvature / np.outer(scale, scale), -0.5) / scale[:, None])
        self.points = [self._starting_point() for _ in range(CHAINS)]

    def tune(self, acceptance: float, length: int) -> None:
        self.run(length // 4, acceptance)
        for _ in range(2):
            self._learn_shape(*self.run(length, acceptance))
        self.run(length // 2, acceptance)

    def run(self, length: int, acceptance: float | None = None) -> tuple[Floats, Floats]:
        """Positions and gradients, (CHAINS, length, d). Given an `acceptance`, the step length adapts towards it."""
        visited = np.empty((2, CHAINS, length, len(self.centre)))
        for draw in range(length):
            chances = np.empty(CHAINS)
            for chain, point in enumerate(self.points):
                proposal, chances[chain] = self._propose(point)
                if self.rng.random() < chances[chain]:
                    self.points[chain] = point = proposal
                visited[:, chain, draw] = point.x, point.gradient
            if acceptance is not None:
                change = np.exp((chances.mean() - acceptance) * 2 / (draw + 4) ** 0.6)
                self.step = float(np.clip(self.step * change, _SHORTEST_STEP, _TURN[1]))
        return visited[0], visited[1]

    def _propose(self, point: _Point) -> tuple[_Point, float]:
        """The end of a trajectory, and the chance of accepting it."""
        turn = self.rng.uniform(*_TURN)
        # An occasional finer trajectory frees a chain from a corner where the usual step is always rejected.
        steps = int(np.ceil(turn / self.step)) * (3 if self.rng.random() < 0.05 else 1)
        # A kick of tan(h/2), not h/2, is exact when the approximation is only off centre.
        cos, sin, kick = np.cos(turn / steps), np.sin(turn / steps), np.tan(turn / steps / 2)
        z, momentum = self.whiten @ (point.x - self.centre), self.rng.standard_normal(len(point.x))
        energy = momentum @ momentum / 2 - point.log_density
        force = point.gradient @ self.root + z
        for _ in range(steps):
            momentum = momentum + kick * force
            z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
            if (reached := self._evaluate(z)) is None:
                return point, 0.0
            force = reached.gradient @ self.root + z
            momentum = momentum + kick * force
            error = momentum @ momentum / 2 - reached.log_density - energy
            if not error < 1000:
                return point, 0.0
        assert reached is not None
        return reached, float(np.exp(-max(error, 0.0)))

    def _evaluate(self, z: Floats) -> _Point | None:
        self.evaluations += 1
        x = self.centre + self.root @ z
        try:
            with np.errstate(all="ignore"):
                value, gradient = self.log_posterior(x)
        except np.linalg.LinAlgError:
            return None
        return _Point(x, value, gradient) if np.isfinite(value) and np.abs(gradient).max() < 1e100 else None

    def _starting_point(self) -> _Point:
        """A draw from the approximation, pulled in while the posterior there is far lower than it should be."""
        z = self.rng.standard_normal(len(self.centre))
        peak = self._evaluate(0 * z)
        for shrink in 0.7 ** np.arange(30):
            point = self._evaluate(shrink * z)
            if peak and point and peak.log_density - point.log_density < z @ z + 5:
                return point
        raise FitError("The posterior cannot be evaluated near its peak. Simplify the model.")

    def _learn_shape(self, positions: Floats, gradients: Floats) -> None:
        """Move to the normal whose gradients are nearest the posterior's, which is exact for a normal posterior.

        Its covariance C solves C G C = Z, for the scatter matrices Z of the positions and G of the gradients.
        """
        size = len(self.centre)
        z = (positions.reshape(-1, size) - self.centre) @ self.whiten.T
        g = gradients.reshape(-1, size) @ self.root
        scatter_z, scatter_g = (np.atleast_2d(np.cov(v.T)) + np.eye(size) * size / (4 * len(v)) for v in (z, g))
        half, inverse_half = _power(scatter_g, 0.5), _power(scatter_g, -0.5)
        covariance = inverse_half @ _power(half @ scatter_z @ half, 0.5) @ inverse_half
        centre = z.mean(axis=0) + covariance @ g.mean(axis=0)
        self._approximate(self.centre + self.root @ centre, self.root @ _power(covariance, 0.5))

    def _approximate(self, centre: Floats, root: Floats) -> None:
        self.centre, self.root, self.whiten = centre, root, np.linalg.inv(root)


def _power(symmetric: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * np.maximum(np.abs(values), 1e-10) ** exponent @ vectors.T
