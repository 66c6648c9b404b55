"""What `import cohortwatch` offers. Settings have the names that they have in an analysis file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import altair as alt
import pandas as pd

from engine import __version__
from engine.analysis.base import checked
from engine.analysis.file import Analysis, CohortSpec
from engine.analysis.model import ClassSpec
from engine.cohort.cohort import Cohort
from engine.cohort.history import History
from engine.demos.bundle import install_on_first_start
from engine.errors import CohortwatchError, DataError, FitError, SpecError, listing
from engine.jobs.files import all_notes, open_cohort, run_file
from engine.models.proposals import propose_marker, suitable_families
from engine.models.registry import complete_cases
from engine.present.accuracy import accuracy_section
from engine.present.cohort import incidence_section, trajectories
from engine.present.estimates import diagnostic_sections
from engine.present.section import Section
from engine.review.basis import basis_of
from engine.review.rules import Rules
from engine.review.standing import ACTIVE, standing
from engine.schedules.cohort import default_planning, next_biopsies
from engine.schedules.policies import Planning
from engine.schedules.protocols import PRESETS, Protocol
from engine.schedules.today import times_today
from engine.store.database import Store
from engine.validation.incidence import cumulative_incidence
from engine.validation.result import Run
from engine.validation.run import execute

__all__ = [
    "CohortwatchError",
    "DataError",
    "FitError",
    "Model",
    "SpecError",
    "__version__",
    "charts",
    "cumulative_incidence",
    "fit",
    "load",
    "run",
    "stored",
]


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
    return basis_of(store, cohort, question, snapshot).cohort().by_label()


def charts(cohort: Cohort) -> dict[str, alt.TopLevelMixin]:
    """Each marker over time, and the cumulative incidence, by title."""
    found = _charts([trajectories(cohort, cohort.markers)])
    return found | ({"Cumulative incidence": incidence_section({"": cohort}).charts[0].chart} if cohort.timed else {})


def fit(cohort: Cohort, seed: int = 1, **settings: Any) -> "Model":
    """Fit a model from the keys of a `[model]` table. A marker given by name alone gets the dashboard's proposal."""
    markers = settings.get("markers", [])
    family = settings.get("family") or (suitable_families(cohort)[0] if markers or "published" in settings else "cox")
    markers = [propose_marker(cohort, one, family) if isinstance(one, str) else one for one in markers]
    model = settings | {"family": family, "markers": markers}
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
        return _charts(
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

        They are in sample unless `cohort` is another than the model was fitted to.
        """
        if not horizons and not isinstance(self.result.fit.spec, ClassSpec):
            raise SpecError("This model gives a risk within a time. Say how long, such as horizons=[1, 3].")
        return self.result.fit.predict(self._history(as_of, ids, cohort), list(horizons))

    def schedule(
        self,
        protocol: str | dict[str, Any] = "prias",
        as_of: float | None = None,
        ids: Iterable[object] | None = None,
        cohort: Cohort | None = None,
        **settings: float,
    ) -> pd.DataFrame:
        """Each person's next biopsy under the personalised schedule, beside the protocol's.

        settings: `horizon`, `minimum_gap`, `longest_gap` and `trade_off`, where not the defaults.
        """
        if isinstance(protocol, str) and protocol not in PRESETS:
            raise SpecError(f"There is no protocol '{protocol}'. Choose among {listing(PRESETS)}.")
        rules = PRESETS[protocol] if isinstance(protocol, str) else checked(Protocol, protocol, "The protocol")
        fit = self.result.fit
        usual = default_planning(fit, complete_cases(fit.spec, self.cohort), rules, settings.get("horizon"))
        planning = checked(Planning, dict(usual) | settings, "The schedule")
        return next_biopsies(fit, self._history(as_of, ids, cohort), planning)  # type: ignore[arg-type]

    @property
    def _validation(self) -> Any:
        if self.result.validation is None:
            raise SpecError("The model has not been validated. Call its validate() and use what that returns.")
        return self.result.validation

    def _history(self, as_of: float | None, ids: Iterable[object] | None, cohort: Cohort | None) -> History:
        cohort = cohort or self.cohort
        if cohort.about.time_unit != (unit := self.result.fit.summary.time_unit):
            raise SpecError(f"The model counts time in {unit}. Load the cohort with that `time_unit`.")
        active = standing(cohort, Rules(horizon=1)) == ACTIVE
        followed = cohort.ids[active] if as_of is None else cohort.at_risk(as_of)
        wanted = followed if ids is None else pd.Index(map(str, ids))
        if len(gone := wanted.difference(followed)):
            raise DataError(f"No prediction for {listing(gone)}: not in the cohort, or no longer at risk by then.")
        return cohort.history(times_today(cohort)[wanted] if as_of is None else as_of, wanted)


def _charts(sections: Iterable[Section]) -> dict[str, alt.TopLevelMixin]:
    return {one.title: one.chart for section in sections for one in section.charts}
