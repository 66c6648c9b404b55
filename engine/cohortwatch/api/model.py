"""Fitting a model, and what can be asked of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.actions.analysis_files import FileRun, run_file
from cohortwatch.actions.results import all_notes
from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.analysis.idle_settings import refuse_idle_settings
from cohortwatch.analysis.plan import Plan
from cohortwatch.api.accuracy import Accuracy
from cohortwatch.api.alarms import LeadTime
from cohortwatch.api.altair_charts import by_title
from cohortwatch.api.cohorts import LoadedCohort, with_given_ids, with_outcomes
from cohortwatch.api.predicting import history_of, reaching_follow_up, risks_of, suited, warn, with_inputs
from cohortwatch.api.scheduling import NamedProtocol, Scheduler
from cohortwatch.api.scored import ScoredRisks
from cohortwatch.api.settings import model_settings, numbers, plain, settings_for, worker_count
from cohortwatch.api.summary import ModelSummary
from cohortwatch.base import checked
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.records import Metadata
from cohortwatch.errors import CohortwatchError, DataError, SpecError
from cohortwatch.files import write_whole
from cohortwatch.importing.formats import read_bytes
from cohortwatch.memory import exhaustion_explained
from cohortwatch.models.contract import Fit, GivesCurves, GivesTrajectories
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes
from cohortwatch.models.inference import USUAL_LEVEL, estimates_table
from cohortwatch.models.misses import as_fitted, for_model
from cohortwatch.models.new_data import check_new_data
from cohortwatch.models.registry import complete_cases, proposed_model
from cohortwatch.present.accuracy.summary import COMPARATOR, accuracy_section
from cohortwatch.present.diagnostics import diagnostic_sections
from cohortwatch.progress_bar import progress_bar
from cohortwatch.schedules.cohort import next_biopsies
from cohortwatch.validation.comparing import Comparison
from cohortwatch.validation.failed_checks import failures
from cohortwatch.validation.result import Run
from cohortwatch.validation.run import execute
from cohortwatch.words import model_title


def fit(cohort: Cohort, seed: int = 1, **settings: Any) -> "Model":
    """Fit a model from the keys of a `[model]` table. A marker given by name alone gets the dashboard's proposal."""
    analysis = analysis_of(with_outcomes(cohort), settings, seed)
    with progress_bar() as progress:
        return Model(execute(analysis, cohort, progress=progress), cohort)


def analysis_of(
    cohort: Cohort, model: dict[str, Any], seed: int, plan: dict[str, Any] | None = None, snapshot: str | None = None
) -> Analysis:
    tables = {
        "cohort": dict(cohort.question, snapshot=snapshot),
        "model": proposed_model(cohort, model_settings(model)),
    }
    tables |= {} if plan is None else {"validate": settings_for(Plan, plan)}
    analysis = checked(Analysis, tables | {"seed": plain(seed)})
    refuse_idle_settings(analysis, cohort)
    return analysis


def run(path: str | Path, workers: int = 1) -> "Model":
    """Carry out an analysis file."""
    with _keeping_the_fit() as keep, progress_bar() as progress:
        return _model_of(run_file(Path(path), worker_count(workers), progress, lambda done: keep(_model_of(done))))


def _model_of(done: FileRun) -> "Model":
    return Model(done.run, *(LoadedCohort.of(*pair) for pair in zip(done.cohorts, done.accounts, strict=True)))


@contextmanager
def _keeping_the_fit() -> Iterator[Callable[["Model"], None]]:
    """An error in this block carries the model that was kept before it."""
    kept: list[Model] = []
    try:
        yield kept.append
    except CohortwatchError as error:
        if kept:
            error.model = kept[0]
            error.add("The fit itself is kept as this error's `model` (at a prompt, `sys.last_value.model`).")
        raise


