"""The stacked data of a landmark supermodel: a row for each person at each landmark while still at risk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.time_scale import unrounded
from cohortwatch.errors import DataError
from cohortwatch.formula.design import Design
from cohortwatch.formula.splines import event_knots
from cohortwatch.models.baseline.inputs import entry_design
from cohortwatch.models.known_accuracy import KnownAccuracy
from cohortwatch.models.landmark.features import FeatureScaling, MarkerScaling, MarkerSeries, series_of
from cohortwatch.models.landmark.layout import LandmarkLayout
from cohortwatch.models.landmark.spec import LandmarkSpec
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.landmark.hazard import HazardEstimate, HazardTerms, fit_hazard
from cohortwatch.numerics.landmark.outcomes import DatedOutcomes, IntervalOutcomes
from cohortwatch.numerics.survival import exposure

FEWEST_EVENTS = 5
LANDMARKS = 14
# Past these sizes each person stands at only some of the landmarks, in turn.
_MOST_ROWS, _MOST_CELLS = 12_000, 600_000
_PIECES = 5


class _Rows(NamedTuple):
    person: Ints
    as_of: Floats
    summaries: Floats
    people: int


@dataclass(frozen=True, eq=False)
class LandmarkData:
    """`person` is each row's position in the cohort, and `people` counts those at risk at some landmark.

    outcomes: for each cause that happened, its likelihood and the log of its crude rate.
    """

    spec: LandmarkSpec
    cohort: Cohort
    tests: KnownAccuracy
    layout: LandmarkLayout
    person: Ints
    people: int
    terms: HazardTerms
    outcomes: dict[str, tuple[DatedOutcomes | IntervalOutcomes, float]]

    @classmethod
    def of(cls, spec: LandmarkSpec, cohort: Cohort, tests: KnownAccuracy, earlier: Design | None = None) -> Self:
        """With a layout that is learned from these people."""
        cohort.require_times("A landmark model")
        cohort = unrounded(cohort)
        end, series = cohort.outcomes["end"].to_numpy(float), series_of(spec.markers, cohort.history())
        if not (span := float(np.quantile(end, 0.95))) > 0:
            raise DataError("Hardly anybody has follow-up after entry. Check the column of the end of follow-up.")
        markers = MarkerScaling.learn(spec.markers, series, span)
        rows = _rows(cohort, series, markers)
        design = entry_design(spec.covariates, cohort, earlier)
        at_entry = design.matrix(cohort.covariates, len(cohort))
        layout = LandmarkLayout(
            markers=markers,
            features=FeatureScaling.learn(rows.summaries),
            covariates=design,
            covariate_scaling=[at_entry.mean(axis=0), np.where(np.ptp(at_entry, axis=0) > 0, at_entry.std(axis=0), 1)],
            knots=event_knots(0, _event_times(cohort).clip(0, span), span, _PIECES),
            clock=cohort.clock,
            clock_knots=np.linspace(cohort.origins.min(), (cohort.origins + end).max(), _PIECES + 1),
            looks_back=cohort.observation.interval_censored,
            has_knee=True,
        )
        return cls.laid_out(spec, cohort, tests, layout.centred(rows.as_of, end[rows.person]), rows)

    @classmethod
    def laid_out(
        cls, spec: LandmarkSpec, cohort: Cohort, tests: KnownAccuracy, layout: LandmarkLayout, rows: _Rows | None = None
    ) -> Self:
        cohort = cohort if rows else unrounded(cohort)
        person, as_of, summaries, people = rows or _rows(
            cohort, series_of(spec.markers, cohort.history()), layout.markers
        )
        causes = cohort.outcomes["cause"].to_numpy()[person]
        occurring = [name for name in cohort.causes if (causes == name).any()]
        outcomes = {name: _outcomes(cohort, name, person, as_of, layout, tests) for name in occurring}
        terms = layout.terms(cohort.covariates.iloc[person], as_of, summaries)
        return cls(spec, cohort, tests, layout, person, people, terms, outcomes)

    def with_new_baseline(self, cause: str, held: Floats | None) -> HazardEstimate:
        """The baseline is fitted, with the covariates and markers `held` as in those coefficients, or else at zero."""
        outcomes, log_rate = self.outcomes[cause]
        prior, terms = self.layout.prior(log_rate, np.zeros(0)), self.terms
        fixed, baseline = len(prior.mean), self.layout.in_baseline
        coefficients = np.zeros(fixed + terms.summaries[0].size)
        if held is not None:
            coefficients = held * np.r_[~baseline, np.ones(len(held) - fixed)]
        offset = terms.linear_predictor(coefficients)
        plain = terms.plain[:, : terms.plain.shape[1] - len(self.layout.covariates.names)]
        free = HazardTerms(terms.cells, terms.fading[..., :0], plain, terms.summaries[:, :0], terms.has_knee, offset)
        prior = replace(prior, mean=prior.mean[baseline], sd=prior.sd[baseline])
        estimate = fit_hazard(free, outcomes, self.person, prior)
        return _placed(estimate, np.flatnonzero(baseline), coefficients)

    def fit(self, cause: str, chosen: Mask | None = None, held_out: Sequence[Mask] = ()) -> HazardEstimate:
        """With all markers, or the `chosen` ones. Coefficients are always laid out for all.

        held_out: groups of people, for the estimate's `without`.
        """
        outcomes, log_rate = self.outcomes[cause]
        signs = np.array([marker.sign for marker in self.spec.markers], dtype=float)
        used = np.ones(len(signs), dtype=bool) if chosen is None else chosen
        if cause != self.cohort.event:
            # Were such a marker to hasten a competing event, a higher value could lower the risk.
            used = used & (signs == 0)
        terms = self.terms if used.all() else replace(self.terms, summaries=self.terms.summaries[:, used])
        prior = self.layout.prior(log_rate, signs[used])
        estimate = fit_hazard(terms, outcomes, self.person, prior, [group[self.person] for group in held_out])
        place = np.r_[np.ones(len(prior.mean), dtype=bool), used.repeat(len(prior.shape))]
        return _placed(estimate, np.flatnonzero(place), np.zeros(len(place)))


def _placed(estimate: HazardEstimate, place: Ints, others: Floats) -> HazardEstimate:
    coefficients, covariance = np.tile(others, (1 + len(estimate.without), 1)), np.zeros((len(others), len(others)))
    coefficients[:, place] = [estimate.coefficients, *estimate.without]
    covariance[np.ix_(place, place)] = estimate.covariance
    return HazardEstimate(coefficients[0], covariance, tuple(coefficients[1:]))


def likely_rows(people: int, markers: int) -> float:
    """People are at risk at about half of the landmarks."""
    return max(min(people * LANDMARKS / 2, _most_rows(markers)), people)


def _most_rows(markers: int) -> float:
    return min(_MOST_ROWS, _MOST_CELLS / max(markers, 1))


def _rows(cohort: Cohort, series: MarkerSeries, markers: MarkerScaling) -> _Rows:
    """Landmarks lie closer together early on, where most people are. They avoid round times, on which visits fall."""
    landmarks = 0.9 * markers.span * (np.arange(LANDMARKS) / (LANDMARKS - 0.987)) ** 1.3
    measured_from = np.full(len(cohort), np.inf)
    np.minimum.at(measured_from, series.row, series.time)
    at_risk = (measured_from[:, None] <= landmarks) & (landmarks < cohort.outcomes[["end"]].to_numpy(float))
    if (events := (cohort.outcomes["cause"][at_risk.any(axis=1)] == cohort.event).sum()) < FEWEST_EVENTS:
        raise DataError(
            f"Estimating the risk of '{cohort.event}' needs at least {FEWEST_EVENTS} such events after a marker's "
            f"value, and the cohort has {events}. Widen who is eligible, or wait for more follow-up."
        )
    stride = int(min(np.ceil(at_risk.sum() / _most_rows(len(markers.line))), LANDMARKS // 2))
    person, landmark = np.nonzero(at_risk)
    kept = (person + landmark) % stride == 0
    person, as_of = person[kept], landmarks[landmark[kept]]
    return _Rows(person, as_of, markers.summaries(series, person, as_of), int(at_risk.any(axis=1).sum()))


def _event_times(cohort: Cohort) -> Floats:
    found = cohort.outcomes[cohort.outcomes["cause"] == cohort.event]
    return (found["left"] + found["right"]).to_numpy(float) / 2


def _outcomes(
    cohort: Cohort, cause: str, person: Ints, as_of: Floats, layout: LandmarkLayout, tests: KnownAccuracy
) -> tuple[DatedOutcomes | IntervalOutcomes, float]:
    """And the log of the crude rate."""
    left, right, end = (cohort.outcomes[name].to_numpy(float)[person] for name in ("left", "right", "end"))
    happened, edges = cohort.outcomes["cause"].to_numpy()[person] == cause, layout.edges(as_of)
    outcomes: DatedOutcomes | IntervalOutcomes
    if cause in cohort.observation.found_by_test:
        # Only the event of interest is taken to be missed by biopsies and to show on scans.
        tests = tests if cause == cohort.event else KnownAccuracy()
        scans = cohort.measurements["marker"].isin([imaging.name for imaging in tests.imaging])
        tests_only = replace(cohort, measurements=cohort.measurements[scans])
        known = tests_only.history(as_of, cohort.ids[person])
        found = np.where(cohort.outcomes["cause"] == cause, cohort.outcomes["right"], np.inf)
        eventual = tests.weights(tests_only.history(), found).take(person)
        at_risk = exposure(known.free_until, np.where(happened, (left + right) / 2, left), edges)
        outcomes = IntervalOutcomes(edges, tests.weights(known), eventual, at_risk)
    else:
        outcomes = DatedOutcomes.of(edges, as_of, end, happened)
    return outcomes, float(np.log(happened.sum() / outcomes.exposure.sum()))
