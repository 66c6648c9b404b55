"""Estimating the classifier's parameters, from everyone or without each fold."""

from dataclasses import dataclass

import numpy as np

from cohortwatch.errors import FitError, SpecError, listing
from cohortwatch.models.classifier.elimination import Removal, eliminate
from cohortwatch.models.classifier.layout import ClassLayout, Labelled
from cohortwatch.models.classifier.spec import ClassifierSpec
from cohortwatch.models.mixed_markers import in_plain_words
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.mixed.fitting import Estimates, MixedFit, MixedFitter
from cohortwatch.numerics.mixed.visits import Visits


@dataclass(frozen=True, eq=False)
class Estimation:
    """`found`, `dropped` and `priors` have a row for each fold, or one for everyone."""

    visits: Visits
    search: MixedFitter
    found: Estimates
    priors: Floats
    dropped: Mask | None = None
    removals: tuple[Removal, ...] = ()


def estimate(
    spec: ClassifierSpec,
    layout: ClassLayout,
    people: Labelled,
    start: MixedFit | None = None,
    folds: Ints | None = None,
) -> Estimation:
    """`folds` numbers each person's fold from 0, and is negative for those never left out."""
    visits, priors = layout.as_labelled(people), _priors(spec, people, folds)
    with in_plain_words(layout.designs):
        search = MixedFitter(visits, spec.errors == "correlated", spec.estimation == "reml", folds, start)
        if not spec.elimination:
            return Estimation(visits, search, search.run(), priors)
        found, dropped, removals = eliminate(search, layout.designs, spec.significance)
    return Estimation(visits, search, found, priors, dropped, tuple(removals))


def _priors(spec: ClassifierSpec, people: Labelled, folds: Ints | None) -> Floats:
    counts = people.counts[None]
    if folds is not None:
        counts = counts.repeat(folds.max() + 1, axis=0)
        np.subtract.at(counts, (folds[folds >= 0], people.group[folds >= 0]), 1)
        if not counts.all():
            raise FitError("One fold holds everyone of a class. Merge small classes, or use more folds.")
    if spec.prior is None:
        return counts / counts.sum(axis=1, keepdims=True)
    if set(spec.prior) != set(events := people.classes[1:]):
        raise SpecError(
            f"`prior` gives shares for {listing(spec.prior)}, but the events that people had are {listing(events)}. "
            "Give one share for each of those."
        )
    return np.tile([1 - sum(spec.prior.values()), *(spec.prior[name] for name in events)], (len(counts), 1))
