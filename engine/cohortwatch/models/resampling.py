"""Folds and refits: predicting people from fits that never saw them (out-of-fold prediction)."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.cohort.lazy_history import LazyHistory
from cohortwatch.errors import CohortwatchError, FitError, SpecError
from cohortwatch.models.contract import CASE_SHARE, RISK_COLUMNS, Fit, PredictsWithout
from cohortwatch.models.registry import fit_model
from cohortwatch.models.scans import with_own_accuracy
from cohortwatch.numerics.arrays import Ints, Mask
from cohortwatch.parallel import Progress, quiet, spread, worth_spreading

NEVER_HELD_OUT = -1
MOST_BLOCKS = 10
LEAST_SECONDS_A_REFIT = 0.01

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    """Why one fold or resample gave no result. The others go on, and the reader is told."""

    reason: str


def attempt(work: Callable[[Task], Result], task: Task) -> Result | Failure:
    try:
        return work(task)
    except CohortwatchError as error:
        return Failure(str(error))


def dealing_order(cohort: Cohort, seed: int, site: str = "site") -> Ints:
    """Each person's turn. Dealing out people who are shuffled within each outcome and site stratifies the folds."""
    strata = [pd.factorize(one, sort=True)[0] for one in (cohort.values_by(site), cohort.outcomes["cause"])]
    return np.lexsort((np.random.default_rng(seed).random(len(cohort)), *strata)).argsort()


@dataclass(frozen=True, eq=False)
class Request:
    """case_shares: by id, where some diagnoses have no grade. They go with the risks, as the column CASE_SHARE."""

    history: History | LazyHistory
    horizons: tuple[float, ...]
    case_shares: pd.Series | None = None

    def of(self, fit: Fit, bands: bool = False) -> pd.DataFrame:
        if not len(self.history):
            return pd.DataFrame(columns=RISK_COLUMNS).astype(dict.fromkeys(["as_of", "horizon", "risk"], float))
        risks = pd.concat([fit.predict(part, self.horizons, bands) for _, part in self.parts()], ignore_index=True)
        return risks if self.case_shares is None else risks.assign(**{CASE_SHARE: risks["id"].map(self.case_shares)})

    def parts(self) -> Iterable[tuple[slice, History]]:
        return self.history.parts() if isinstance(self.history, LazyHistory) else [(slice(None), self.history)]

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

    def refit(self, people: Cohort) -> Fit:
        return fit_model(self.fit.spec, with_own_accuracy(people), self.seed, start=self.fit)

    def without(self, kept_out: Mask) -> Fit:
        """The refit without these people, or the one that was kept."""
        return self._refits.get(kept_out.tobytes()) or self.refit(self.cohort.take(~kept_out))

    def at_once(self, folds: Ints, request: Request, left_out: Ints) -> pd.DataFrame | Failure | None:
        """By the family's own faster route: each row from a refit without the fold `left_out`. None if it has none."""
        fit = self.fit
        if not isinstance(fit, PredictsWithout) or (folds == NEVER_HELD_OUT).any():
            return None
        # Each part repeats the refits that it needs.
        if isinstance(request.history, LazyHistory) and len(request.history.places) > len(np.unique(left_out)):
            return None
        tables = []
        for place, part in request.parts():
            table = attempt(partial(fit.predict_without, self.cohort, folds, part), left_out[place])
            if not isinstance(table, pd.DataFrame):
                return table
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def keep(self, kept_out: Mask, refit: Fit) -> None:
        """Cutoffs are learned under the first few folds' refits, which may be slow to repeat."""
        if self.fit.spec.updates and len(self._refits) < MOST_BLOCKS:
            self._refits[kept_out.tobytes()] = refit

    def repeat(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], workers: int, progress: Progress, noun: str
    ) -> Iterator[Result | Failure]:
        """The result of each task that refits, or why it failed."""
        slow = worth_spreading(len(tasks) * (self.seconds + LEAST_SECONDS_A_REFIT))
        progress(0, f"Validating: {noun} 1 of {len(tasks)}")
        for done, result in enumerate(spread(partial(attempt, work), tasks, workers if slow else 1), 1):
            progress(done / len(tasks), f"Validating: {noun} {min(done + 1, len(tasks))} of {len(tasks)}")
            yield result


def held_out(
    fitted: Fitted, folds: Ints, requests: Mapping[str, Request], workers: int = 1, progress: Progress = quiet
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each request's risk table, every line from a refit without its person's `fold`; and notes on failed refits."""
    cohort = fitted.cohort
    progress(0, "Validating")
    quick = {
        name: fitted.at_once(folds, one, folds[cohort.ids.get_indexer(one.history.rows["id"])])
        for name, one in requests.items()
    }
    tables = {name: table for name, table in quick.items() if isinstance(table, pd.DataFrame)}
    notes: list[str] = []
    if len(tables) < len(requests):
        tables, notes = _fold_by_fold(fitted, folds, requests, workers, progress)
        # Going fold by fold names the folds that are at fault. If none is, the faster route itself was.
        notes = notes or [slow_route(one) for one in quick.values() if isinstance(one, Failure)][:1]
    for name, table in tables.items():
        subject = cohort.ids.get_indexer(table["id"])
        order = np.lexsort((table["as_of"], subject))
        tables[name] = table.assign(fold=folds[subject]).iloc[order].reset_index(drop=True)
    return tables, notes


def slow_route(failure: Failure) -> str:
    return f"The folds were refitted one by one, since fitting them together failed. {failure.reason}"


def _fold_by_fold(
    fitted: Fitted, folds: Ints, requests: Mapping[str, Request], workers: int, progress: Progress
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    numbers = np.unique(folds[folds != NEVER_HELD_OUT]).tolist()
    if not numbers:
        raise SpecError("Nobody whom the model can score is held out. Raise `test_share`.")
    parts, failed, notes = [], {}, []
    results = fitted.repeat(partial(_fold, fitted, folds, requests), numbers, workers, progress, "fold")
    for number, result in zip(numbers, results, strict=True):
        if isinstance(result, Failure):
            failed[number] = result.reason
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
    tables = {name: pd.concat([one[name] for one in parts if len(one[name])] or [parts[0][name]]) for name in requests}
    return tables, notes


def _fold(
    fitted: Fitted, folds: Ints, requests: Mapping[str, Request], number: int
) -> tuple[Fit, dict[str, pd.DataFrame]]:
    if (kept_out := folds == number).all():
        raise FitError("Nobody is left to fit the model to.")
    fit = fitted.without(kept_out)
    held = fitted.cohort.ids[kept_out]
    with fitted.cohort.labels_in_errors():
        return fit, {name: request.about(held).of(fit) for name, request in requests.items()}
