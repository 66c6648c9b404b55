"""The predictions that a plan calls for, and making them without the people they are about."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from cohortwatch.analysis.plan import Plan
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import CohortwatchError, FitError, SpecError
from cohortwatch.models.baseline.imputation import case_shares
from cohortwatch.models.contract import RISK_COLUMNS, Fit, Refits
from cohortwatch.models.registry import fit_model
from cohortwatch.models.spec import ModelSpec
from cohortwatch.numerics.arrays import Ints, Mask
from cohortwatch.parallel import Progress, quiet, spread
from cohortwatch.validation.folds import MOST_BLOCKS, NEVER_HELD_OUT, assign_folds
from cohortwatch.validation.planning import followed_until, landmarks
from cohortwatch.validation.sample import CASE_SHARE, HIGHEST, LAST, LandmarkWindow

MOST_PREDICTIONS = 20_000_000
# Starting other processes takes a few seconds, which a shorter job would not win back.
SECONDS_WORTH_SPREADING = 6
LEAST_SECONDS_A_REFIT = 0.01

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Request:
    """case_shares: by id, where some diagnoses have no grade. They go with the risks, as the column CASE_SHARE."""

    history: History
    horizons: tuple[float, ...]
    case_shares: pd.Series | None = None

    def of(self, fit: Fit, bands: bool = False) -> pd.DataFrame:
        if not len(self.history):
            return pd.DataFrame(columns=RISK_COLUMNS).astype(dict.fromkeys(["as_of", "horizon", "risk"], float))
        risks = fit.predict(self.history, self.horizons, bands)
        return risks if self.case_shares is None else risks.assign(**{CASE_SHARE: risks["id"].map(self.case_shares)})

    def about(self, ids: pd.Index) -> "Request":
        return replace(self, history=self.history.take(self.history.rows["id"].isin(ids)))


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fit with what it takes to repeat it. `seconds` is how long it took.

    `eligible` also has those whom the model left out. Folds are drawn among them, so that all models share folds.
    """

    fit: Fit
    cohort: Cohort
    seed: int = 1
    seconds: float = 0.0
    eligible: Cohort | None = None
    _refits: dict[bytes, Fit] = field(default_factory=dict, init=False)

    def folds(self, plan: Plan) -> Ints:
        everyone = self.eligible or self.cohort
        return assign_folds(plan, everyone, self.seed)[everyone.ids.get_indexer(self.cohort.ids)]

    def refit(self, people: Cohort) -> Fit:
        return fit_model(self.fit.spec, people, self.seed, start=self.fit)

    def without(self, kept_out: Mask) -> Fit:
        """The refit without these people, or the one that was kept."""
        return self._refits.get(kept_out.tobytes()) or self.refit(self.cohort.take(~kept_out))

    def keep(self, kept_out: Mask, refit: Fit) -> None:
        """Cutoffs are learned under the first few folds' refits, which may be slow to repeat."""
        if self.fit.spec.markers and len(self._refits) < MOST_BLOCKS:
            self._refits[kept_out.tobytes()] = refit

    def repeat(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], workers: int, progress: Progress, noun: str
    ) -> Iterator[Result | str]:
        """The result of each task that refits, or why it failed."""
        slow = len(tasks) * (self.seconds + LEAST_SECONDS_A_REFIT) > SECONDS_WORTH_SPREADING
        progress(0, f"Validating: {noun} 1 of {len(tasks)}")
        for done, result in enumerate(spread(partial(_attempt, work), tasks, workers if slow else 1), 1):
            progress(done / len(tasks), f"Validating: {noun} {min(done + 1, len(tasks))} of {len(tasks)}")
            yield result


def windows_for(spec: ModelSpec, plan: Plan, cohort: Cohort) -> list[LandmarkWindow]:
    """The windows that a completed plan scores."""
    if not spec.by_class:
        return [LandmarkWindow(as_of, horizon) for as_of in plan.as_of for horizon in plan.horizons]
    end = spec.target(cohort.question).horizon or np.nan
    if late := [as_of for as_of in plan.as_of if as_of >= end]:
        raise SpecError(f"`as_of` {late[0]:g} is not before the model's horizon of {end:g}. Choose earlier times.")
    overall = [] if plan.as_of else [LandmarkWindow(HIGHEST, end), LandmarkWindow(LAST, end)]
    return overall + [LandmarkWindow(as_of, end - as_of) for as_of in plan.as_of or landmarks(spec, cohort)]


