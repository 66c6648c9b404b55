"""The eligible people of a cohort, with their outcomes under one question."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cohortwatch.cohort.clock import Clock
from cohortwatch.cohort.history import History, biopsy_table, gather
from cohortwatch.cohort.observation import BIOPSY, PERFECT, Observation, Sensitivity
from cohortwatch.cohort.onsets import (
    BiopsyFindings,
    ImputedOnsets,
    ScanReader,
    impute_onsets,
    impute_with_scans,
    kinds_of_missed,
)
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata
from cohortwatch.errors import DataError, SpecError, listing, people
from cohortwatch.numerics.binned_onset import BinnedOnset, WeightedIntervals, binned_onset
from cohortwatch.numerics.turnbull import Turnbull, turnbull

NO_EVENT = "none"
MOST_UNKNOWN = 0.2


@dataclass(frozen=True, eq=False)
class Cohort:
    """`people`, `covariates` and `outcomes` share one index of ids, ordered by the hospital's id.

    people: as in Records. For display; no model reads it.
    covariates: as in Records, and `<marker>_at_entry`, each marker's last value at or before entry.
    outcomes: `cause` (an event's name or "none"); `left`, up to which the person is known free of the event of
        interest; `right`, by which the cause had happened (infinite for "none"); `end` of follow-up. An exactly dated
        event has left = right. Where biopsies find the event, a competing exit is at `right` and `left` is the last
        negative biopsy. All three times are NaN in a cohort without follow-up times.
    measurements: as in Records, within follow-up, with `subject` (a position in the index); sorted by it and time.
    biopsies: `id`, `time`, `result`, `positive`, `subject`; sorted likewise, and none after the first positive one.
    excluded: the number of people left out, by reason. unused: the same for values and biopsies.
    sensitivity: of its biopsies, where a model brings its own in place of the question's.
    scans: how its scans tell of the event, once `models.scans.with_scans` has said.
    """

    about: Metadata
    question: Question
    people: pd.DataFrame
    covariates: pd.DataFrame
    outcomes: pd.DataFrame
    measurements: pd.DataFrame
    biopsies: pd.DataFrame
    excluded: dict[str, int] = field(default_factory=dict)
    unused: dict[str, int] = field(default_factory=dict)
    sensitivity: Sensitivity | None = None
    scans: ScanReader | None = None

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def ids(self) -> pd.Index:
        return self.outcomes.index

    @property
    def causes(self) -> tuple[str, ...]:
        return self.question.causes

    @property
    def event(self) -> str:
        """The event of interest."""
        return self.causes[0]

    @cached_property
    def observation(self) -> Observation:
        asked = self.question.observation
        return replace(asked, sensitivity=self.sensitivity) if self.sensitivity and asked.interval_censored else asked

    @property
    def by_biopsy(self) -> bool:
        """Whether to speak of biopsies, and to plan them. An estimator asks `observation.interval_censored`."""
        return self.observation.test == BIOPSY

    @property
    def clock(self) -> Clock:
        return Clock.of(self.question.origin, self.about)

    @property
    def origins(self) -> NDArray[np.float64]:
        """Where each person stands on the hazard's clock at entry."""
        return self.clock.origins(self.covariates)

    @cached_property
    def timed(self) -> bool:
        return bool(self.outcomes["end"].notna().all())

    @cached_property
    def markers(self) -> list[str]:
        return sorted(self.measurements["marker"].unique())

    def omissions(self) -> list[str]:
        """Who and what was left out, in sentences."""
        left_out = [f"Left out ({reason}): {people(count)}." for reason, count in self.excluded.items()]
        return left_out + [f"Not used ({reason}): {n:,}." for reason, n in self.unused.items()]

    def values_by(self, column: str) -> pd.Series:
        """Each person's site, or a value at entry; missing where it is unknown."""
        if not isinstance(column, str):
            raise SpecError("People are grouped by one column, given by its name. To cross two, make a column of both.")
        if column in self.covariates:
            return self.covariates[column]
        if column != "site":
            known = listing(["site", *self.covariates], 20)
            raise SpecError(f"The cohort has no column '{column}'. Choose among {known}.")
        return self.people["site"].mask(self.people["site"] == "")

    def since_entry(self) -> "Cohort":
        """With time since entry as the hazard's clock."""
        return replace(self, question=self.question.model_copy(update={"origin": ""}))

    def with_site(self) -> "Cohort":
        """With the site, if anyone has one, among the values at entry, for a formula to use."""
        if "site" in self.covariates or not self._has_sites:
            return self
        return replace(self, covariates=self.covariates.assign(site=self.values_by("site")))

    @property
    def has_two_sites(self) -> bool:
        """Whether a covariate of the user's own, such as a tumour's site, hides the hospital."""
        own = self.covariates.get("site")
        return (
            own is not None and self._has_sites and bool((own.astype(object).fillna("") != self.people["site"]).any())
        )

    @cached_property
    def _has_sites(self) -> bool:
        return bool((self.people["site"].to_numpy() != "").any())

    def require_times(self, purpose: str) -> None:
        if not self.timed:
            raise SpecError(f"{purpose} needs each person's end of follow-up. Name that column as `end`.")

    def take(self, which: ArrayLike) -> "Cohort":
        """The people at these positions, or under this mask. A repeated position, as in a bootstrap, gets a new id."""
        positions = np.arange(len(self))[np.asarray(which)]
        ids = self.ids[positions]
        if not ids.is_unique:
            ids = pd.Index([f"{one}#{n}" for n, one in enumerate(ids)], name="id")
        return self._renamed(positions, ids)

    def by_label(self) -> "Cohort":
        """With the hospital's ids in place of the store's random keys."""
        return self._renamed(np.arange(len(self)), pd.Index(self.people["label"], name="id"))

    @contextmanager
    def labels_in_errors(self) -> Iterator[None]:
        """A model knows stored people only by their random keys, which nobody could look up."""
        try:
            yield
        except DataError as error:
            if error.person in self.ids:
                error.call_person(self.people.at[error.person, "label"])
            raise

    def _renamed(self, positions: NDArray[np.intp], ids: pd.Index) -> "Cohort":
        def rows_of(long: pd.DataFrame) -> pd.DataFrame:
            subject, source = gather(long["subject"].to_numpy(), positions)
            return long.iloc[source].assign(id=ids[subject], subject=subject).reset_index(drop=True)

        return replace(
            self,
            people=self.people.iloc[positions].set_axis(ids),
            covariates=self.covariates.iloc[positions].set_axis(ids),
            outcomes=self.outcomes.iloc[positions].set_axis(ids),
            measurements=rows_of(self.measurements),
            biopsies=rows_of(self.biopsies),
        )

    def without(self, left_out: ArrayLike, reason: str) -> "Cohort":
        """Leave out those under the mask, and count them."""
        mask = np.asarray(left_out, dtype=bool)
        if not mask.any():
            return self
        if mask.all():
            raise DataError(f"Nobody is left after leaving out {len(self)} people ({reason}). Check the question.")
        count = self.excluded.get(reason, 0) + int(mask.sum())
        return replace(self.take(~mask), excluded=self.excluded | {reason: count})

    def count_events(self, cause: str | None = None) -> int:
        """Of that cause, or else of the event of interest."""
        return int((self.outcomes["cause"] == (cause or self.event)).sum())

    def at_risk(self, as_of: float) -> pd.Index:
        """Those with no known event or exit by `as_of`; everyone, in a cohort without follow-up times."""
        return self.ids[~(self.outcomes["end"].to_numpy() <= as_of)]

    def history(self, as_of: ArrayLike = np.inf, ids: Iterable[str] | None = None) -> History:
        """What was known of `ids` (default everyone) at or before `as_of`: one time, or one for each of `ids`."""
        subject = np.arange(len(self)) if ids is None else self.ids.get_indexer(pd.Index(ids))
        if (subject < 0).any():
            raise DataError("That person is not in this cohort. Check the id, and who is eligible.")
        when = np.broadcast_to(np.asarray(as_of, dtype=float), subject.shape)
        row, source = _known(self.measurements, subject, when)
        measurements = pd.DataFrame(
            {name: self.measurements[name].array[source] for name in ("time", "marker", "value", "limit")}
            | {"row": row},
            copy=False,
        )
        negative = self.biopsies[~self.biopsies["positive"]]
        tested, biopsy = _known(negative, subject, when)
        return History(
            pd.DataFrame({"id": self.ids[subject], "as_of": when}),
            self.with_site().covariates.iloc[subject].reset_index(drop=True),
            measurements,
            biopsy_table(tested, negative["time"].to_numpy()[biopsy]),
            self.observation.interval_censored,
        )

    def landmark_rows(self, landmarks: Sequence[float]) -> pd.DataFrame:
        """`id` and `as_of`, for each of these times and each person who is at risk then, in that order."""
        at_risk = [self.at_risk(as_of) for as_of in landmarks]
        as_of = np.repeat(np.asarray(landmarks, dtype=float), list(map(len, at_risk)))
        return pd.DataFrame({"id": np.concatenate(at_risk), "as_of": as_of})

    def visit_rows(self, markers: Iterable[str] | None = None) -> pd.DataFrame:
        """`id` and `as_of`, for each time at which one of `markers` (default any) was measured."""
        wanted = self.measurements["marker"].isin(self.markers if markers is None else list(markers))
        visits = self.measurements.loc[wanted, ["id", "time"]].drop_duplicates(ignore_index=True)
        return visits.rename(columns={"time": "as_of"})

    def history_at_landmarks(self, landmarks: Sequence[float]) -> History:
        rows = self.landmark_rows(landmarks)
        return self.history(rows["as_of"], rows["id"])

    def history_at_visits(self, markers: Iterable[str] | None = None) -> History:
        """It grows as the square of a person's visits. For a whole cohort, make a `LazyHistory` of `visit_rows`."""
        rows = self.visit_rows(markers)
        return self.history(rows["as_of"], rows["id"])

    @property
    def findings(self) -> BiopsyFindings:
        negative = self.biopsies[~self.biopsies["positive"]]
        return BiopsyFindings(negative["subject"].to_numpy(np.intp), negative["time"].to_numpy(float), self._found)

    @cached_property
    def _found(self) -> NDArray[np.float64]:
        by_test = self.outcomes["cause"].isin(self.observation.found_by_test)
        return np.where(by_test, self.outcomes["right"].to_numpy(float), np.inf)

    @cached_property
    def onsets(self) -> ImputedOnsets:
        """Up to when each person was free of the event and, where biopsies find it, when it began."""
        left = self.outcomes["left"].to_numpy(float)
        if not (self.observation.misses or self.scans):
            return ImputedOnsets(left, (left + self._found) / 2)
        values = np.bincount(self.measurements["subject"], self.measurements["value"], len(self))
        ties = np.vstack([values, self.covariates.select_dtypes("number").to_numpy(float).T])
        sensitivity = self.observation.detection_chance
        if self.scans:
            return impute_with_scans(self.weighed_by_scans(sensitivity), ties)
        return impute_onsets(self.findings, sensitivity, ties)

    def onset_distribution(self, sensitivity: float) -> Turnbull | BinnedOnset:
        """Of an event that biopsies find, were nobody to leave."""
        if self.scans:
            return binned_onset(self.weighed_by_scans(sensitivity))
        if sensitivity == 1:
            return turnbull(self.outcomes["left"].to_numpy(float), self._found)
        return self.findings.estimate(sensitivity)

    def weighed_by_scans(self, sensitivity: float) -> WeightedIntervals:
        assert self.scans
        return self.scans.weigh(self.history(), self.findings.found, sensitivity)

    def exact_causes(self) -> pd.Series:
        """To go with `exact_times`. Where scans are read, an event that was never found may be imputed."""
        return self._with_missed_events() if self.scans else self.outcomes["cause"]

    def _with_missed_events(self) -> pd.Series:
        cause = self.outcomes["cause"]
        found = cause.isin(self.observation.found_by_test).to_numpy()
        missed = np.flatnonzero(np.isfinite(self.onsets.onset) & ~found)
        imputed = cause.copy()
        imputed.iloc[missed] = kinds_of_missed(cause[found].tolist() or [self.event], self.onsets.onset[missed])
        return imputed

    def exact_times(self) -> NDArray[np.float64]:
        """Event and censoring times for a method that needs them exact: the middle of a biopsy interval.

        Where biopsies miss, the time is imputed, and censoring is at the last biopsy that would have found it.
        """
        self.require_times("A time-to-event model")
        cause, right = self.exact_causes().to_numpy(), self.outcomes["right"].to_numpy()
        found = np.isin(cause, self.observation.found_by_test)
        return np.where(cause == NO_EVENT, self.onsets.cleared, np.where(found, self.onsets.onset, right))

    def as_diagnosed(self) -> "Cohort":
        """With every biopsy taken at its word, for questions about diagnoses and not about when the event began."""
        return replace(self, sensitivity=PERFECT, scans=None) if self.observation.misses or self.scans else self

    def classes(self, horizon: float | None = None) -> pd.Series:
        """Each person's class for a class family: the cause (by `horizon`) or "none"; missing where unknown.

        By a horizon, the events that biopsies missed are imputed; `as_diagnosed` leaves those out.
        """
        cause = self.outcomes["cause"]
        if horizon is None:
            return cause
        self.require_times("A horizon")
        missed = self._with_missed_events()
        time = np.where(missed != cause, self.onsets.onset, self.exact_times())
        watched = self.outcomes["end" if self.scans else "left"]
        classes = missed.where(time <= horizon, NO_EVENT).mask((cause == NO_EVENT) & (watched < horizon))
        if (unknown := classes.isna().mean()) > MOST_UNKNOWN:
            raise SpecError(
                f"The status at {horizon:g} {self.about.time_unit} is unknown for {unknown:.0%} of the cohort, whose "
                "follow-up ends earlier; leaving out over a fifth would bias the risks. Choose a shorter horizon, or "
                "the joint or Cox model, which allow for censoring."
            )
        return classes


def _known(
    long: pd.DataFrame, subject: NDArray[np.intp], when: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    row, source = gather(long["subject"].to_numpy(), subject)
    known = long["time"].to_numpy()[source] <= when[row]
    return row[known], source[known]
