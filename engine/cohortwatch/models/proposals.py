"""Sound starting choices for a cohort, so that a model can be fitted without a statistician's settings."""

from scipy.stats import skew

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.joint.spec import PRESETS
from cohortwatch.models.spec import Marker

SKEWED = 1.0


def suitable_families(cohort: Cohort) -> list[str]:
    """The families that the cohort's data allow, the one proposed first."""
    by_time = cohort.timed and cohort.question.sampling == "cohort"
    over_time = [*(["joint"] if by_time else []), "classifier", "binary"] if cohort.markers else []
    return [*over_time, *(["cox", "fine-gray", "forest", "neural"] if by_time else []), "lda"]


def is_binary(cohort: Cohort, marker: str) -> bool:
    values = cohort.measurements
    return bool(values.loc[values["marker"] == marker, "value"].isin((0, 1)).all())


def propose_marker(cohort: Cohort, name: str, family: str) -> Marker:
    """A preset where there is one; otherwise a straight line, on the log scale if the values are skewed."""
    if family == "joint" and name.lower() in PRESETS:
        return PRESETS[name.lower()].model_copy(update={"name": name})
    if family == "joint" and is_binary(cohort, name):
        return Marker(name=name, distribution="binary", random="1")
    values = cohort.measurements.loc[cohort.measurements["marker"] == name, "value"]
    skewed = values.nunique() > 2 and values.min() >= 0 and skew(values) > SKEWED
    return Marker(
        name=name,
        transform="none" if not skewed else "log" if values.min() > 0 else "log1p",
        fixed="time * group" if family == "classifier" else "time",
    )
