"""One model for each study and imputation, giving one risk. A plain fit is an ensemble of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from cohortwatch.models.rubin import rubin
from cohortwatch.numerics.absolute_risk import RiskInterval
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.logistic import probabilities

BLOCK = 1024


class Member(Protocol):
    """x is (n, columns). `scale` (n, causes) multiplies each hazard. Results are (n, k, causes)."""

    @property
    def notes(self) -> tuple[str, ...]: ...

    def risks(self, x: Floats, window: RiskInterval, scale: Floats) -> Floats: ...

    def variances(self, x: Floats, window: RiskInterval, scale: Floats) -> Floats | None: ...


Model = TypeVar("Model", bound=Member)


@dataclass(frozen=True, eq=False)
class PooledModels(Generic[Model]):
    """models: by study, then by imputation. membership: a multinomial logistic model of the study."""

    studies: tuple[str, ...]
    models: Sequence[Sequence[Model]]
    membership: Floats

    def risks(self, x: Floats, window: RiskInterval, scale: Floats, variances: bool = False) -> tuple[Floats, Floats]:
        """Risks and their variances, which are NaN unless asked for and offered by the models."""
        risk = np.zeros((*window.ends.shape, scale.shape[1]))
        variance = np.zeros_like(risk)
        for first in range(0, len(x), BLOCK):
            rows = slice(first, first + BLOCK)
            block = x[rows], window.take(rows), scale[rows]
            weights = probabilities(x[rows], self.membership).T[:, :, None, None]
            for weight, models in zip(weights, self.models, strict=True):
                each = np.stack([model.risks(*block) for model in models])
                within = [model.variances(*block) if variances else None for model in models]
                mean, total, _ = rubin(each, np.array([np.nan if one is None else one for one in within]))
                risk[rows] += weight * mean
                variance[rows] += weight**2 * total
        return np.minimum(risk, 1), variance
