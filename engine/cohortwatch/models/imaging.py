"""Imaging results, whose distribution shifts once the event has happened: an ordinal probit with a random intercept.

    P(score ≤ k | u) = Φ((cut_k - shift × [event has happened] - √share u) / √(1 - share)),   u ~ N(0, 1)

u lasts within a person, so that a stable lesion is no fresh evidence at every scan. The latent variable has variance 1,
so cut points and shift are marginal. An `accuracy` is (first cut, log gaps between cuts, shift, logit share).
"""

import re
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from cohortwatch.base import DAYS, Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.formula.expressions import code
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.presets import mri

AccuracySource = Literal["cohort", "pooled", "expert"]

MOST_SCORES, MOST_IMAGING = 10, 4
FEWEST_SCANNED, FEWEST_FOUND = 50, 10
REPEAT_DAYS = 90
# The trapezoid rule, which stays exact when many scans make the posterior of u narrow.
NODES = np.linspace(-5, 5, 41)
LOG_WEIGHTS = -(NODES**2) / 2 - np.log(np.exp(-(NODES**2) / 2).sum())
# Weak priors on an accuracy, about the values that `Imaging.first_guess` gives.
_CUT_SD, _GAP_SD, _SHIFT_SD, _SHARE_SD = 3.0, 2.0, 3.0, 1.5


class Imaging(Frozen):
    """scores: the groups of values that are told apart, in order. source: where the accuracy is from.

    rounds: a score that it has not met counts as the next one up, or the highest. Otherwise it is refused.
    repeat_within: a scan this soon after another takes its place. The two share far more error than scans a year apart.
    """

    name: str
    scores: tuple[tuple[float, ...], ...]
    source: AccuracySource = "cohort"
    rounds: bool = False
    repeat_within: float = 0.0

    @property
    def size(self) -> int:
        return len(self.scores) + 1

    @property
    def terms(self) -> list[str]:
        """The names of what `reported` gives."""
        pairs = zip(self.scores, self.scores[1:], strict=False)
        return ["shift", "lasting share", *(f"cut {low[-1]:g}|{high[0]:g}" for low, high in pairs)]

    @property
    def prior_sd(self) -> Floats:
        return np.r_[_CUT_SD, np.full(self.size - 3, _GAP_SD), _SHIFT_SD, _SHARE_SD]

    def scans(self, history: History) -> tuple[Ints, Floats, Ints]:
        """The row, the time and the group of scores of each that no repeat has replaced."""
        table = history.measurements
        own = table["marker"].to_numpy() == self.name
        row, time, value = (table[name].to_numpy()[own] for name in ("row", "time", "value"))
        known = np.concatenate(self.scores)
        position = np.searchsorted(known, value).clip(max=len(known) - 1)
        if (unknown := known[position] != value).any() and not self.rounds:
            raise DataError.about(
                f"'{self.name}' is {value[unknown][0]:g} for",
                history.rows["id"].iloc[row[unknown][0]],
                f", and the model knows only the scores {listing(map(code, known), MOST_SCORES)}. Correct it.",
            )
        group = np.repeat(np.arange(len(self.scores)), list(map(len, self.scores)))[position]
        stands = (np.diff(row, append=-1) != 0) | (np.diff(time, append=np.inf) >= self.repeat_within)
        return row[stands].astype(np.intp), time[stands].astype(float), group[stands]

    def first_guess(self, history: History) -> Floats:
        """The published accuracy; or cut points from the shares of the scores, with no shift."""
        if self.source != "cohort":
            return published_accuracy(self.source)
        counts = np.bincount(self.scans(history)[2], minlength=len(self.scores)) + 0.5
        return accuracy_of(ndtri(counts.cumsum()[:-1] / counts.sum()), 0.0, mri.LASTING_SHARE)

    def draw(self, accuracy: Floats, person: Ints, happened: Mask, rng: np.random.Generator) -> Floats:
        """A score for each scan: the lowest of its group."""
        cuts, shift, share = _unpacked(accuracy)
        lasting = rng.standard_normal(person.max(initial=0) + 1)[person]
        latent = shift * happened + np.sqrt(share) * lasting + np.sqrt(1 - share) * rng.standard_normal(len(person))
        return np.array([group[0] for group in self.scores])[np.searchsorted(cuts, latent)]


