"""What a fit leaves unexplained in the people that it learned from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.binary.fitted import BinaryFit
from cohortwatch.models.binary.inputs import informative, observed
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.numerics.shared_logistic.parameters import polar


@dataclass(frozen=True, eq=False)
class BinaryResiduals:
    """values: `marker`, `subject`, `time`, `y` (transformed), and its `residual` from the person's fitted course.

    effects: (people, q), predicted from the markers alone, in standard deviations. event: (people,).
    """

    values: pd.DataFrame
    effects: Floats
    event: Mask


def checks_of(fit: BinaryFit, cohort: Cohort) -> BinaryResiduals:
    history, event = observed(fit.spec, informative(fit.spec, cohort))
    model = fit.designs.model(history)
    visits, effects = model.visits, fit.effects(model).mean[:, 0]
    residuals = visits.y - visits.fixed_part(fit.parameters[model.layout.beta]) - visits.random_part(effects)
    visit, marker = np.nonzero(visits.seen)
    values = {
        "marker": np.array([one.name for one in fit.spec.markers])[marker],
        "subject": visits.subject[visit],
        "time": visits.time[visit],
        "y": visits.y[visit, marker],
        "residual": residuals[visit, marker],
    }
    return BinaryResiduals(pd.DataFrame(values), effects / polar(model.layout.factor(fit.parameters))[0], event)