def load_model(path: str | Path, cohort: Cohort | None = None) -> "Model":
    """A model that `Model.save` or `cohortwatch run` wrote. Schedules and checks need the `cohort` it was fitted to."""
    saved = fit_from_bytes(read_bytes(Path(path)))
    if cohort is not None:
        check_new_data(saved, complete_cases(saved.spec, with_outcomes(cohort)))
    if (question := saved.summary.question or (cohort.question if cohort else None)) is None:
        raise DataError(f"{Path(path).name} was saved by Cohortwatch 0.1. Give the `cohort` that it was fitted to.")
    analysis = Analysis(cohort=CohortSpec(**dict(question)), model=saved.spec)
    return Model(Run(analysis.run_id, analysis, saved), cohort)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Accuracy):
    """A fitted model, with the cohort that it was fitted to and any `external` one that it was validated on."""

    result: Run
    cohort: Cohort | None
    external: Cohort | None = None

    def __repr__(self) -> str:
        validation = self.result.validation
        return "\n".join([repr(self.summary()), *(validation.notes if validation else ())])

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def title(self) -> str:
        return model_title(self.result.analysis, self._about)

    @property
    def estimates(self) -> pd.DataFrame:
        return estimates_table(self._fit)

    def summary(self, level: float = USUAL_LEVEL) -> ModelSummary:
        """Ratios, limits at `level` and p-values; the covariance, the random effects' correlations, and follow-up."""
        return ModelSummary.of(self.result, self._about, plain(level))

    @property
    def notes(self) -> list[str]:
        """Who was left out, and what else to know of the fit and its validation."""
        return all_notes(self.result)

    def save(self, path: str | Path) -> None:
        """Write the fit, which holds no patient's rows and no validation, for `load_model`."""
        write_whole({Path(path): fit_to_bytes(self._fit)})

    def validate(self, external: Cohort | None = None, workers: int = 1, **settings: Any) -> "Model":
        """The same model with its accuracy, from the keys of a `[validate]` table or on an `external` cohort."""
        plan = settings_for(Plan, settings)
        if external is not None:
            if plan.get("method", "external") != "external":
                raise SpecError(
                    f"method = {plan['method']!r} does not use an `external` cohort. Give one or the other."
                )
            external, plan = with_outcomes(external, "external"), plan | {"method": "external", "cohort": {}}
        analysis = checked(Analysis, dict(self.result.analysis) | {"plan": plan, "recalibrates": None})
        cohort, count = self._own_cohort, worker_count(workers)
        refuse_idle_settings(analysis, cohort)
        with _keeping_the_fit() as keep, progress_bar() as progress:
            result = execute(
                analysis, cohort, external, count, progress, True, self.result, lambda run: keep(Model(run, cohort))
            )
        return replace(self, result=result, external=external)

    @cached_property
    def scored(self) -> ScoredRisks:
        if self.result.validation is None:
            raise SpecError("The model has not been validated. Call its validate() and use what that returns.")
        return ScoredRisks(
            self.title,
            self.result.validation,
            for_model(self._fit.spec, as_fitted(self._fit.summary, self.external or self._own_cohort)),
        )

    @property
    def metrics(self) -> pd.DataFrame:
        return self.scored.metrics

    @property
    def risks(self) -> pd.DataFrame:
        """The predictions that validation scored."""
        return self.scored.risks

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The curves and further results of validation, by the names of the files that `cohortwatch run` writes."""
        return self.scored.tables

    @property
    def comparator(self) -> ScoredRisks:
        """A model of the values at entry alone, scored on the same people and folds."""
        cohort = self.scored.cohort
        if self.result.comparator is None:
            raise SpecError("Only a model with markers has a comparator, and the notes say if it could not be fitted.")
        return ScoredRisks(COMPARATOR, self.result.comparator, cohort)

    def comparison(self) -> Comparison:
        beside = {COMPARATOR: self.result.comparator} if self.result.comparator else {}
        return Comparison({self.title: self.scored.validation} | beside, self.scored.cohort)

    def lead_time(self, cutoff: Any = None, specificity: Any = None, alarm_for: Any = ()) -> LeadTime:
        """How early the alarm is raised, and at what cost in false alarms; by default under the validation's rule."""
        return LeadTime.of(self.result, self.scored, cutoff, specificity, alarm_for)

    def charts(self) -> dict[str, alt.TopLevelMixin]:
        """ROC and calibration once validated, and the family's diagnostics, by title."""
        accuracy = [accuracy_section(self.result, self._about)] if self.result.validation else []
        return by_title([*accuracy, *diagnostic_sections(self._fit, self.fitted_cohort)])

    @exhaustion_explained()
    def predict(
        self, as_of: Any = None, horizons: Any = (), ids: Any = None, cohort: Cohort | None = None, bands: bool = True
    ) -> pd.DataFrame:
        """Risks with 95% bands, for those still at risk at `as_of`: one time, several, or one by id. By default it is
        the time of each one's latest data.

        They are in sample unless `cohort` is another than the model was fitted to. A risk is NaN past the model's
        follow-up, and for someone without the model's inputs.
        """
        people = self._suited(cohort)
        self._warn_if_failed()
        return with_given_ids(risks_of(self._risk_model, history_of(people, as_of, ids), horizons, bands), people)

    def trajectories(
        self, times: Any, as_of: Any = None, ids: Any = None, cohort: Cohort | None = None
    ) -> pd.DataFrame:
        """Each person's `fitted` markers at `times` since entry, with 95% bands, from their values up to `as_of`.

        By default from all of their values, for everyone.
        """
        if not isinstance(self._fit, GivesTrajectories):
            raise SpecError(f"The {self._fit.spec.title} does not model markers over time. Fit a joint model.")
        at, people = np.array(numbers(times, "times")), self._suited(cohort)
        if not len(at) or at.max() > self._risk_model.reach:
            raise SpecError(f"Give `times` within the model's follow-up, which ends at {self._risk_model.reach:.4g}.")
        history = history_of(people, as_of, ids, everyone=True)
        history = with_inputs(self._risk_model, history)
        table = self._fit.trajectories(history, at)
        rows = history.rows.iloc[table.pop("row")].reset_index(drop=True)
        return with_given_ids(rows[["id", "as_of"]].join(table.reset_index(drop=True)), people)

    def schedule(
        self,
        protocol: NamedProtocol = None,
        as_of: Any = None,
        ids: Any = None,
        cohort: Cohort | None = None,
        **settings: float,
    ) -> pd.DataFrame:
        """Each person's next biopsy under the personalised schedule, beside the protocol's.

        protocol: a preset's name, or the keys of one. For prostate cancer it is PRIAS unless given.
        settings: `horizon`, `minimum_gap`, `longest_gap` and `trade_off`, where not the defaults.
        """
        people = self._suited(cohort)
        self._warn_if_failed()
        planning = self.scheduler.planning(plain(protocol), plain(settings))
        history = with_inputs(self._risk_model, history_of(people, as_of, ids))
        return with_given_ids(next_biopsies(cast(GivesCurves, self._fit), history, planning), people)

    def policies(
        self, protocol: NamedProtocol = None, sensitivity: float | None = None, **settings: float
    ) -> pd.DataFrame:
        """Each policy's mean `biopsies`, `delay` and `scans` in the model's cohort, as on the Policies page.

        With `sensitivity`, what the same policies would cost if that were the biopsy's true one.
        """
        return self.scheduler.costs(self.scheduler.planning(plain(protocol), plain(settings)), sensitivity)

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self._fit, self.fitted_cohort)

    @cached_property
    def fitted_cohort(self) -> Cohort:
        """Those of the cohort whom the model was fitted to."""
        return complete_cases(self._fit.spec, self._own_cohort)

    def _warn_if_failed(self) -> None:
        for failure in failures(self.result.validation):
            warn(failure)

    @property
    def _fit(self) -> Fit:
        return self.result.fit

    @property
    def _own_cohort(self) -> Cohort:
        if self.cohort is None:
            raise SpecError("This needs the cohort that the model was fitted to. Give it to load_model as `cohort`.")
        return self.cohort

    @property
    def _about(self) -> Metadata:
        summary = self._fit.summary
        variables = {name: need.variable for name, need in summary.needs.items()}
        return self.cohort.about if self.cohort else Metadata(time_unit=summary.time_unit, variables=variables)

    @cached_property
    def _risk_model(self) -> RiskModel:
        fitted = self.fitted_cohort if self.cohort else None
        return reaching_follow_up(self._fit, self.result.analysis.target, fitted)

    def _suited(self, cohort: Cohort | None) -> Cohort:
        return suited(self._fit, self.result.analysis.cohort.question, cohort, self.cohort)
