"""The marginal log likelihood of a cohort, Σ log ∫ p(markers | b) p(events | b) N(b; 0, D) db, and its scores.

An interval-censored event adds Σ w_j [S(t_{j-1} | b) - S(t_j | b)] over the intervals between tests, with the weights
of `models.onset`; for a perfect test that is S(left | b) - S(right | b). The integrals are by adaptive quasi-Monte
Carlo, and the scores by Fisher's identity: each is the posterior mean of the score given b and the interval.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.time_scale import earliest_ends, rounding
from cohortwatch.models.joint.evidence import Evidence, Exposure
from cohortwatch.models.joint.structure import Parameters, Structure
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.numerics.random_effects.integral import expectations
from cohortwatch.numerics.random_effects.rules import Rule
from cohortwatch.numerics.random_effects.terms import CENSORED, COUNT_SCORE

# Who is integrated by which rule.
Groups = list[tuple[Ints, Rule]]


class Scores(NamedTuple):
    """A row for each person, or one for their sum.

    linear: the derivatives by β, the log of each residual scale, each cause's coefficients, the logit of the
        sensitivity if biopsies miss, each imaging's accuracy, and each marker's shape.
    squares: E[b b'], flattened, from which those by D follow.
    """

    log_likelihood: float
    modes: Floats
    linear: Floats
    squares: Floats


def exposure(cohort: Cohort, cause: str) -> Exposure:
    """A cause that biopsies find is ruled out until the last negative one; any other until follow-up ends."""
    outcomes = cohort.outcomes
    free = outcomes["left" if cause in cohort.observation.found_by_test else "end"].to_numpy(float).clip(0)
    happened = (outcomes["cause"] == cause).to_numpy()
    found = np.where(happened, outcomes["right"].to_numpy(float), 0).clip(free)
    if cause in cohort.observation.found_by_test or not (rounded := rounding(cohort)):
        return Exposure(free, found, happened)
    # A rounded event is interval-censored, and every other cause stops halfway through its interval.
    earliest = earliest_ends(cohort, rounded)
    free = np.where(happened, earliest, (earliest + free) / 2)
    return Exposure(free, np.where(happened, found, free), happened)


class Likelihood:
    def __init__(self, structure: Structure, cohort: Cohort, nodes: int) -> None:
        self.exposures = [exposure(cohort, cause.name) for cause in structure.causes]
        self.history = cohort.history()
        self.evidence = evidence = Evidence(structure, self.history, self.exposures, nodes)
        self.variant = _rule_variants(evidence)
        self._marker_sums = [_PersonSums(block.row, evidence.people) for block in evidence.markers]
        self._cause_sums = [_PersonSums(block.row, evidence.people) for block in evidence.causes]
        self._value_sums = [_PersonSums(values.row, evidence.people) for values in evidence.values]
        distributions = [design.distribution for design in structure.markers]
        self._scaled = [float(distribution.continuous) for distribution in distributions]
        self._measured = [
            (block.kind != CENSORED) * scaled for scaled, block in zip(self._scaled, evidence.markers, strict=True)
        ]
        self._counts = np.array([measured.sum() for measured in self._measured])
        self._constant = sum(
            distribution.log_constant(values.y, values.limit)
            for distribution, values, design in zip(distributions, evidence.values, structure.markers, strict=True)
            if not design.shape
        )
        columns = evidence.columns
        self._fixed_of_x = np.eye(sum(structure.fixed_sizes))[columns.x_source]
        self._link_of_x, self._link_of_z = (np.eye(evidence.links)[link] for link in (columns.x_link, columns.z_link))

    @property
    def values_a_marker(self) -> Floats:
        """The number of each marker's values that have a residual."""
        return self._counts

    def scores(self, parameters: Parameters, groups: Groups, modes: Floats | None, each: bool) -> Scores:
        evidence, columns = self.evidence, self.evidence.columns
        terms = evidence.terms(parameters)
        posterior = expectations(terms, parameters.covariance, groups, self.variant, modes)
        by_fixed, by_scale, by_hazard, by_shape = [], [], [], []
        shaped, constant = evidence.shaped(parameters), self._constant
        for k, (block, place) in enumerate(zip(evidence.markers, evidence.marker_places, strict=True)):
            total, term_score = self._marker_sums[k], posterior.term_score[place]
            if k in shaped:
                values, value_sums = evidence.values[k], self._value_sums[k]
                constant += shaped[k].log_constant(values.y, values.limit)
                by_constant = value_sums(value_sums.ones, shaped[k].constant_scores(values.y), each)
                by_shape.append(total(term_score, shaped[k].shift(values.y)[1], each) + by_constant)
                term_score = term_score * (block.kind != COUNT_SCORE)
            stretch = terms.offset[place] * term_score + np.einsum(
                "ja,ja->j", block.z, posterior.score_moment[place, columns.random[k]]
            )
            by_fixed.append(total(term_score, block.x, each))
            by_scale.append(total(total.ones, (-self._scaled[k] * stretch - self._measured[k])[:, None], each))
        fixed = np.concatenate(by_fixed, axis=1)
        for c, (block, place) in enumerate(zip(evidence.causes, evidence.cause_places, strict=True)):
            total, own = self._cause_sums[c], block.x.shape[1] - len(columns.x_link)
            by_x = total(posterior.term_score[place], block.x, each)
            by_z = total(total.ones, block.z * (posterior.score_moment[place] @ evidence.effect_of_z.T), each)
            fixed += by_x[:, own:] * parameters.hazards[c][own + columns.x_link] @ self._fixed_of_x
            by_alpha = by_x[:, own:] * parameters.fixed[columns.x_source] @ self._link_of_x + by_z @ self._link_of_z
            by_hazard += [by_x[:, :own], by_alpha]
        squares = posterior.squares.reshape(evidence.people, -1)
        constant += evidence.log_weight_scale - self._counts @ np.log(parameters.scales)
        by_detection = self._detection_scores(parameters, posterior.onset_chance, each)
        return Scores(
            posterior.log_likelihood.sum() + constant,
            posterior.modes,
            np.concatenate([fixed, *by_scale, *by_hazard, *by_detection, *by_shape], axis=1),
            squares if each else squares.sum(axis=0, keepdims=True),
        )

    def _detection_scores(self, parameters: Parameters, onset_chance: Floats, each: bool) -> list[Floats]:
        evidence = self.evidence

        def averaged(c: int, scores: Floats) -> Floats:
            weighted = scores * onset_chance[evidence.onset_places[c], None]
            return np.add.reduceat(weighted, evidence.onsets[c].first[: -1 if each else 1])

        parts = []
        if evidence.structure.misses:
            by_cause = [
                averaged(c, intervals.sensitivity_scores(parameters.sensitivity)[:, None])
                for c, intervals in evidence.onsets.items()
            ]
            parts.append(np.sum(by_cause, axis=0))
        for k, accuracy in enumerate(parameters.accuracies):
            parts.append(averaged(0, evidence.onsets[0].scans[k].scores(accuracy)))
        return parts


class _PersonSums:
    """Weighted sums of the rows of a block's matrix: for each person, or for all together."""

    def __init__(self, row: Ints, people: int) -> None:
        self.ones = np.ones(len(row))
        first = np.searchsorted(row, np.arange(people + 1))
        self._by_person = sparse.csr_array((self.ones, np.arange(len(row)), first), (people, len(row)))

    def __call__(self, weights: Floats, matrix: Floats, each: bool) -> Floats:
        if not each:
            return (weights @ matrix)[None]
        self._by_person.data = weights
        return self._by_person @ matrix


def _rule_variants(evidence: Evidence) -> Ints:
    """Deals people among the variants of a rule, so that their errors cancel and do not add up.

    It goes by their marker values, so that neither ids, nor order, nor the time unit changes a result.
    """
    digest = np.zeros(evidence.people)
    for block, values in zip(evidence.markers, evidence.values, strict=True):
        value = block.base + block.sign + values.y[block.source] * (block.kind == COUNT_SCORE)
        place = np.arange(len(block.row)) - np.searchsorted(block.row, block.row)
        digest += np.bincount(block.row, value * np.sqrt(place + 2), evidence.people)
    return (np.floor(digest * 1000 * np.pi) % 2**20).astype(np.intp)
