"""The stacked data of a landmark supermodel: a row for each person at each landmark while still at risk."""

from dataclasses import dataclass, replace

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import DataError
from cohortwatch.formula.design import Design
from cohortwatch.models.baseline.inputs import entry_design
from cohortwatch.models.landmark.features import FeatureScaling, MarkerScaling, series_of
from cohortwatch.models.landmark.layout import LandmarkLayout
from cohortwatch.models.landmark.onset import onset_weights
from cohortwatch.models.landmark.spec import LandmarkSpec
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.landmark.hazard import HazardEstimate, HazardTerms, fit_hazard
from cohortwatch.numerics.landmark.outcomes import DatedOutcomes, TestedOutcomes
from cohortwatch.numerics.survival import exposure

FEWEST_EVENTS = 5
LANDMARKS = 14
# Past these sizes each person stands at only some of the landmarks, in turn.
_MOST_ROWS, _MOST_CELLS = 12_000, 600_000
_PIECES = 5


@dataclass(frozen=True, eq=False)
class LandmarkData:
    """Row r is the person at position `person[r]` of the cohort, at the landmark `as_of[r]`."""

    spec: LandmarkSpec
    cohort: Cohort
    layout: LandmarkLayout
    person: Ints
    as_of: Floats
    terms: HazardTerms
    outcomes: dict[str, tuple[DatedOutcomes | TestedOutcomes, float]]

    @classmethod
    def of(cls, spec: LandmarkSpec, cohort: Cohort, earlier: Design | None = None) -> "LandmarkData":
        cohort.require_times("A landmark model")
        end, cause = cohort.outcomes["end"].to_numpy(float), cohort.outcomes["cause"].to_numpy()
        series = series_of(spec.markers, cohort.history())
        if not (span := float(np.quantile(end, 0.95))) > 0:
            raise DataError("Hardly anybody has follow-up after entry. Check the column of the end of follow-up.")
        markers = MarkerScaling.learn(spec.markers, series, span)
        measured_from = np.full(len(cohort), np.inf)
        np.minimum.at(measured_from, series.row, series.time)
        person, as_of = _rows(measured_from, end, span, len(spec.markers))
        if (events := (cause[np.unique(person)] == cohort.event).sum()) < FEWEST_EVENTS:
            raise DataError(
                f"Estimating the risk of '{cohort.event}' needs at least {FEWEST_EVENTS} such events after a marker's "
                f"value, and the cohort has {events}. Widen who is eligible, or wait for more follow-up."
            )
        summaries = markers.summaries(series, person, as_of)
        design = entry_design(spec.covariates, cohort, earlier)
        at_entry = design.matrix(cohort.covariates, len(cohort))
        onsets = cohort.exact_times()[cause == cohort.event]
        layout = LandmarkLayout(
            markers=markers,
            features=FeatureScaling.learn(summaries),
            covariates=design,
            covariate_scaling=[at_entry.mean(axis=0), np.where(np.ptp(at_entry, axis=0) > 0, at_entry.std(axis=0), 1)],
            knots=_knots(onsets, 0, span),
            clock=cohort.clock,
            clock_knots=np.linspace(cohort.origins.min(), (cohort.origins + end).max(), _PIECES + 1),
            looks_back=cohort.observation.interval_censored,
        )
        terms = layout.terms(cohort.covariates.iloc[person], as_of, summaries)
        occurring = [name for name in cohort.causes if (cause[person] == name).any()]
        outcomes = {name: _outcomes(cohort, name, person, as_of, layout) for name in occurring}
        return cls(spec, cohort, layout, person, as_of, terms, outcomes)

    def fit(self, cause: str, chosen: Mask | None = None) -> HazardEstimate:
        """With all markers, or the `chosen` ones. Coefficients are always laid out for all."""
        outcomes, log_rate = self.outcomes[cause]
        signs = np.array([marker.sign for marker in self.spec.markers], dtype=float)
        used = np.ones(len(signs), dtype=bool) if chosen is None else chosen
        if cause != self.cohort.event:
            # Were such a marker to hasten a competing event, a higher value could lower the risk.
            used = used & (signs == 0)
        terms = self.terms if used.all() else replace(self.terms, summaries=self.terms.summaries[:, used])
        prior = self.layout.prior(log_rate, signs[used])
        estimate = fit_hazard(terms, outcomes, self.person, prior)
        place = np.r_[np.ones(len(prior.mean), dtype=bool), used.repeat(len(prior.shape))]
        coefficients, covariance = np.zeros(len(place)), np.zeros((len(place), len(place)))
        coefficients[place], covariance[np.ix_(place, place)] = estimate.coefficients, estimate.covariance
        return HazardEstimate(coefficients, covariance)


def _rows(measured_from: Floats, end: Floats, span: float, markers: int) -> tuple[Ints, Floats]:
    """Landmarks lie closer together early on, where most people are. They avoid round times, as visits do not."""
    landmarks = 0.9 * span * (np.arange(LANDMARKS) / (LANDMARKS - 0.987)) ** 1.3
    at_risk = (measured_from[:, None] <= landmarks) & (landmarks < end[:, None])
    stride = int(min(np.ceil(at_risk.sum() / min(_MOST_ROWS, _MOST_CELLS / markers)), LANDMARKS // 2)) or 1
    person, landmark = np.nonzero(at_risk)
    kept = (person + landmark) % stride == 0
    return person[kept], landmarks[landmark[kept]]


def _knots(events: Floats, start: float, stop: float) -> Floats:
    """Halfway between even spacing and the quantiles of the event times, so that they are always distinct."""
    shares = np.linspace(0, 1, _PIECES + 1)
    return (
        np.r_[start, np.quantile(events.clip(start, stop), shares[1:-1]), stop] + start + shares * (stop - start)
    ) / 2


def _outcomes(
    cohort: Cohort, cause: str, person: Ints, as_of: Floats, layout: LandmarkLayout
) -> tuple[DatedOutcomes | TestedOutcomes, float]:
    """And the log of the crude rate."""
    left, right, end = (cohort.outcomes[name].to_numpy(float)[person] for name in ("left", "right", "end"))
    happened, edges = cohort.outcomes["cause"].to_numpy()[person] == cause, layout.edges(as_of)
    outcomes: DatedOutcomes | TestedOutcomes
    if cause in cohort.observation.found_by_test:
        tests_only = replace(cohort, measurements=cohort.measurements.iloc[:0])
        known = tests_only.history(as_of, cohort.ids[person])
        found = np.where(cohort.outcomes["cause"] == cause, cohort.outcomes["right"], np.nan)
        eventual = onset_weights(tests_only.history(), 1.0, found).take(person)
        at_risk = exposure(known.free_until, np.where(happened, (left + right) / 2, left), edges)
        outcomes = TestedOutcomes(edges, onset_weights(known, 1.0), eventual, at_risk)
    else:
        outcomes = DatedOutcomes.of(edges, as_of, end, happened)
    return outcomes, float(np.log(happened.sum() / outcomes.exposure.sum()))
