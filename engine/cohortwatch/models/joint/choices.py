"""Choosing the shape of each marker's trend and its errors, from a mixed model of that marker alone.

The trend is the candidate with the lowest BIC. The errors are normal or logistic, whichever gives its residuals the
higher likelihood. No outcome is used.
"""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import CohortwatchError
from cohortwatch.models.distributions import distribution_of
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.markers import learn_marker, values_of
from cohortwatch.models.spec import Marker
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.mixed.fitting import fit_mixed
from cohortwatch.numerics.mixed.visits import MarkerValues, side_by_side

_BENT, _CURVED = "ns(time, df=2)", "ns(time, df=3)"
# The fixed and the random formula, and the number of random effects.
_TRENDS = (("time", "1", 1), ("time", "time", 2), (_CURVED, "time", 2), (_CURVED, _BENT, 3), (_CURVED, _CURVED, 4))
# Integration slows with the number of random effects, so the markers share this many, or have two each.
_EFFECTS = 8
_MOST_PEOPLE = 2000


def with_choices(spec: JointSpec, cohort: Cohort) -> JointSpec:
    if not any({"trend", "distribution"} & set(marker.choose) for marker in spec.markers):
        return spec
    some = cohort.history(ids=cohort.ids[:: len(cohort) // _MOST_PEOPLE + 1])
    effects = max(_EFFECTS // len(spec.markers), 2)
    return spec.model_copy(update={"markers": tuple(_chosen(marker, some, effects) for marker in spec.markers)})


def _chosen(marker: Marker, history: History, effects: int) -> Marker:
    if not distribution_of(marker).continuous or not {"trend", "distribution"} & set(marker.choose):
        return marker
    fits = list(_fits(marker, history, effects))
    if not fits:
        # The joint model itself will say what is wrong with this marker.
        return marker
    _, best, residuals = min(fits, key=lambda fit: fit[0])
    if "distribution" not in marker.choose:
        return best
    normal, logistic = (
        errors.logpdf(residuals, *errors.fit(residuals)).sum() for errors in (stats.norm, stats.logistic)
    )
    return best.model_copy(update={"distribution": "logistic" if logistic > normal else "normal"})


def _fits(marker: Marker, history: History, effects: int) -> Iterator[tuple[float, Marker, Floats]]:
    """The BIC and the standardised residuals of each candidate that the data can bear."""
    fewest = 2 if "slope" in marker.association else 1
    trends = [{"fixed": fixed, "random": random} for fixed, random, size in _TRENDS if fewest <= size <= effects]
    values = values_of(marker, history)
    for trend in trends if "trend" in marker.choose else [{}]:
        candidate = marker.model_copy(update=trend)
        try:
            x, z = learn_marker(candidate, history).matrices(history, values.row, values.time)
            visits = side_by_side([MarkerValues(values.row, values.time, values.y, x, z)], len(history))
            fit = fit_mixed(visits, restricted=False)
        except CohortwatchError:
            continue
        # A singular covariance has more random terms than people have ways to differ.
        if fit.rank == z.shape[1] or z.shape[1] <= fewest:
            size = x.shape[1] + z.shape[1] * (z.shape[1] + 1) / 2
            residuals = visits.y - visits.fixed_part(fit.beta) - visits.random_part(fit.posterior(visits).mean[:, 0])
            yield size * np.log(len(history)) - 2 * fit.log_likelihood, candidate, residuals[:, 0] / residuals.std()
