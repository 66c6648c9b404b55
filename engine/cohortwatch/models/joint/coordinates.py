"""The coordinates in which a fit searches and samples, and the weak priors that are stated in them.

Every coordinate is free of units and of order one: designs are whitened, and markers and covariates scaled by their
spread. D = (G L)(G L)', where G does that scaling and L is lower triangular, with its diagonal on the log scale.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logit

from cohortwatch.cohort.history import History
from cohortwatch.cohort.observation import Sensitivity
from cohortwatch.errors import DataError, SpecError
from cohortwatch.models.joint.directions import Association
from cohortwatch.models.joint.evidence import Block, Exposure
from cohortwatch.models.joint.likelihood import Likelihood, Scores
from cohortwatch.models.joint.structure import Cause, Parameters, Structure, consecutive
from cohortwatch.models.markers import MarkerDesign
from cohortwatch.models.onset import Detection
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.linear_algebra import from_log_cholesky, to_log_cholesky, whitening

_FIXED_SD, _SCALE_SD, _ROOT_SD, _HAZARD_SD, _BASELINE_SD = 10.0, 3.0, 5.0, 3.0, 10.0
# The second differences of a log baseline hazard are normal, with a gamma-distributed precision that is integrated out.
_SMOOTHING_SHAPE, _SMOOTHING_RATE = 2.0, 0.2


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A position is the linear coordinates, then the entries of L; `free_covariance` false leaves those out.

    [β, log scales, each cause's coefficients, logit sensitivity, each imaging's accuracy, each marker's shape] =
    origin + axes @ linear coordinates, whose prior SDs are `spread`.
    baselines: where the coefficients of each log baseline hazard lie in a position.
    """

    structure: Structure
    origin: Floats
    axes: Floats
    spread: Floats
    baselines: list[slice]
    scaling: Floats
    free_covariance: bool = True

    @cached_property
    def _entries(self) -> tuple[Ints, Ints, Ints]:
        """The row and column of each entry of L, and where those on its diagonal lie in a position."""
        row, column = np.tril_indices(len(self.scaling) * self.free_covariance)
        return row, column, len(self.spread) + np.flatnonzero(row == column)

    @cached_property
    def _places(self) -> list[slice]:
        structure = self.structure
        links = len(structure.links)
        hazards = [cause.size + len(structure.design_of(cause).names) + links for cause in structure.causes]
        return consecutive([sum(self.structure.fixed_sizes), len(self.structure.markers), *hazards])

    @cached_property
    def detection_places(self) -> list[slice]:
        """Among the linear parameters: the sensitivity, which is empty for a perfect test, and then each accuracy."""
        sizes = [int(self.structure.misses), *(imaging.size for imaging in self.structure.imaging)]
        return consecutive([self._places[-1].stop, *sizes])[1:]

    @cached_property
    def _shape_places(self) -> list[slice]:
        sizes = [len(design.shape) for design in self.structure.markers]
        return consecutive([self.detection_places[-1].stop, *sizes])[1:] if any(sizes) else []

    @cached_property
    def _penalties(self) -> list[Floats]:
        differences = [np.diff(np.eye(place.stop - place.start), 2, axis=0) for place in self.baselines]
        return [one.T @ one for one in differences]

    @property
    def size(self) -> int:
        return len(self.spread) + len(self._entries[0])

    @cached_property
    def in_baselines(self) -> Mask:
        inside = np.zeros(self.size, dtype=bool)
        for place in self.baselines:
            inside[place] = True
        return inside

    def root(self, position: Floats) -> Floats:
        size = len(self.scaling)
        return from_log_cholesky(position[len(self.spread) :], size) if self.free_covariance else np.eye(size)

    def parameters(self, position: Floats) -> Parameters:
        linear = self.origin + self.axes @ position[: len(self.spread)]
        fixed, log_scales, *hazards = (linear[place] for place in self._places)
        root = self.scaling @ self.root(position)
        detection = self.detection(position[None])
        return Parameters(
            fixed=fixed,
            scales=np.exp(log_scales),
            covariance=root @ root.T,
            hazards=tuple(hazards),
            sensitivity=detection.sensitivity.item(),
            accuracies=tuple(accuracy[0] for accuracy in detection.accuracies),
            shapes=tuple(linear[place] for place in self._shape_places),
        )

    def detection(self, positions: Floats) -> Detection:
        linear = self.origin + positions[:, : len(self.spread)] @ self.axes.T
        log_odds, *accuracies = (linear[:, place] for place in self.detection_places)
        return Detection(expit(log_odds[:, 0]) if log_odds.size else np.ones(len(linear)), tuple(accuracies))

    def hazards(self, positions: Floats) -> tuple[Floats, ...]:
        """Each cause's coefficients, a row for each of `positions`."""
        linear = self.origin + positions[:, : len(self.spread)] @ self.axes.T
        return tuple(linear[:, place] for place in self._places[2:])

    def smoothing(self, position: Floats) -> Floats:
        """The part of the prior's curvature that smooths the baseline hazards."""
        return self.prior(position)[2] * np.outer(self.in_baselines, self.in_baselines)

    def scores(self, position: Floats, scores: Scores, people: int) -> Floats:
        """The scores in these coordinates; by L they are inverse(L)' (E[u u'] - I), where b = G L u."""
        row, column, _ = self._entries
        root = self.root(position)
        inverse, whiten = np.linalg.inv(root), np.linalg.inv(self.scaling @ root)
        pairs = (inverse.T @ whiten)[row, :, None] * whiten[column, None, :]
        by_root = scores.squares @ pairs.reshape(len(row), root.size).T
        by_root -= inverse[column, row] * people / len(by_root)
        by_root *= np.where(row == column, root[row, column], 1)
        return np.concatenate([scores.linear @ self.axes, by_root], axis=1)

    def prior(self, position: Floats) -> tuple[float, Floats, Floats]:
        """The log density, its gradient, and a positive definite stand-in for its curvature.

        The entries of L are normal, so on the log scale its diagonal is kept off zero, and D from being singular.
        """
        row, column, diagonal = self._entries
        value = np.concatenate([position[: len(self.spread)], self.root(position)[row, column]])
        precision = np.concatenate([self.spread, np.full(len(row), _ROOT_SD)]) ** -2
        density, gradient = position[diagonal].sum() - precision @ value**2 / 2, -precision * value
        gradient[diagonal] = gradient[diagonal] * value[diagonal] + 1
        precision[diagonal] = 1
        curvature = np.diag(precision)
        for place, penalty in zip(self.baselines, self._penalties, strict=True):
            penalty_gradient = penalty @ position[place]
            shape, rate = (
                _SMOOTHING_SHAPE + (len(penalty) - 2) / 2,
                _SMOOTHING_RATE + penalty_gradient @ position[place] / 2,
            )
            density -= shape * np.log(rate)
            gradient[place] -= shape / rate * penalty_gradient
            curvature[place, place] += shape / rate * penalty
        return density, gradient, curvature

    def em_step(self, position: Floats, scores: Scores, likelihood: Likelihood) -> Floats:
        """An EM step for D and the residual scales, which is safe however far they are from the estimates."""
        whiten, moved = np.linalg.inv(self.scaling), position.copy()
        squares = whiten @ scores.squares.reshape(whiten.shape) @ whiten.T
        values, vectors = np.linalg.eigh(squares / likelihood.evidence.people)
        moved[len(self.spread) :] = to_log_cholesky(vectors * values.clip(1e-4) @ vectors.T)
        ratio = 1 + scores.linear[0, self._places[1]] / likelihood.values_a_marker.clip(1)
        moved[: len(self.spread)] += np.log(ratio.clip(0.01)) / 2 @ self.axes[self._places[1]]
        return moved


