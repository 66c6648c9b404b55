"""−2 log-likelihood with β profiled out, and its gradient, in the q × q space of the random effects.

For a subject let A = Z′R⁻¹Z, B = Z′R⁻¹W, D = LL′ and K = L (I + L′AL)⁻¹ L′. Then log|V| = log|R| + log|I + L′AL| and
W′V⁻¹W = W′R⁻¹W − B′KB. The deviance changes with the sum T of these as tr(Ω dT), where Ω = vv′ for v = (−β, 1), plus
the covariance of β under REML.
"""

from dataclasses import dataclass

import numpy as np

from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.mixed.stacks import after, before, inverse, product, root
from cohortwatch.numerics.mixed.sums import BLOCK, Samples, Scaling, Sums


@dataclass(frozen=True)
class Deviance:
    """Of standardised samples, up to a constant. `dropped` (samples, p) marks coefficients that are held at zero."""

    samples: Samples
    scaling: Scaling
    restricted: bool
    dropped: Mask | None = None

    def __call__(self, covariances: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        """At block diagonal [D, Σ] (b, q + m, q + m): values, gradients of that shape, and [β, cov β] (b, p, 1 + p)."""
        step = max(1, BLOCK // (1 + self.samples.size))
        blocks = [self._block(covariances[at : at + step], which[at : at + step]) for at in range(0, len(which), step)]
        value, gradient, fixed = map(np.concatenate, zip(*blocks, strict=True))
        return value, gradient, fixed

    def _block(self, covariances: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        samples = self.samples
        z, w, ww, values = samples.visits.z_marker, samples.w_marker, samples.ww[which], samples.values[which]
        precision, log_errors = self._errors(covariances[:, len(z) :, len(z) :], values)
        factor, weights = root(covariances[:, : len(z), : len(z)]), precision[:, :, z[:, None], np.r_[z, w]]
        parts = [_Part.of(sums, factor, weights) for sums in samples.sums(which)]
        total = (ww * precision[:, :, w[:, None], w]).sum(axis=1) - sum(part.explained for part in parts)
        value, omega, fixed = self._profile(total, which)

        by_effects, by_zz, by_zw = map(sum, zip(*(part.derivatives(omega) for part in parts), strict=True))
        of_z, of_w = (np.eye(precision.shape[-1])[marker] for marker in (z, w))
        mixed = of_z.T @ by_zw @ of_w
        squares = of_z.T @ by_zz @ of_z + of_w.T @ (ww * omega[:, None]) @ of_w - mixed - mixed.swapaxes(2, 3)
        half = np.zeros_like(covariances)
        half[:, : len(z), : len(z)] = by_effects / 2
        half[:, len(z) :, len(z) :] = (values[..., None] * precision - precision @ squares @ precision).sum(axis=1) / 2
        return value + log_errors + sum(part.log_inner for part in parts), half + half.swapaxes(1, 2), fixed

    def _errors(self, errors: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Each pattern's Σ⁻¹ (b, k, m, m), zero for markers not measured, and the sum of log|R|."""
        patterns = self.samples.patterns
        both = patterns[:, :, None] & patterns[:, None]
        own = np.where(both, errors[:, None], np.eye(errors.shape[1]))
        pivots = np.diagonal(np.linalg.cholesky(own), axis1=2, axis2=3)
        return np.linalg.inv(own) * both, 2 * (values * np.log(pivots)).sum(axis=(1, 2))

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


@dataclass(frozen=True)
class _Part:
    """A, B, K and KB of some units, with the sums over them of B′KB and of log|I + L′AL|."""

    sums: Sums
    a: Floats
    b: Floats
    k: Floats
    kb: Floats
    explained: Floats
    log_inner: Floats

    @classmethod
    def of(cls, sums: Sums, factor: Floats, weights: Floats) -> "_Part":
        """KB is solved for, because K times B loses twice the digits when the errors are small."""
        q, transpose = factor.shape[1], factor.swapaxes(1, 2)
        a, b = _weighted(sums.zz, weights[..., :q]), _weighted(sums.zw, weights[..., q:])
        inner = after(before(transpose, a), transpose) + np.eye(q)[..., None]
        solved, log_inner = inverse(np.concatenate([inner, before(transpose, b)], axis=2))
        solved = before(factor, solved)
        k, kb = after(solved[:, :, :q], factor), np.ascontiguousarray(solved[:, :, q:])
        explained = (b @ (kb * sums.weight[:, None, None]).swapaxes(2, 3)).sum(axis=1)
        return cls(sums, a, b, k, kb, explained, (log_inner * sums.count).sum(axis=1))

    def derivatives(self, omega: Floats) -> tuple[Floats, Floats, Floats]:
        """By D; by the weights on Z′Z; and minus half of that by the weights on Z′W."""
        sums, a, kb = self.sums, self.a, self.kb
        weight, counted_k, u = sums.weight[:, None, None], self.k * sums.count[:, None, None], self.b - product(a, kb)
        by_effects = (a @ sums.count[:, None, :, None])[..., 0] - _summed(product(a, counted_k), a)
        cross = after(kb, omega) * weight
        return (
            by_effects - _summed(after(u, omega), u * weight),
            np.einsum("bkiju,biju->bkij", sums.zz, counted_k + product(cross, kb, transposed=True)),
            np.einsum("bkiju,biju->bkij", sums.zw, cross),
        )


def _weighted(sums: Floats, precision: Floats) -> Floats:
    return np.einsum("bkiju,bkij->biju", sums, precision, order="C")


def _summed(left: Floats, right: Floats) -> Floats:
    """The sum over units of `left` times the transpose of `right`."""
    flat = (*left.shape[:2], left.shape[2] * left.shape[3])
    return left.reshape(flat) @ right.reshape(flat).swapaxes(1, 2)


def _inverse(matrices: Floats) -> tuple[Floats, Floats]:
    (inverses,), (log_determinants,) = inverse(matrices.T[None])
    return np.ascontiguousarray(inverses.T), log_determinants
