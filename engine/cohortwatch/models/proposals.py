"""Sound starting choices for a marker, so that a model can be fitted without a statistician's settings."""

from typing import Literal

from cohortwatch.cohort.cohort import Cohort

SKEWED = 1.0


def propose_transform(cohort: Cohort, marker: str) -> Literal["none", "log", "log1p"]:
    """The log scale, if the values are skewed."""
    values = cohort.measurements.loc[cohort.measurements["marker"] == marker, "value"]
    standard = (values - values.mean()) / values.std(ddof=0)
    if values.nunique() <= 2 or values.min() < 0 or (standard**3).mean() <= SKEWED:
        return "none"
    return "log" if values.min() > 0 else "log1p"
