"""How well a model fitted at one site, or in one study, predicts each of the others."""

from functools import partial

import numpy as np
import pandas as pd

from cohortwatch.models.resampling import Failure, Fitted, Request
from cohortwatch.parallel import Progress
from cohortwatch.validation.result import METRIC_COLUMNS
from cohortwatch.validation.sample import LandmarkWindow, samples_at
from cohortwatch.validation.scoring import metrics_table

MOST_SOURCES = 12


def transfer(
    fitted: Fitted, sites: pd.Series, request: Request, windows: list[LandmarkWindow], workers: int, progress: Progress
) -> tuple[pd.DataFrame, list[str]]:
    """The metrics by `fitted_on` and `scored_on`, among the largest sites; and notes on those that gave no model."""
    names = sorted(sites.value_counts().index[:MOST_SOURCES])
    results = list(
        fitted.repeat(partial(_from, fitted, sites, names, request, windows), names, workers, progress, "site")
    )
    notes = [
        f"No model of {name} alone. {why.reason}"
        for name, why in zip(names, results, strict=True)
        if isinstance(why, Failure)
    ]
    if len(names) < sites.nunique():
        notes.append(f"Only the {MOST_SOURCES} largest sites are used one by one to predict each other.")
    tables = [table for table in results if not isinstance(table, Failure)]
    empty = pd.DataFrame(columns=[*METRIC_COLUMNS, "fitted_on", "scored_on"])
    return pd.concat(tables, ignore_index=True) if tables else empty, notes


def _from(
    fitted: Fitted, sites: pd.Series, names: list[str], request: Request, windows: list[LandmarkWindow], source: str
) -> pd.DataFrame:
    cohort, site = fitted.cohort, sites.to_numpy()
    others = [name for name in names if name != source]
    risks = request.about(cohort.ids[np.isin(site, others)]).of(fitted.refit(cohort.take(site == source)))
    samples = samples_at(risks, cohort, windows)
    tables = (metrics_table(windows, [one.take(site[one.subject] == name) for one in samples], True) for name in others)
    return pd.concat(one.assign(fitted_on=source, scored_on=name) for one, name in zip(tables, others, strict=True))
