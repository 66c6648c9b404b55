"""Cohorts from files, from frames and from the store."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from cohortwatch.access.actor import local_actor
from cohortwatch.actions.analysis_files import open_cohort
from cohortwatch.actions.cohorts import stored_cohort
from cohortwatch.actions.reading import read_cohort
from cohortwatch.analysis.file import CohortSpec
from cohortwatch.base import checked
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.demos.bundle import install_on_first_start
from cohortwatch.store.database import Store


def load(**settings: Any) -> Cohort:
    """A cohort from the keys of a `[cohort]` table. `subjects`, `visits` and `biopsies` are files or DataFrames."""
    with TemporaryDirectory() as folder:
        for key, value in settings.items():
            if isinstance(value, pd.DataFrame):
                settings[key] = str(Path(folder, f"{key}.parquet"))
                value.to_parquet(settings[key], index=False)
            elif isinstance(value, Path):
                settings[key] = str(value)
        return open_cohort(checked(CohortSpec, settings, "The cohort"), Path.cwd())[0]


def stored(cohort: str, question: str | None = None, snapshot: str | None = None) -> Cohort:
    """A cohort of the store, or a demo such as "pbc" or "prostate": by default its main question and latest data."""
    store = Store()
    install_on_first_start(store)
    inputs = review_inputs(store, stored_cohort(store, cohort), question, snapshot)
    return read_cohort(store, local_actor(), inputs.snapshot.id, inputs.question)
