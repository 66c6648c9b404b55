"""Reading scans without a model of the markers, for incidence, for scoring, and for families that take no imaging.

Where scans decide who is biopsied, those biopsied are no fair sample, and an estimate from biopsies alone is far too
high. Given the scans, the choice is ignorable. Their accuracy is learned once, from the whole cohort, with a binned
distribution of onset; every part of that cohort then uses it, as it does the biopsy's sensitivity.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax

from cohortwatch.base import per_year
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.cohort.observation import PERFECT
from cohortwatch.errors import CohortwatchError
from cohortwatch.models.imaging import AccuracySource, Imaging, read_imaging, usual_imaging
from cohortwatch.models.onset import Detection, OnsetIntervals
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.binned_onset import WeightedIntervals, binned_loss

# More people than this add time, and little to what is known of the accuracy.
MOST_PEOPLE = 5000
# Scans prompt biopsies if the score has this correlation with a biopsy's following within so many years.
PROMPTING_CORRELATION, PROMPTING_YEARS = 0.15, 0.5


@dataclass(frozen=True, eq=False)
class ScanModel:
    """A `ScanReader`. Without imaging it weighs the biopsies alone."""

    cohort: Cohort
    imaging: tuple[Imaging, ...] = ()

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.imaging]

    def weigh(self, history: History, found: Floats, sensitivity: float) -> WeightedIntervals:
        intervals = OnsetIntervals.of(history, history.free_until, sensitivity < 1, self.imaging, found)
        return _weighted(intervals, Detection.at(sensitivity, self.accuracies))

    @cached_property
    def accuracies(self) -> list[Floats]:
        if not self.imaging:
            return []
        cohort, sensitivity = self.cohort, self.cohort.observation.detection_chance
        cohort = cohort.take(np.arange(0, len(cohort), len(cohort) // MOST_PEOPLE + 1))
        history = cohort.history()
        guesses = [one.first_guess(history) for one in self.imaging]
        if self.imaging[0].source != "cohort":
            return guesses
        intervals = OnsetIntervals.of(history, history.free_until, sensitivity < 1, self.imaging, cohort.findings.found)
        layout = _weighted(intervals, Detection.at(sensitivity, guesses))
        coverage, first = layout.coverage(layout.edges()), layout.first
        splits = np.cumsum([coverage.shape[1], *map(len, guesses)])[:-1]

        def loss(position: Floats) -> tuple[float, Floats]:
            log_mass, *accuracies = np.split(position, splits)
            weighted = _weighted(intervals, Detection.at(sensitivity, accuracies))
            weight = weighted.weight
            value, by_mass = binned_loss(log_mass, np.add.reduceat(weight[:, None] * coverage, first))
            value -= np.maximum.reduceat(weighted.log_weight, first).sum()
            posterior = weight * (coverage @ softmax(log_mass))
            posterior /= np.add.reduceat(posterior, first)[intervals.row]
            gradient = [by_mass]
            for one, scans, accuracy, guess in zip(self.imaging, intervals.scans, accuracies, guesses, strict=True):
                distance = (accuracy - guess) / one.prior_sd
                value += distance @ distance / 2
                gradient.append(distance / one.prior_sd - posterior @ scans.scores(accuracy))
            return value, np.concatenate(gradient)

        start = np.concatenate([np.zeros(coverage.shape[1]), *guesses])
        bounds = [(value - 8, value + 8) for value in start]
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-10, "maxcor": 30})
        return np.split(best.x, splits)[1:]


def with_scans(cohort: Cohort, names: tuple[str, ...] = (), source: AccuracySource = "cohort") -> Cohort:
    """Reading the scans `names`, or else a result that is named like an MRI's score.

    Unchanged where there are too few, and where biopsies are taken at their word without anyone having said so.
    """
    if cohort.scans or not cohort.timed or not cohort.observation.sensitivity or cohort.sensitivity == PERFECT:
        return cohort
    return _with_scans(cohort, names, source)


@lru_cache(maxsize=4)
def _with_scans(cohort: Cohort, names: tuple[str, ...], source: AccuracySource) -> Cohort:
    with suppress(CohortwatchError):
        if imaging := tuple(read_imaging(name, source, cohort) for name in names or usual_imaging(cohort)):
            return replace(cohort, scans=ScanModel(cohort, imaging))
    return cohort


def prompting_scans(cohort: Cohort) -> list[str]:
    """The `usual_imaging` whose scores evidently decide who is biopsied, so that a model is biased without it."""

    def prompts(name: str) -> bool:
        scans = cohort.measurements[(cohort.measurements["marker"] == name) & (cohort.measurements["time"] > 0)]
        following = pd.merge_asof(
            scans[["subject", "time", "value"]].sort_values("time"),
            cohort.biopsies[["subject", "time"]].assign(done=1.0).sort_values("time"),
            on="time",
            by="subject",
            direction="forward",
            tolerance=PROMPTING_YEARS * per_year(cohort.about.time_unit),
        )
        done, score = following["done"].fillna(0), following["value"]
        return bool(done.std() and score.std() and abs(done.corr(score)) > PROMPTING_CORRELATION)

    return list(filter(prompts, usual_imaging(cohort))) if len(cohort.observation.found_by_test) == 1 else []


def _weighted(intervals: OnsetIntervals, detection: Detection) -> WeightedIntervals:
    return WeightedIntervals(intervals.row, intervals.start, intervals.stop, intervals.log_weights(detection)[:, 0])
