"""−2 log-likelihood with β profiled out, and its gradient, in the q × q space of the random effects.

For a subject let A = Z′R⁻¹Z, B = Z′R⁻¹W, D = LL′ and K = L (I + L′AL)⁻¹ L′. Then log|V| = log|R| + log|I + L′AL| and
W′V⁻¹W = W′R⁻¹W − B′KB. The deviance changes with the sum T of these as tr(Ω dT), where Ω = vv′ for v = (−β, 1), plus
the covariance of β under REML.
"""

from dataclasses import dataclass

import numpy as np

from engine.numerics.arrays import Floats, Ints, Mask
from engine.numerics.mixed.stacks import after, before, inverse, product, root
from engine.numerics.mixed.sums import Samples, Scaling, Sums

# Samples are worked on in blocks of about this many numbers an array, which stay in the processor's cache.
_BLOCK = 30_000


@dataclass(frozen=True)
class Deviance:
    """Of standardised samples, up to a constant. `dropped` (samples, p) marks coefficients that are held at zero."""

    samples: Samples
    scaling: Scaling
    restricted: bool
    dropped: Mask | None = None

    def __call__(self, covariances: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        """At block diagonal [D, Σ] (b, q + m, q + m): values, gradients of that shape, and [β, cov β] (b, p, 1 + p)."""
        step = max(1, _BLOCK // (1 + self.samples.size))
        blocks = [self._block(covariances[at : at + step], which[at : at + step]) for at in range(0, len(which), step)]
        value, gradient, fixed = map(np.concatenate, zip(*blocks, strict=True))
        return value, gradient, fixed

    def _block(self, covariances: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        sums, z, w = self.samples.sums(which), self.samples.visits.z_marker, self.samples.w_marker
        q, weight, count = len(z), sums.weight[:, None, None], sums.count[:, None, None]
        precision, log_errors = self._errors(covariances[:, q:, q:], sums)
        a, b = _weighted(sums.zz, precision[:, :, z[:, None], z]), _weighted(sums.zw, precision[:, :, z[:, None], w])
        k, kb, log_inner = _conditional(root(covariances[:, :q, :q]), a, b)
        counted_k, weighted_kb = k * count, kb * weight
        total = (sums.ww * precision[:, :, w[:, None], w]).sum(axis=1) - (b @ weighted_kb.swapaxes(2, 3)).sum(axis=1)
        value, omega, fixed = self._profile(total, which)

        gradient, u = np.zeros_like(covariances), b - product(a, kb)
        gradient[:, :q, :q] = (
            (a @ sums.count[:, None, :, None])[..., 0]
            - _summed(product(a, counted_k), a)
            - _summed(after(u, omega), u * weight)
        )
        cross = after(weighted_kb, omega)
        of_z, of_w = (np.eye(precision.shape[-1])[marker] for marker in (z, w))
        mixed = of_z.T @ np.einsum("bkiju,biju->bkij", sums.zw, cross) @ of_w
        squares = of_z.T @ np.einsum("bkiju,biju->bkij", sums.zz, counted_k + product(cross, kb, True)) @ of_z
        squares += of_w.T @ (sums.ww * omega[:, None]) @ of_w - mixed - mixed.swapaxes(2, 3)
        gradient[:, q:, q:] = (sums.values[..., None] * precision - precision @ squares @ precision).sum(axis=1)
        return (
            value + log_errors + (log_inner * sums.count).sum(axis=1),
            (gradient + gradient.swapaxes(1, 2)) / 2,
            fixed,
        )

    def _errors(self, errors: Floats, sums: Sums) -> tuple[Floats, Floats]:
        """Each pattern's Σ⁻¹ (b, k, m, m), zero for markers not measured, and the sum of log|R|."""
        patterns = self.samples.patterns
        both = patterns[:, :, None] & patterns[:, None]
        own = np.where(both, errors[:, None], np.eye(errors.shape[1]))
        pivots = np.diagonal(np.linalg.cholesky(own), axis1=2, axis2=3)
        return np.linalg.inv(own) * both, 2 * (sums.values * np.log(pivots)).sum(axis=(1, 2))

    def _profile(self, total: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        """Generalised least squares: its share of the deviance, Ω, and [β, cov β]."""
        p = len(self.scaling.origin)
        covariance, log_information = _inverse(total[:, :p, :p])
        beta = covariance @ total[:, :p, p:].sum(axis=2, keepdims=True)
        if self.dropped is not None:
            dropped = self.dropped[which][..., None]
            rows = dropped * self.scaling.fixed
            among, log_among = _inverse(rows @ covariance @ rows.swapaxes(1, 2) + ~dropped * np.eye(p))
            gain = covariance @ rows.swapaxes(1, 2) @ among
            beta -= gain @ (rows @ beta + dropped * self.scaling.origin[:, None])
            covariance, log_information = covariance - gain @ rows @ covariance, log_information + log_among
        v = np.concatenate([-beta, np.ones((len(total), total.shape[1] - p, 1))], axis=1)
        omega = v * v.swapaxes(1, 2)
        value = (omega * total).sum(axis=(1, 2))
        if self.restricted:
            omega[:, :p, :p] += covariance
            value += log_information
        return value, omega, np.concatenate([beta, covariance], axis=2)


def _conditional(factor: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
    """K, KB and log|I + L′AL|. KB is solved for, because K times B loses twice the digits when the errors are small."""
    q, transpose = factor.shape[1], factor.swapaxes(1, 2)
    inner = after(before(transpose, a), transpose) + np.eye(q)[..., None]
    solved, log_inner = inverse(np.concatenate([inner, before(transpose, b)], axis=2))
    solved = before(factor, solved)
    return after(solved[:, :, :q], factor), np.ascontiguousarray(solved[:, :, q:]), log_inner


def _weighted(sums: Floats, precision: Floats) -> Floats:
    return np.einsum("bkiju,bkij->biju", sums, precision, order="C")


def _summed(left: Floats, right: Floats) -> Floats:
    """The sum over units of `left` times the transpose of `right`."""
    flat = (*left.shape[:2], left.shape[2] * left.shape[3])
    return left.reshape(flat) @ right.reshape(flat).swapaxes(1, 2)


def _inverse(matrices: Floats) -> tuple[Floats, Floats]:
    (inverses,), (log_determinants,) = inverse(matrices.T[None])
    return np.ascontiguousarray(inverses.T), log_determinants
