"""What the simulation studies share: settings that expand to cells, seeded replications, and Monte Carlo error."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Annotated, Any, TypeVar

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field

from cohortwatch.base import Frozen, short_id
from cohortwatch.errors import DataError, FitError
from cohortwatch.parallel import spread
from cohortwatch.version import __version__

MOST_REPLICATIONS = 10_000
# A published figure agrees with ours when it lies within so many Monte Carlo errors, give or take its rounding.
ERRORS_ALLOWED = 3

Level = TypeVar("Level")
Levels = Annotated[
    tuple[Level, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    AfterValidator(lambda some: tuple(dict.fromkeys(some))),
    Field(min_length=1, max_length=8),
]
Replications = Annotated[int, Field(ge=1, le=MOST_REPLICATIONS, title="Replications")]
Seed = Annotated[int, Field(ge=1, le=100_000, title="Seed", description="The same seed gives the same results.")]

# A cell, one combination of a study's settings, and the number of a replication, from 1.
Task = tuple[Any, int]


def fingerprint(settings: Frozen, seed: int = 0, version: str = __version__) -> str:
    text = f"{version} {type(settings).__name__} {seed} {settings.model_dump_json()}"
    return short_id(text)


def replicate(
    work: Callable[[Any, int], pd.DataFrame], tasks: Sequence[Task], seed: int, workers: int = 1
) -> Generator[pd.DataFrame]:
    """The table `work(cell, seed)` of each task, with its `replication`, and its `failure` where a fit failed.

    A replication has the same seed in every cell, so that cells can be compared in pairs.
    """
    return spread(partial(_attempt, work, seed), tasks, workers)


def _attempt(work: Callable[[Any, int], pd.DataFrame], seed: int, task: Task) -> pd.DataFrame:
    cell, number = task
    try:
        table = work(cell, (seed - 1) * MOST_REPLICATIONS + number).assign(failure="")
    except (FitError, DataError) as error:
        table = pd.DataFrame({"failure": [str(error)]})
    return table.assign(replication=number)


def beside_published(results: pd.DataFrame, published: pd.DataFrame, by: list[str], decimals: int) -> pd.DataFrame:
    """A line for each of `by` and each `measure`: our `estimate`, its Monte Carlo error `se`, the `replications`, the
    `published` figure and whether it `agrees`. Both tables have a column a measure; `results` a line a replication.
    """
    keys, theirs = [*by, "measure"], published.melt(by, var_name="measure", value_name="published")
    ours = results.reindex(columns=results.columns.union([*by, "replication"], sort=False))
    values = ours.melt([*by, "replication"], var_name="measure").astype({"value": float}).dropna()
    means = values.groupby(keys, sort=False)["value"].agg(estimate="mean", se="sem", replications="count")
    table = pd.concat([theirs.set_index(keys).astype(float), means], axis=1).reset_index()
    gap = (table["estimate"] - table["published"]).abs() - ERRORS_ALLOWED * table["se"]
    table["agrees"] = (gap <= 0.5 * 10.0**-decimals).astype("boolean").mask(gap.isna())
    table["replications"] = table["replications"].fillna(0).astype(int)
    return table[[*keys, "estimate", "se", "replications", "published", "agrees"]]