def all_parameters(likelihood: Likelihood, refit: bool, held: Collection[Association] = ()) -> Coordinates:
    """Centred on least squares for the markers and on level hazards without associations.

    A term that the data cannot tell from the others is refused, except in a `refit`, where it is held at zero. So are
    the `held` associations.
    """
    evidence, structure = likelihood.evidence, likelihood.evidence.structure
    markers = [
        _marker_start(design, block, values.y[block.source], refit)
        for design, block, values in zip(structure.markers, evidence.markers, evidence.values, strict=True)
    ]
    fixed, fixed_axes, scaling, spread, noise = zip(*markers, strict=True)
    scaled = np.array([design.distribution.continuous for design in structure.markers])
    origins = [*fixed, np.log(noise) * scaled]
    axes = [*fixed_axes, np.eye(len(scaled))[:, scaled]]
    spreads = [np.full(sum(structure.fixed_sizes), _FIXED_SD), np.full(scaled.sum(), _SCALE_SD)]
    baselines = []
    for cause, block, exposure in zip(structure.causes, evidence.causes, likelihood.exposures, strict=True):
        centre, scale = _standardisation(likelihood, cause, block, np.concatenate(fixed), np.array(spread), refit)
        start = sum(map(len, spreads))
        baselines += consecutive([start, *_baseline_sizes(cause)])[1:]
        origins.append(np.r_[np.full(cause.size, _log_rate(exposure)), np.zeros(len(scale))])
        # The B-splines sum to one, so centring a term shifts all their coefficients alike.
        axes.append(block_diag(np.eye(cause.size), np.diag(1 / scale)))
        axes[-1][: cause.size, cause.size :] = -centre / scale
        first_link = axes[-1].shape[1] - len(structure.links)
        axes[-1] = np.delete(axes[-1], [first_link + link for c, link in held if structure.causes[c] is cause], axis=1)
        spreads.append(np.r_[np.full(cause.size, _BASELINE_SD), np.full(axes[-1].shape[1] - cause.size, _HAZARD_SD)])
    for origin, free, sd in _detection_priors(likelihood, structure.sensitivity.sd > 0):
        origins.append(origin)
        axes.append(np.eye(len(origin), len(origin) * free))
        spreads.append(sd[: len(sd) * free])
    shapes = np.concatenate([design.shape for design in structure.markers])
    origins.append(shapes)
    axes.append(np.eye(len(shapes)))
    spreads.append(np.full(len(shapes), _SCALE_SD))
    origin, prior_sd = np.concatenate(origins), np.concatenate(spreads)
    return Coordinates(structure, origin, block_diag(*axes), prior_sd, baselines, block_diag(*scaling))


