"""Fitting a model, and what can be asked of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

import altair as alt
import pandas as pd

from cohortwatch.actions.analysis_files import all_notes, run_file
from cohortwatch.analysis.file import Analysis
from cohortwatch.api.altair_charts import by_title
from cohortwatch.api.scheduling import NamedProtocol, Scheduler
from cohortwatch.base import checked
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.rules import Rules
from cohortwatch.clinic.standing import under_surveillance
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.models.registry import complete_cases, covariates_of, proposed_model
from cohortwatch.present.accuracy.summary import accuracy_section
from cohortwatch.present.diagnostics import diagnostic_sections
from cohortwatch.schedules.cohort import next_biopsies
from cohortwatch.validation.result import Run
from cohortwatch.validation.run import execute


def fit(cohort: Cohort, seed: int = 1, **settings: Any) -> "Model":
    """Fit a model from the keys of a `[model]` table. A marker given by name alone gets the dashboard's proposal."""
    model = proposed_model(cohort, settings)
    analysis = checked(Analysis, {"cohort": dict(cohort.question), "model": model, "seed": seed})
    return Model(execute(analysis, cohort), cohort)


def run(path: str | Path, workers: int = 1) -> "Model":
    """Carry out an analysis file."""
    result, cohort, _ = run_file(Path(path), workers)
    return Model(result, cohort)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model, with the cohort that it was fitted to."""

    result: Run
    cohort: Cohort

    def __repr__(self) -> str:
        return "\n".join([self.estimates.to_string(index=False), *self.notes])

    @property
    def estimates(self) -> pd.DataFrame:
        return self.result.fit.summary.table()

    @property
    def notes(self) -> list[str]:
        """Who was left out, and what else to know of the fit and its validation."""
        return all_notes(self.result)

    @property
    def metrics(self) -> pd.DataFrame:
        return self._validation.metrics

    @property
    def risks(self) -> pd.DataFrame:
        """The predictions that validation scored."""
        return self._validation.risks

    def validate(self, external: Cohort | None = None, workers: int = 1, **settings: Any) -> "Model":
        """The same model with its accuracy, from the keys of a `[validate]` table or on an `external` cohort."""
        plan = settings | ({"method": "external", "cohort": {}} if external else {})
        analysis = checked(Analysis, dict(self.result.analysis) | {"plan": plan})
        return replace(self, result=execute(analysis, self.cohort, external, workers))

    def charts(self) -> dict[str, alt.TopLevelMixin]:
        """ROC and calibration once validated, and the family's diagnostics, by title."""
        accuracy = [accuracy_section(self.result, self.cohort.about)] if self.result.validation else []
        return by_title(
            [*accuracy, *diagnostic_sections(self.result.fit, complete_cases(self.result.fit.spec, self.cohort))]
        )

    def predict(
        self,
        as_of: float | None = None,
        horizons: Sequence[float] = (),
        ids: Iterable[object] | None = None,
        cohort: Cohort | None = None,
    ) -> pd.DataFrame:
        """Risks with 95% bands, for those still at risk at `as_of`; by default as of each one's latest data.

        They are in sample unless `cohort` is another than the model was fitted to. A risk looks no further than the
        model reaches, and `horizon` says how far. It is NaN past that, and for someone without the model's inputs.
        """
        model = RiskModel.of(self.result.fit, complete_cases(self.result.fit.spec, self.cohort))
        if not len(horizons) and not model.target.by_class:
            raise SpecError("This model gives a risk within a time. Say how long, such as horizons=[1, 3].")
        if not all(0 <= horizon < inf for horizon in horizons):
            raise SpecError("A horizon is a length of time ahead, so it must be a finite number and not negative.")
        history = self._history(as_of, ids, cohort)
        if len(history) and not model.has_inputs(history).any():
            needed = listing([*sorted(covariates_of(model.fit.spec) - {"time"}), *model.fit.spec.marker_names])
            raise DataError(f"None of these people has the values that the model needs ({needed}). Check the cohort.")
        return model.risks(history, horizons, bands=True)

    def schedule(
        self,
        protocol: NamedProtocol = None,
        as_of: float | None = None,
        ids: Iterable[object] | None = None,
        cohort: Cohort | None = None,
        **settings: float,
    ) -> pd.DataFrame:
        """Each person's next biopsy under the personalised schedule, beside the protocol's.

        protocol: a preset's name, or the keys of one. For prostate cancer it is PRIAS unless given.
        settings: `horizon`, `minimum_gap`, `longest_gap` and `trade_off`, where not the defaults.
        """
        planning = self.scheduler.planning(protocol, settings)
        return next_biopsies(self.result.fit, self._history(as_of, ids, cohort), planning)  # type: ignore[arg-type]

    def policies(
        self, protocol: NamedProtocol = None, sensitivity: float | None = None, **settings: float
    ) -> pd.DataFrame:
        """Each policy's mean `biopsies`, `delay` and `scans` in the model's cohort, as on the Policies page.

        With `sensitivity`, what the same policies would cost if that were the biopsy's true one.
        """
        return self.scheduler.costs(self.scheduler.planning(protocol, settings), sensitivity)

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self.result.fit, complete_cases(self.result.fit.spec, self.cohort))

    @property
    def _validation(self) -> Any:
        if self.result.validation is None:
            raise SpecError("The model has not been validated. Call its validate() and use what that returns.")
        return self.result.validation

    def _history(self, as_of: float | None, ids: Iterable[object] | None, cohort: Cohort | None) -> History:
        cohort = cohort or self.cohort
        if cohort.about.time_unit != (unit := self.result.fit.summary.time_unit):
            raise SpecError(f"The model counts time in {unit}. Load the cohort with that `time_unit`.")
        times = under_surveillance(cohort, Rules()) if as_of is None else pd.Series(as_of, cohort.at_risk(as_of))
        wanted = times.index if ids is None else pd.Index(map(str, ids))
        if len(gone := wanted.difference(times.index)):
            raise DataError(f"No prediction for {listing(gone)}: not in the cohort, or no longer at risk by then.")
        return cohort.history(times[wanted], wanted)
