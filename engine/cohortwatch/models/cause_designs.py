"""The covariates of each cause's hazard: the event of interest's design, and those of the causes that differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cohortwatch.formula.design import Columns, Design, learn_design
from cohortwatch.formula.expressions import carried_column
from cohortwatch.models.spec import ModelSpec
from cohortwatch.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class CauseDesigns:
    design: Design
    others: dict[str, Design]

    @classmethod
    def learn(
        cls, spec: ModelSpec, causes: Sequence[str], columns: Columns, rows: int, earlier: "CauseDesigns | None" = None
    ) -> "CauseDesigns":
        """A refit keeps the `earlier` categories, so that a rare one may fall wholly in the held-out fold."""
        texts = {name: spec.hazard_formulas.get(name, spec.covariates) for name in causes}

        def learned(cause: str) -> Design:
            levels = earlier.of(cause)[0].levels if earlier else None
            return learn_design(texts[cause], columns, rows, levels).without_intercept()

        return cls(learned(causes[0]), {name: learned(name) for name in causes if texts[name] != texts[causes[0]]})

    @property
    def all(self) -> list[Design]:
        return [self.design, *self.others.values()]

    @property
    def variables(self) -> set[str]:
        return set().union(*(design.variables for design in self.all))

    @property
    def carried(self) -> list[str]:
        return sorted(column for name in self.variables if (column := carried_column(name)))

    def of(self, cause: str) -> tuple[Design, int]:
        """Its design, and where its columns begin in `matrix`."""
        position = [*self.others].index(cause) + 1 if cause in self.others else 0
        return self.all[position], sum(len(design.names) for design in self.all[:position])

    def matrix(self, columns: Columns, rows: int) -> Floats:
        """The designs' columns side by side."""
        parts = [design.matrix(columns, rows) for design in self.all]
        return np.concatenate(parts, axis=1) if self.others else parts[0]

    def strata(self, causes: Sequence[str], columns: Columns, rows: int) -> Ints | None:
        """(rows, causes), or None if no cause has strata."""
        if not any(design.strata for design in self.all):
            return None
        return np.column_stack([self.of(cause)[0].stratum(columns, rows) for cause in causes])