def baselines_only(likelihood: Likelihood, held: Parameters, free: list[bool]) -> Coordinates:
    """The log baseline hazards of the `free` causes vary, from level at the cohort's own rates.

    So does a sensitivity with a prior, along with the first cause; and an accuracy of imaging that `held` lacks.
    """
    evidence, structure = likelihood.evidence, likelihood.evidence.structure
    offset = evidence.terms(held).offset
    origins = [held.fixed, np.log(held.scales)]
    axes = [np.empty((len(held.fixed) + len(held.scales), 0))]
    for c, (cause, hazard) in enumerate(zip(structure.causes, held.hazards, strict=True)):
        axes.append(np.eye(len(hazard), cause.size * free[c]))
        typical = (offset[evidence.cause_places[c]] - evidence.causes[c].base).mean() if free[c] else 0
        origins.append(hazard + axes[-1].sum(axis=1) * (_log_rate(likelihood.exposures[c]) - typical))
    sizes = [size for c, cause in enumerate(structure.causes) if free[c] for size in _baseline_sizes(cause)]
    spreads = [np.full(sum(sizes), _BASELINE_SD)]
    for origin, varies, sd in _detection_priors(likelihood, free[0] and structure.sensitivity.sd > 0, held.accuracies):
        origins.append(origin)
        axes.append(np.eye(len(origin), len(origin) * varies))
        spreads.append(sd[: len(sd) * varies])
    origins.append(np.concatenate([design.shape for design in structure.markers]))
    axes.append(np.empty((len(origins[-1]), 0)))
    origin, spread, root = np.concatenate(origins), np.concatenate(spreads), np.linalg.cholesky(held.covariance)
    return Coordinates(structure, origin, block_diag(*axes), spread, consecutive(sizes), root, free_covariance=False)