def accuracy_of(cuts: Floats, shift: float, share: float) -> Floats:
    return np.r_[cuts[0], np.log(np.diff(cuts)), shift, logit(share)]


def published_accuracy(source: str, graded: bool = False) -> Floats:
    """Of positive against negative or, if `graded`, of all five scores."""
    if_happened, if_not = ndtri(mri.POSITIVE_SHARES[source])
    return accuracy_of(np.array(mri.CUT_OFFSETS if graded else [0.0]) - if_not, if_happened - if_not, mri.LASTING_SHARE)


def reported(accuracy: Floats) -> Floats:
    cuts, shift, share = _unpacked(accuracy)
    return np.r_[shift, share, cuts]


def positive_shares(accuracy: Floats) -> Floats:
    """(2, cuts): the share of scans above each cut point, before the event and after it."""
    cuts, shift, _ = _unpacked(accuracy)
    return ndtr(np.array([[0], shift]) - cuts)


def log_chances(accuracy: Floats) -> Floats:
    """(..., 2 × groups, nodes) from (..., size): of each group before the event, then after it, at each node of u."""
    cuts, shift, share = (part[..., None, :, None] for part in _unpacked(accuracy))
    z = (cuts - shift * np.array([0, 1])[:, None, None] - np.sqrt(share) * NODES) / np.sqrt(1 - share)
    edge = np.full_like(z[..., :1, :], np.inf)
    low, high = np.concatenate([-edge, z], axis=-2), np.concatenate([z, edge], axis=-2)
    # Each difference is taken in the nearer tail, where it keeps its digits.
    chance = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
    return np.log(np.maximum(chance, 1e-300)).reshape(*accuracy.shape[:-1], -1, len(NODES))


def _unpacked(accuracy: Floats) -> tuple[Floats, Floats, Floats]:
    steps = np.concatenate([accuracy[..., :1], np.exp(accuracy[..., 1:-2])], axis=-1)
    return steps.cumsum(axis=-1), accuracy[..., -2:-1], expit(accuracy[..., -1:].clip(-20, 6))


def possible_imaging(cohort: Cohort) -> list[str]:
    """The results in visits that have few enough values."""
    if len(cohort.observation.found_by_test) != 1:
        return []
    values = cohort.measurements.groupby("marker")["value"].nunique()
    return values.index[values <= MOST_SCORES].tolist()


def learnable_imaging(cohort: Cohort) -> list[str]:
    """The `possible_imaging` whose accuracy can be learned, those that are named like an MRI's score first."""
    names = [name for name in possible_imaging(cohort) if _can_be_learned(*_scanned(cohort, name))]
    return sorted(names, key=named_like_mri, reverse=True)


def named_like_mri(name: str) -> bool:
    return bool(re.search(mri.NAMES, name, re.IGNORECASE))


def _scanned(cohort: Cohort, name: str) -> tuple[int, int]:
    """The people with a scan after entry, and those among them whose event was found."""
    values = cohort.measurements
    scanned = np.unique(values.loc[(values["marker"] == name) & (values["time"] > 0), "subject"])
    return len(scanned), int(
        np.isin(cohort.outcomes["cause"].to_numpy()[scanned], cohort.observation.found_by_test).sum()
    )


def _can_be_learned(scanned: int, found: int) -> bool:
    return scanned >= FEWEST_SCANNED and found >= FEWEST_FOUND


