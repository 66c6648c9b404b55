"""Risk models, biopsy schedules and monthly reviews for surveillance cohorts. docs/python.md is the manual."""

from importlib import import_module
from typing import TYPE_CHECKING

from cohortwatch.version import __version__

__all__ = [
    "Cohort",
    "CohortwatchError",
    "CohortwatchWarning",
    "DataError",
    "FitError",
    "Model",
    "SpecError",
    "StoredCohort",
    "__version__",
    "characteristics",
    "charts",
    "compare",
    "cumulative_incidence",
    "fit",
    "follow_up",
    "hcg_best_risk",
    "load",
    "load_model",
    "rank_markers",
    "run",
    "score",
    "simulate_hcg",
    "simulate_screening",
    "simulate_surveillance",
    "stored",
]

if TYPE_CHECKING:
    from cohortwatch.api import (
        Cohort,
        CohortwatchError,
        CohortwatchWarning,
        DataError,
        FitError,
        Model,
        SpecError,
        StoredCohort,
        characteristics,
        charts,
        compare,
        cumulative_incidence,
        fit,
        follow_up,
        hcg_best_risk,
        load,
        load_model,
        rank_markers,
        run,
        score,
        simulate_hcg,
        simulate_screening,
        simulate_surveillance,
        stored,
    )
else:

    def __getattr__(name: str) -> object:
        """The API is imported on first use, so that commands start fast."""
        if name not in __all__:
            raise AttributeError(f"module 'cohortwatch' has no attribute '{name}'")
        return getattr(import_module("cohortwatch.api"), name)

    def __dir__() -> list[str]:
        return __all__
