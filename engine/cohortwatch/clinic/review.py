"""A review: worked out afresh while it is open, and read back as it was once it is closed."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache

import pandas as pd

from cohortwatch.clinic import worklist
from cohortwatch.clinic.changes import COLUMNS, count_changes
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.scoring import SCORE_COLUMNS, Scored, score, stored_scores
from cohortwatch.clinic.silent_sites import silent_sites
from cohortwatch.clinic.standing import head_count, under_surveillance
from cohortwatch.clinic.totals import Totals
from cohortwatch.clinic.unscored import UNSCORED_COLUMNS, why_unscored
from cohortwatch.clinic.unusable import unusable_values
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import SpecError, listing, people
from cohortwatch.parallel import Progress, quiet
from cohortwatch.store.accounts import load_account
from cohortwatch.store.decisions import LONGEST_NAME, load_decisions
from cohortwatch.store.frames import load_frames
from cohortwatch.store.reviews import Closed, save_review

_FRAMES = ("reasons", "scores", "changes", "decisions", "unscored")


@dataclass(frozen=True, eq=False)
class Review:
    """Each frame has a column `id`, the person's key.

    reasons: as `worklist.ordered` gives them. scores: as in `Scored`. changes: since the previous review.
    decisions: all up to this review, oldest first; `recent` marks those since the previous one, and it included.
    unscored: those under surveillance to whom the model gives no risk, as `why_unscored` gives them.
    waiting: the approved model has yet to score this snapshot, so the review holds only what needs no model.
    """

    totals: Totals
    reasons: pd.DataFrame
    scores: pd.DataFrame
    changes: pd.DataFrame
    decisions: pd.DataFrame
    unscored: pd.DataFrame
    closed: Closed | None = None
    waiting: bool = False

    @property
    def listed(self) -> pd.Index:
        """Those on the worklist, most urgent first."""
        return pd.Index(self.reasons.loc[self.reasons["held"] == "", "id"].unique())

    @property
    def decided(self) -> pd.Index:
        """Those for whom this review has a decision."""
        return pd.Index(self.decisions.loc[self.decisions["snapshot"] == self.totals.snapshot, "id"].unique())

    @property
    def undecided(self) -> pd.Index:
        return self.listed.difference(self.decided, sort=False)

    def of_only(self, patients: pd.Index) -> "Review":
        """With the rows of these patients alone. The totals are still the whole cohort's."""
        frames = {name: getattr(self, name) for name in _FRAMES}
        return replace(self, **{name: rows[rows["id"].isin(patients)] for name, rows in frames.items()})


@dataclass(frozen=True, eq=False)
class _Findings:
    """What needs neither a model nor decisions."""

    totals: Totals
    today: worklist.Today
    changes: pd.DataFrame
    overdue: list[pd.DataFrame]


def review_of(inputs: ReviewInputs) -> Review:
    if closed := inputs.closed.get(inputs.snapshot.id):
        frames, then = load_frames(inputs.store, closed.id), Totals.model_validate_json(closed.totals)
        if "unscored" not in frames:
            # A store may hold reviews that were closed without this list. Their own settings give it.
            as_closed = replace(inputs, question=then.question, rules=then.rules, run=then.run)
            repeats = frames["reasons"].loc[frames["reasons"]["reason"] == worklist.REPEAT_TEST, "id"]
            frames["unscored"] = _unscored(as_closed, tuple(frames["scores"]["id"]), tuple(repeats))
        return Review(then, closed=closed, **frames)
    found, scored, decisions = _findings(inputs), stored_scores(inputs), _decisions(inputs)
    scores = scored.scores if scored else pd.DataFrame(columns=SCORE_COLUMNS).astype({"risk": float})
    reasons = _reasons(inputs, found, scored, decisions)
    shown = reasons[reasons["held"] == ""]
    held = reasons[~reasons["id"].isin(shown["id"])].groupby("held")["id"].nunique()
    counts = shown.groupby("reason")["id"].nunique()
    update = {
        "attention": shown["id"].nunique(),
        "reasons": {reason: int(counts[reason]) for reason in worklist.REASONS if reason in counts},
        "held": {str(why): int(count) for why, count in held.items()},
    }
    totals = found.totals.model_copy(update=update | (_model_totals(inputs, found, scored) if scored else {}))
    unscored = _unscored(inputs, tuple(scores["id"]), tuple(scored.to_repeat["id"])) if scored else _nobody()
    return Review(totals, reasons, scores, found.changes, decisions, unscored, waiting=bool(inputs.run and not scored))


def scored_review(inputs: ReviewInputs, progress: Progress = quiet) -> Review:
    """The whole review, for a caller that can wait for the model."""
    if inputs.snapshot.id not in inputs.closed:
        score(inputs, progress)
    return review_of(inputs)


def close_review(inputs: ReviewInputs, by: str, at: datetime | None = None) -> None:
    """Freeze the review. No later change of data, rules, protocol, model or decisions alters it."""
    if not 0 < len(by.strip()) <= LONGEST_NAME:
        raise SpecError(f"Say who closes the review, in at most {LONGEST_NAME} characters.")
    review = scored_review(inputs)
    frames = {name: getattr(review, name) for name in _FRAMES}
    save_review(
        inputs.store, inputs.snapshot, inputs.question_name, by.strip(), review.totals.model_dump_json(), frames, at
    )