def _baseline_sizes(cause: Cause) -> list[int]:
    return [cause.size // cause.strata] * cause.strata


def _detection_priors(
    likelihood: Likelihood, learns_sensitivity: bool, held: tuple[Floats, ...] = ()
) -> Iterator[tuple[Floats, bool, Floats]]:
    """For the sensitivity and each accuracy: its prior mean, whether it varies, and its prior SDs."""
    structure = likelihood.evidence.structure
    if structure.misses:
        yield (
            np.array([logit(structure.sensitivity.mean)]),
            learns_sensitivity,
            np.array([logit_sd(structure.sensitivity)]),
        )
    for k, imaging in enumerate(structure.imaging):
        origin = held[k] if held else imaging.first_guess(likelihood.history)
        yield origin, not held and imaging.source == "cohort", imaging.prior_sd


def logit_sd(prior: Sensitivity) -> float:
    """The prior of a sensitivity is logit-normal, with its median at `mean` and this SD by the delta method."""
    return prior.sd / (prior.mean * (1 - prior.mean))


def _log_rate(exposure: Exposure) -> float:
    return float(np.log(max(exposure.happened.sum(), 0.5) / exposure.times().sum()))


def _marker_start(
    design: MarkerDesign, block: Block, y: Floats, refit: bool
) -> tuple[Floats, Floats, Floats, float, float]:
    """Its starting β, the axes of β and of b, its spread, and its starting residual scale."""
    name = design.marker.name
    distribution = design.distribution
    if np.ptp(y) == 0:
        raise DataError(f"The marker '{name}' always has the same value, so it cannot predict. Leave it out.")
    if distribution.continuous and np.bincount(block.row).max() < 2:
        raise DataError(f"Nobody has two values of '{name}', so it has no course. Use it as a covariate instead.")
    if not block.z.shape[1]:
        raise SpecError(f"The marker '{name}' needs something that differs between people. Write random = \"1\".")
    fixed_axes = _whitening(block.x, [] if refit else design.fixed.names, f"the fixed formula of '{name}'")
    random_axes = _whitening(block.z, design.random.names, f"the random formula of '{name}'")
    response = distribution.working_response(y)
    fixed = fixed_axes @ (response @ block.x @ fixed_axes) / len(y)
    spread = distribution.spread(y, response - block.x @ fixed)
    # At the origin, half of the spread is between people and half is noise.
    return fixed, fixed_axes * spread, random_axes * spread / np.sqrt(2 * block.z.shape[1]), spread, spread / 2


def _whitening(x: Floats, names: list[str], where: str) -> Floats:
    """A such that x A has orthogonal columns of unit mean square. A dependent column is refused if it has a name."""
    axes, kept = whitening(x)
    if names and not kept.all():
        name = names[kept.argmin()]
        raise SpecError(f"In {where}, '{name}' is constant or follows from the other terms. Leave it out.")
    # QR's signs depend on the first rows, and a refit starts from another sample's position.
    return axes * np.sign(axes.diagonal())


def _standardisation(
    likelihood: Likelihood, cause: Cause, block: Block, fixed: Floats, spread: Floats, refit: bool
) -> tuple[Floats, Floats]:
    """The centre and scale of each covariate and association."""
    structure, columns = likelihood.evidence.structure, likelihood.evidence.columns
    names = structure.design_of(cause).names
    w, x = np.split(block.x[:, cause.size :], [len(names)], axis=1)
    if not refit:
        member = block.x[:, : cause.size].reshape(len(w), cause.strata, -1).sum(axis=2)
        member = member[:, member.any(axis=0)]
        _whitening(np.c_[member, w], ["Intercept"] * member.shape[1] + names, "the covariates")
    centres, scales = list(w.mean(axis=0)), list(np.where(np.ptp(w, axis=0) > 0, w.std(axis=0), 1))
    typical, terms = x.mean(axis=0) * fixed[columns.x_source], np.abs(block.z).max(axis=0)
    sizes = [size for design in structure.markers for size in _group_sizes(design, likelihood.history)]
    for a, (k, form) in enumerate(structure.links):
        if not terms[columns.z_link == a].any():
            name = structure.markers[k].marker.name
            raise SpecError(
                f"The {form} of '{name}' is the same for everyone, so its association cannot be estimated. Put time "
                "in its random formula, or remove that association."
            )
        centres.append(typical[columns.x_link == a].sum())
        scales.append(sizes[a] * spread[k] / (structure.span / 4 if form == "slope" else 1))
    return np.array(centres), np.array(scales)


def _group_sizes(design: MarkerDesign, history: History) -> list[float]:
    """For each of its links, the root mean square of the column that multiplies it."""
    by = design.by.matrix(history.covariates, len(history)) if design.by else np.ones((1, 1))
    return np.sqrt((by**2).mean(axis=0)).tolist() * len(design.marker.association)
