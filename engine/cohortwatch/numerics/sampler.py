"""Draws from a posterior: Hamiltonian Monte Carlo, split about a normal approximation.

With x = centre + root z, the log posterior is -|z|²/2 + r(z). Motion under the first term is a rotation of position
and momentum, which is done exactly; only the remainder r is integrated, by kicks. A quarter turn gives an independent
draw, so a nearly normal posterior costs one or two evaluations a draw in any dimension, and others take more steps.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cohortwatch.errors import FitError
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.numerics.sampler_checks import bulk_ess, r_hat
from cohortwatch.parallel import Progress, quiet

# From (d,) to the log density and its gradient. An inexact gradient costs speed, never correctness.
LogPosterior = Callable[[Floats], tuple[float, Floats]]
# The same from (b, d) to (b,) and (b, d), which saves overhead where one evaluation is quick.
Batched = Callable[[Floats], tuple[Floats, Floats]]

CHAINS = 4
LARGEST_R_HAT = 1.01
# Each attempt has a mean acceptance to tune for, and the most draws that it may spend on one effective draw.
_ATTEMPTS = ((0.85, 8), (0.93, 16), (0.97, 40))
_TURN = (0.4 * np.pi, 0.7 * np.pi)
_SHORTEST_STEP = 0.03


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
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
    log_posterior: Callable[[Floats], tuple[Any, Floats]],
    mode: Floats,
    curvature: Floats,
    seed: int,
    ess: int = 1000,
    names: Sequence[str] = (),
    progress: Progress = quiet,
    batched: bool = False,
) -> PosteriorDraws:
    """Draw until every parameter has `ess` effective draws and an R-hat of at most LARGEST_R_HAT, or raise FitError.

    Parameters are unconstrained. `curvature` (d, d) is minus the Hessian at `mode`; both may be rough, since tuning
    improves on them. `names` are the parameters' for the error message. `log_posterior` is a LogPosterior unless
    it is `batched`.
    """
    together = log_posterior if batched else partial(_one_by_one, log_posterior)
    walk = _Hamiltonian(together, mode, curvature, np.random.default_rng(seed))
    for attempt, (acceptance, patience) in enumerate(_ATTEMPTS):
        progress(0.0, "Tuning the sampler")
        walk.tune(acceptance, max(20, len(mode) // 2) * 3**attempt)
        chains = np.empty((CHAINS, 0, len(mode)))
        enough, nearly = max(ess, 400), False
        while chains.shape[1] * CHAINS < (_ATTEMPTS[-1][1] if nearly else patience) * enough:
            chains = np.concatenate([chains, walk.run(max(enough // 16, chains.shape[1] // 5))[0]], axis=1)
            found = PosteriorDraws(chains, r_hat(chains), bulk_ess(chains), walk.evaluations)
            if found.ess.min() >= ess and found.r_hat.max() <= LARGEST_R_HAT:
                return found
            # Chains that almost agree gain more from further draws than from starting again.
            nearly = bool(found.r_hat.max() < 1.025)
            progress(min(found.ess.min() / ess, 0.99), "Drawing from the posterior")
    worst = int(found.r_hat.argmax())
    raise FitError(
        f"The Bayesian fit did not converge: after {len(found.draws):,} draws, R-hat is {found.r_hat[worst]:.3f} for "
        f"{repr(names[worst]) if len(names) else 'one parameter'} (at most {LARGEST_R_HAT} is needed) and the smallest "
        f"effective sample size is {found.ess.min():.0f} ({ess} is needed). The data say too little about some "
        "parameter: simplify the model or use more informative priors."
    )


class _Points(NamedTuple):
    """x, gradient: (CHAINS, d). log_density: (CHAINS, 1), minus infinity where it cannot be evaluated."""

    x: Floats
    log_density: Floats
    gradient: Floats

    def where(self, chosen: Mask, others: "_Points") -> "_Points":
        return _Points(*(np.where(chosen, own, other) for own, other in zip(self, others, strict=True)))


class _Hamiltonian:
    """The chains, which move in step, and the normal approximation and step length that they share."""

    def __init__(self, log_posterior: Batched, mode: Floats, curvature: Floats, rng: np.random.Generator) -> None:
        self.log_posterior, self.rng = log_posterior, rng
        self.evaluations, self.step = 0, 0.8
        scale = np.sqrt(np.abs(np.diag(curvature)))
        if not (np.isfinite(curvature).all() and scale.all()):
            raise FitError("The posterior has no peak to start sampling from. Simplify the model.")
        self._approximate(mode, _power(curvature / np.outer(scale, scale), -0.5) / scale[:, None])
        self.points = self._starting_points()

    def tune(self, acceptance: float, length: int) -> None:
        self.run(length // 4, acceptance)
        for _ in range(2):
            self._learn_shape(*self.run(length, acceptance))
        self.run(length // 2, acceptance)

    def run(self, length: int, acceptance: float | None = None) -> tuple[Floats, Floats]:
        """Positions and gradients, (CHAINS, length, d). Given an `acceptance`, the step length adapts towards it."""
        visited = np.empty((2, CHAINS, length, len(self.centre)))
        for draw in range(length):
            proposals, chances = self._propose()
            self.points = proposals.where(self.rng.random((CHAINS, 1)) < chances, self.points)
            visited[:, :, draw] = self.points.x, self.points.gradient
            if acceptance is not None:
                change = np.exp((chances.mean() - acceptance) * 2 / (draw + 4) ** 0.6)
                self.step = float(np.clip(self.step * change, _SHORTEST_STEP, _TURN[1]))
        return visited[0], visited[1]

    def _propose(self) -> tuple[_Points, Floats]:
        """The ends of trajectories, and the chances (CHAINS, 1) of accepting them."""
        turn = self.rng.uniform(*_TURN)
        # An occasional finer trajectory frees a chain from a corner where the usual step is always rejected.
        steps = int(np.ceil(turn / self.step)) * (3 if self.rng.random() < 0.05 else 1)
        # A kick of tan(h/2), not h/2, is exact when the approximation is only off centre.
        cos, sin, kick = np.cos(turn / steps), np.sin(turn / steps), np.tan(turn / steps / 2)
        z, momentum = (self.points.x - self.centre) @ self.whiten.T, self.rng.standard_normal(self.points.x.shape)
        energy, force = _half_square(momentum) - self.points.log_density, self.points.gradient @ self.root + z
        sound = np.ones((CHAINS, 1), dtype=bool)
        for _ in range(steps):
            momentum = momentum + kick * force
            # A trajectory that has diverged is lost, and waits at the centre for the others.
            z, momentum = (cos * z + sin * momentum) * sound, (cos * momentum - sin * z) * sound
            reached = self._evaluate(z)
            force = reached.gradient @ self.root + z
            momentum = momentum + kick * force
            error = _half_square(momentum) - reached.log_density - energy
            sound &= error < 1000
        return reached, np.exp(-error.clip(min=0)) * sound

    def _evaluate(self, z: Floats) -> _Points:
        self.evaluations += len(z)
        x = self.centre + z @ self.root.T
        with np.errstate(all="ignore"):
            value, gradient = self.log_posterior(x)
            finite = (np.isfinite(value) & (np.abs(gradient).max(axis=1) < 1e100))[:, None]
        return _Points(x, np.where(finite, value[:, None], -np.inf), np.where(finite, gradient, 0))

    def _starting_points(self) -> _Points:
        """Draws from the approximation, each pulled in while the posterior there is far lower than it should be."""
        z = self.rng.standard_normal((CHAINS, len(self.centre)))
        lowest = self._evaluate(0 * z[:1]).log_density - 2 * _half_square(z) - 5
        for _ in range(30):
            points = self._evaluate(z)
            if (high := points.log_density > lowest).all():
                return points
            z = np.where(high, z, 0.7 * z)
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


def _half_square(rows: Floats) -> Floats:
    return (rows * rows).sum(axis=1, keepdims=True) / 2


def _one_by_one(log_posterior: LogPosterior, points: Floats) -> tuple[Floats, Floats]:
    values, gradients = np.full(len(points), -np.inf), np.zeros_like(points)
    for index, point in enumerate(points):
        with suppress(np.linalg.LinAlgError):
            values[index], gradients[index] = log_posterior(point)
    return values, gradients