@lru_cache(maxsize=4)
def _findings(inputs: ReviewInputs) -> _Findings:
    records, cohort, rules, previous = inputs.records(), inputs.cohort(), inputs.rules, inputs.previous
    today = inputs.today()
    changes = inputs.changes_since(previous) if previous else pd.DataFrame(columns=COLUMNS)
    account, account_before = (
        load_account(inputs.store, one.id) if one else None for one in (inputs.snapshot, previous)
    )
    misdated = worklist.misdated_biopsies(records, changes)
    totals = Totals(
        snapshot=inputs.snapshot.id,
        on=inputs.snapshot.dated,
        question=inputs.question,
        rules=rules,
        protocol=inputs.protocol,
        run=inputs.run,
        people=head_count(cohort, rules),
        excluded=cohort.excluded,
        changes=count_changes(changes),
        silent_sites=tuple(silent_sites(records, today.times.index, inputs.records(previous) if previous else None)),
        set_aside=account.lost_counts() if account else {},
        cautions=(*_protocol_cautions(inputs), *_left_by_a_date(misdated, cohort)),
    )
    if previous:
        before, earlier = inputs.totals_of(previous), inputs.cohort(previous)
        update = {
            "previous": previous.id,
            "previous_on": previous.dated,
            "people_before": before.people if before else head_count(earlier, rules),
            "new": len(cohort.ids.difference(earlier.ids)),
            "new_before": before and before.new,
        }
        totals = totals.model_copy(update=update)
    queries = worklist.data_queries(today, account, account_before), worklist.date_queries(today, misdated)
    return _Findings(totals, today, changes, [*worklist.overdue(today, inputs.protocol, rules), *queries])


def _left_by_a_date(misdated: pd.DataFrame, cohort: Cohort) -> tuple[str, ...]:
    """A positive biopsy before entry takes its patient out of the question, and so off every list."""
    if not (count := misdated.loc[~misdated["id"].isin(cohort.ids), "id"].nunique()):
        return ()
    return (
        f"Not in this review, with a biopsy just added that is dated before entry: {people(count)}. Check those dates, "
        "which are under What changed.",
    )


def _protocol_cautions(inputs: ReviewInputs) -> tuple[str, ...]:
    absent = (
        sorted(inputs.protocol.markers - set(inputs.records().measurements["marker"].unique()))
        if inputs.protocol
        else []
    )
    if not absent:
        return ()
    return (f"The protocol names {listing(absent)}, of which the cohort has no result. Correct it under Settings.",)


def _decisions(inputs: ReviewInputs) -> pd.DataFrame:
    ids = [one.id for one in (*inputs.earlier, inputs.snapshot)]
    decisions = load_decisions(inputs.store, inputs.snapshot.cohort)
    decisions = decisions[decisions["snapshot"].isin(ids)].reset_index(drop=True)
    return decisions.assign(
        recent=decisions["snapshot"].isin(ids[ids.index((inputs.previous or inputs.snapshot).id) :])
    )


def _reasons(inputs: ReviewInputs, found: _Findings, scored: Scored | None, decisions: pd.DataFrame) -> pd.DataFrame:
    """A deferral takes effect from the next review, so that a meeting's list does not shift as it is worked through."""
    totals, parts = found.totals, list(found.overdue)
    if scored:
        parts += [
            worklist.newly_over(scored.scores),
            worklist.tests_to_repeat(found.today, scored.to_repeat),
            worklist.advised_biopsies(found.today, scored.scores, inputs.rules),
            _model_queries(inputs, tuple(found.today.times.index.difference(scored.scores["id"]))),
        ]
    earlier = decisions[decisions["snapshot"] != inputs.snapshot.id].drop_duplicates("id", keep="last")
    if totals.previous_on:
        parts.append(worklist.ended_deferrals(earlier, totals.previous_on, totals.on))
    latest = decisions.drop_duplicates("id", keep="last")
    standing_then, standing_now = (
        one.loc[one["deferred_until"] > pd.Timestamp(totals.on), "id"] for one in (earlier, latest)
    )
    deferred = standing_then[standing_then.isin(standing_now)]
    if inputs.previous and len(deferred):
        unseen = worklist.newly_suspicious(found.today, inputs.protocol, inputs.records(inputs.previous))
        deferred = deferred[~deferred.isin(unseen)]
    silent = {
        one.site: (totals.on - one.last_result).days
        for one in totals.silent_sites
        if one.last_result and one.holds_back
    }
    return worklist.ordered(parts, found.today, deferred, silent)


@lru_cache(maxsize=4)
def _model_queries(inputs: ReviewInputs, unscored: tuple[str, ...]) -> pd.DataFrame:
    model, today = RiskModel.stored(inputs.store, str(inputs.run)), _findings(inputs).today
    history = inputs.cohort().history(today.times[list(unscored)], pd.Index(unscored, dtype=object))
    return worklist.model_queries(today, history, unusable_values(model.fit, model.needs or {}, history))


@lru_cache(maxsize=4)
def _unscored(inputs: ReviewInputs, scored: tuple[str, ...], to_repeat: tuple[str, ...]) -> pd.DataFrame:
    cohort = inputs.cohort()
    times = under_surveillance(cohort, inputs.rules).drop(list(scored), errors="ignore")
    if inputs.run is None or times.empty:
        return _nobody()
    model, history = RiskModel.stored(inputs.store, inputs.run), cohort.history(times, times.index)
    return why_unscored(model, history, cohort.about, inputs.rules.horizon, to_repeat)


def _nobody() -> pd.DataFrame:
    return pd.DataFrame(columns=UNSCORED_COLUMNS)


def _model_totals(inputs: ReviewInputs, found: _Findings, scored: Scored) -> dict[str, object]:
    past = (inputs.totals_of(one) for one in inputs.earlier)
    return {
        "scored": len(scored.scores),
        "over_threshold": int((scored.scores["risk"] >= inputs.rules.threshold).sum()),
        "monitoring": scored.verdict.monitoring,
        "trend": {one.on: one.monitoring for one in past if one and one.run == inputs.run and one.monitoring},
        "cautions": (*found.totals.cautions, *scored.verdict.cautions),
    }
