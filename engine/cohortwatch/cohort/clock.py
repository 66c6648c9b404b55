"""The clock on which a hazard runs.

Markers, protocols and pages keep time since entry. Only hazard code reads the clock, at origin + time since entry.
"""

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.numerics.arrays import Floats


class Clock(Frozen):
    """origin: the value at entry, such as age, that says where each person then stands. Without one, all are at zero.

    A Cohort and a History hold the origins among their covariates. A fit keeps the Clock that it was fitted on, so new
    people are placed on that one, whatever their own cohort's is.
    """

    origin: str = ""

    def origins(self, covariates: pd.DataFrame) -> Floats:
        return covariates[self.origin].to_numpy(float) if self.origin else np.zeros(len(covariates))

    def entry_times(self, covariates: pd.DataFrame) -> Floats | None:
        """For risk sets: None without delayed entry, since an event at time zero is then counted."""
        return self.origins(covariates) if self.origin else None
