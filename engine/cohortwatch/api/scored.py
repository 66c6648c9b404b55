"""Risks that have been scored against a cohort's outcomes."""

from dataclasses import dataclass

import altair as alt
import pandas as pd

from cohortwatch.api.accuracy import Accuracy
from cohortwatch.api.cohorts import with_given_ids
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.validation.comparing import Comparison
from cohortwatch.validation.result import Validation


@dataclass(frozen=True, eq=False, repr=False)
class ScoredRisks(Accuracy):
    """Those of a model's comparator, or computed elsewhere."""

    title: str
    validation: Validation
    cohort: Cohort

    def __repr__(self) -> str:
        return "\n".join([self.title, self.metrics.to_string(index=False), *self.notes])

    @property
    def metrics(self) -> pd.DataFrame:
        return self.validation.metrics

    @property
    def risks(self) -> pd.DataFrame:
        return with_given_ids(self.validation.risks, self.cohort)

    @property
    def notes(self) -> list[str]:
        return list(self.validation.notes)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The curves and further results of validation, by the names of the files that `cohortwatch run` writes."""
        return {name: with_given_ids(table, self.cohort) for name, table in self.validation.tables.items()}

    def charts(self, as_of: float | None = None, horizon: float | None = None) -> dict[str, alt.TopLevelMixin]:
        """ROC, calibration and net benefit, by title."""
        return self._accuracy_charts(as_of, horizon)

    def comparison(self) -> Comparison:
        return Comparison({self.title: self.validation}, self.cohort)
