"""Whether chains have converged: the rank-normalised R-hat and effective sample size of Vehtari et al. (2021).

Chains are (chains, draws, parameters), and each result is (parameters,).
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from cohortwatch.numerics.arrays import Floats


def posterior_summary(draws: Floats, ddof: int = 1) -> Floats:
    """(4, parameters) the mean, SD and 95% credible limits of `draws` (draws, parameters)."""
    return np.array([draws.mean(axis=0), draws.std(axis=0, ddof=ddof), *np.quantile(draws, [0.025, 0.975], axis=0)])


def r_hat(chains: Floats) -> Floats:
    """Split R-hat: the larger of those for the draws and for their distances from the median."""
    folded = np.abs(chains - np.median(chains, axis=(0, 1)))
    ratios = [total / within for within, total in (_variances(_normal_scores(x)) for x in (chains, folded))]
    return np.sqrt(np.maximum(*ratios))


def bulk_ess(chains: Floats) -> Floats:
    """Draws over the autocorrelation time, which is summed as Geyer's initial monotone sequence."""
    scores = _normal_scores(chains)
    count, length, _ = scores.shape
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length, axis=1)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0), axis=0)[: length - length % 2] / length
    within, total = _variances(scores)
    correlation = 1 - (within - covariance) / total
    correlation[0] = 1
    pairs = np.minimum.accumulate(correlation[0::2] + correlation[1::2]).clip(min=0)
    return count * length / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(count * length))


def _normal_scores(chains: Floats) -> Floats:
    """The halves of each chain as chains of their own, each draw replaced by the normal quantile of its rank."""
    half = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :half], chains[:, -half:]])
    ranks = rankdata(halves.reshape(-1, halves.shape[2]), axis=0)
    return ndtri((ranks - 0.375) / (len(ranks) + 0.25)).reshape(halves.shape)


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """Within chains, and over all of them. The floor gives chains that never moved a huge R-hat, not NaN."""
    within = np.maximum(chains.var(axis=1, ddof=1).mean(axis=0), 1e-12)
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(axis=0, ddof=1)