def requests_for(spec: ModelSpec, plan: Plan, cohort: Cohort) -> dict[str, Request]:
    """`risks`, to be scored; `visits`, for lead time; and where events lie between biopsies, `curves` to weight by."""
    markers = spec.marker_names
    requests = {}
    if markers:
        visits = cohort.history_at_visits(markers)
        if end := spec.target(cohort.question).horizon:
            visits = visits.take(visits.rows["as_of"] < end)
        requests["visits" if plan.as_of else "risks"] = Request(visits, plan.horizons[:1])
    if plan.as_of:
        if len(cohort) * len(plan.as_of) * max(len(plan.horizons), 1) > MOST_PREDICTIONS:
            raise SpecError(f"The plan asks for over {MOST_PREDICTIONS:,} risks. List fewer `as_of` or `horizons`.")
        at_risk = [cohort.at_risk(as_of) for as_of in plan.as_of]
        history = cohort.history(np.repeat(plan.as_of, list(map(len, at_risk))), np.concatenate(at_risk))
        history = history.take(history.has_values(markers)) if markers else history
        requests["risks"] = Request(history, plan.horizons, shares := case_shares(spec, cohort))
        if cohort.by_biopsy and not spec.by_class and shares is None:
            longest = max(plan.horizons)
            furthest = float(np.clip(followed_until(cohort) - max(plan.as_of), longest, 2 * longest))
            requests["curves"] = Request(history, tuple(furthest * np.array([0.01, 0.125, 0.25, 0.5, 0.75, 1])))
    if not len(requests["risks"].history):
        raise SpecError("Nobody is under follow-up, with the values the model needs, at `as_of`. Choose other times.")
    return requests


def held_out(
    fitted: Fitted, folds: Ints, requests: Mapping[str, Request], workers: int = 1, progress: Progress = quiet
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each request's risk table, every line from a refit without its person's `fold`; and notes on failed refits."""
    cohort, notes = fitted.cohort, []
    tables = _at_once(fitted, folds, requests, progress)
    if tables is None:
        numbers = np.unique(folds[folds != NEVER_HELD_OUT]).tolist()
        if not numbers:
            raise SpecError("Nobody whom the model can score is held out. Raise `test_share`.")
        parts, failed = [], {}
        results = fitted.repeat(partial(_fold, fitted, folds, requests), numbers, workers, progress, "fold")
        for number, result in zip(numbers, results, strict=True):
            if isinstance(result, str):
                failed[number] = result
            else:
                fitted.keep(folds == number, result[0])
                parts.append(result[1])
        if failed:
            message = f"{len(failed)} of {len(numbers)} folds could not be predicted. {next(iter(failed.values()))}"
            if 2 * len(failed) > len(numbers):
                # Where the whole fit refuses too, as for a horizon past follow-up, the folds are not the cause.
                for request in requests.values():
                    request.of(fitted.fit)
                raise FitError(f"The model fits the whole cohort, but {message} Or choose another validation method.")
            notes.append(f"Not scored: {np.isin(folds, list(failed)).sum()} people, because {message}")
        tables = {
            name: pd.concat([one[name] for one in parts if len(one[name])] or [parts[0][name]]) for name in requests
        }
    for name, table in tables.items():
        subject = cohort.ids.get_indexer(table["id"])
        order = np.lexsort((table["as_of"], subject))
        tables[name] = table.assign(fold=folds[subject]).iloc[order].reset_index(drop=True)
    return tables, notes


def _at_once(
    fitted: Fitted, folds: Ints, requests: Mapping[str, Request], progress: Progress
) -> dict[str, pd.DataFrame] | None:
    """By the family's own faster route. If that fails, going fold by fold finds which folds are at fault."""
    fit = fitted.fit
    if not isinstance(fit, Refits) or (folds == NEVER_HELD_OUT).any():
        return None
    progress(0, "Validating")
    try:
        return {
            name: fit.cross_predict(fitted.cohort, folds, one.history, one.horizons) for name, one in requests.items()
        }
    except CohortwatchError:
        return None


def _fold(
    fitted: Fitted, folds: Ints, requests: Mapping[str, Request], number: int
) -> tuple[Fit, dict[str, pd.DataFrame]]:
    if (kept_out := folds == number).all():
        raise FitError("Nobody is left to fit the model to.")
    fit = fitted.without(kept_out)
    return fit, {name: request.about(fitted.cohort.ids[kept_out]).of(fit) for name, request in requests.items()}


def _attempt(work: Callable[[Task], Result], task: Task) -> Result | str:
    try:
        return work(task)
    except CohortwatchError as error:
        return str(error)
