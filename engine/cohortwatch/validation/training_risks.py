"""What a cutoff is learned from: the training people's highest risks, under a fit that never saw those it judges."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import gather
from cohortwatch.models.resampling import NEVER_HELD_OUT, Failure, Fitted, Request, slow_route
from cohortwatch.numerics.arrays import Ints
from cohortwatch.parallel import Progress, quiet
from cohortwatch.validation.folds import blocks_of
from cohortwatch.validation.screening import CaseDefinition, alarm_risks, in_time, watched_until

# A block's cutoff is learned from a sample of the others, so that the work grows no faster than the cohort.
ENOUGH_PEOPLE = 400
COLUMNS = ["block", "id", "alarm_for", "case", "highest"]


def training_risks(
    fitted: Fitted,
    folds: Ints,
    visits: Request,
    targets: Sequence[CaseDefinition],
    workers: int = 1,
    progress: Progress = quiet,
) -> tuple[pd.DataFrame, list[str]]:
    """COLUMNS, for each block of `folds`, person outside it and target; and notes on failed refits.

    Where nobody is held out, the one block NEVER_HELD_OUT has the risks under the fit itself.
    """
    cohort, blocks = fitted.cohort, blocks_of(folds)
    owner = cohort.ids.get_indexer(visits.history.rows["id"])
    usable = (
        np.isin(np.arange(len(cohort)), owner) & cohort.as_diagnosed().classes(targets[0].horizon).notna().to_numpy()
    )
    rows = {block: gather(owner, people)[1] for block, people in _samples(blocks, usable, fitted.seed)}
    rows = {block: own for block, own in rows.items() if len(own)}
    quick = _at_once(fitted, blocks, visits, rows) if rows else None
    if isinstance(quick, pd.DataFrame):
        return pd.concat(_highest(quick, cohort, targets), ignore_index=True), []
    work = partial(_one_block, fitted, blocks, visits, rows)
    results = list(fitted.repeat(work, list(rows), workers, progress, "cutoff"))
    failures = [one for one in results if isinstance(one, Failure)]
    notes = [f"No cutoff could be learned for some folds. {failures[0].reason}"] if failures else []
    notes = notes or ([slow_route(quick)] if quick else [])
    tables = [one for one in results if not isinstance(one, Failure)]
    if not tables:
        return pd.DataFrame(columns=COLUMNS), notes
    return pd.concat(_highest(pd.concat(tables), cohort, targets), ignore_index=True), notes


def _samples(blocks: Ints, usable: np.ndarray, seed: int) -> Iterator[tuple[int, Ints]]:
    """Each block's training people. They are drawn by turns that nobody's data can change."""
    numbers = np.unique(blocks[blocks != NEVER_HELD_OUT]).tolist() or [NEVER_HELD_OUT]
    for block in numbers:
        turn = np.random.default_rng([seed, block + 1]).permutation(len(blocks))
        outside = usable & ((blocks != block) | (block == NEVER_HELD_OUT))
        yield block, np.sort(turn[outside[turn]][: max(ENOUGH_PEOPLE, len(blocks) // len(numbers))])


def _at_once(fitted: Fitted, blocks: Ints, visits: Request, rows: dict[int, Ints]) -> pd.DataFrame | Failure | None:
    block = np.repeat(list(rows), list(map(len, rows.values())))
    request = Request(visits.history.take(np.concatenate(list(rows.values()))), visits.horizons)
    risks = fitted.at_once(blocks, request, block)
    return risks.assign(block=block.repeat(len(risks) // len(block))) if isinstance(risks, pd.DataFrame) else risks


def _one_block(fitted: Fitted, blocks: Ints, visits: Request, rows: dict[int, Ints], block: int) -> pd.DataFrame:
    fit = fitted.fit if block == NEVER_HELD_OUT else fitted.without(blocks == block)
    return Request(visits.history.take(rows[block]), visits.horizons).of(fit).assign(block=block)


def _highest(risks: pd.DataFrame, cohort: Cohort, targets: Sequence[CaseDefinition]) -> Iterator[pd.DataFrame]:
    """As in `Screening.highest`, for all blocks together."""
    events = list(dict.fromkeys(event for target in targets for event in target.events))
    visits, by_event = alarm_risks(risks, events)
    person, block = cohort.ids.get_indexer(visits["id"]), visits["block"].to_numpy()
    _, first, line = np.unique(block * len(cohort) + person, return_index=True, return_inverse=True)
    time = visits["as_of"].to_numpy(float)
    for target in targets:
        case = cohort.as_diagnosed().classes(target.horizon).isin(target.events).to_numpy()[person]
        risk = by_event[:, [events.index(event) for event in target.events]].sum(axis=1)
        highest, counted = np.full(len(first), -1.0), in_time(case, time, watched_until(cohort, target)[person])
        np.fmax.at(highest, line[counted], risk[counted])
        values = block[first], cohort.ids[person[first]], target.name, case[first], highest
        yield pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))