def learn_imaging(name: str, source: AccuracySource, cohort: Cohort, earlier: Imaging | None = None) -> Imaging:
    """A refit keeps the scores of the `earlier` fit, so that it can read a rare one that its own people lack."""
    if not cohort.observation.interval_censored:
        raise SpecError("`imaging` tells of an event that has happened unseen, so it needs `biopsy_events`.")
    if len(cohort.observation.found_by_test) > 1:
        raise SpecError("`imaging` tells of one event, and `biopsy_events` has several. Join them, or leave it out.")
    return earlier or read_imaging(name, source, cohort)


def read_imaging(name: str, source: AccuracySource, cohort: Cohort) -> Imaging:
    """Its scores, from the values in the cohort."""
    scans = cohort.measurements[cohort.measurements["marker"] == name]
    if scans.empty:
        known = listing(cohort.markers, 20) or "none"
        raise SpecError(f"The cohort has no results of '{name}', which `imaging` names. Its visits have: {known}.")
    seen = np.unique(scans["value"]).tolist()
    if len(seen) > MOST_SCORES:
        raise SpecError(
            f"'{name}' has {len(seen)} different values, and an imaging result may have {MOST_SCORES}. Group them "
            "into scores, or use it as a marker."
        )
    within = _repeat_within(scans, REPEAT_DAYS / DAYS[cohort.about.time_unit])
    if source != "cohort":
        return Imaging(name=name, scores=_published_scores(name, seen), source=source, repeat_within=within)
    scanned, found = _scanned(cohort, name)
    if not _can_be_learned(scanned, found) or len(seen) < 2:
        raise DataError(
            f"Learning the accuracy of '{name}' needs two different scores, and scans after entry of {FEWEST_SCANNED} "
            f"people of whom {FEWEST_FOUND} had {cohort.event}; there are {scanned} and {found}. For prostate "
            'MRI, use the published accuracy with imaging_accuracy = "pooled". Otherwise leave it out.'
        )
    # A score of the five that nobody has had yet goes with the nearest that somebody has.
    scale = np.array(mri.SCORES if len(seen) > 2 and set(seen) <= set(mri.SCORES) else seen)
    nearest = np.abs(scale[:, None] - seen).argmin(axis=1)
    scores = [scale[nearest == group].tolist() for group in range(len(seen))]
    return Imaging(name=name, scores=scores, repeat_within=within)


def _repeat_within(scans: pd.DataFrame, most: float) -> float:
    """Where scans are routinely close together, only those much closer than usual are repeats."""
    gaps = np.diff(scans["time"])[np.diff(scans["subject"]) == 0]
    return min(most, float(np.quantile(gaps, 0.75)) / 3) if len(gaps) else most


def _published_scores(name: str, seen: list[float]) -> tuple[tuple[float, ...], ...]:
    if set(seen) <= {0, 1} and 0 in seen:
        return (0.0,), (1.0,)
    if not set(seen) <= set(mri.SCORES):
        raise SpecError(
            f"The published accuracy is of scores from 1 to 5, or of 0 and 1, and '{name}' has "
            f"{listing(map(code, seen), MOST_SCORES)}. Recode it, or remove `imaging_accuracy`."
        )
    first = mri.SCORES.index(mri.LOWEST_POSITIVE)
    return mri.SCORES[:first], mri.SCORES[first:]


def imaging_note(imaging: Imaging, accuracy: Floats, label: str) -> str:
    """Its accuracy in words, at the cut point that tells the two states apart best."""
    before, after = positive_shares(accuracy)
    best = int(np.abs(after - before).argmax())
    shares = (
        f"{label} is {imaging.scores[best + 1][0]:g} or more in {after[best]:.0%} of scans after the event and "
        f"{before[best]:.0%} of those before it."
    )
    if imaging.source == "cohort":
        return f"{shares} That accuracy was learned from this cohort."
    return f"{shares} That is the published accuracy of {mri.SOURCES[imaging.source]}, not this cohort's own."
