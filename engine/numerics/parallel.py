"""The one place where folds, resamples and replications are spread over processes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from joblib import Parallel, delayed

Task = TypeVar("Task")
Result = TypeVar("Result")

# Told the share done, from 0 to 1, and what is under way.
Progress = Callable[[float, str], None]


def quiet(share: float, step: str) -> None:
    """The Progress of a caller that shows none."""


def part_of(progress: Progress, start: float, stop: float, prefix: str = "") -> Progress:
    """The Progress of a step that takes a job from `start` to `stop`."""
    return lambda share, step: progress(start + share * (stop - start), prefix + step)


def spread(work: Callable[[Task], Result], tasks: Sequence[Task], workers: int = 1) -> Iterator[Result]:
    """Yield `work(task)` in the order of `tasks`. Each task carries its own seed, so `workers` changes no result."""
    return Parallel(n_jobs=workers, return_as="generator")(delayed(work)(task) for task in tasks)
