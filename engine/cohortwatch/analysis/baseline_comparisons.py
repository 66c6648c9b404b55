"""Sets of analyses that differ in one respect, so that they are compared on the same people and folds."""

from typing import Any

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import checked
from cohortwatch.models.baseline.spec import BaselineSpec
from cohortwatch.models.registry import FAMILIES


def cox_beside(lda: Analysis) -> Analysis:
    """The Cox model with a discriminant analysis's terms, horizon and folds, and backward selection if that selects."""
    settings = lda.model.model_dump()
    selection = "none" if settings["selection"] == "none" else "backward"
    model = {"family": "cox", "covariates": settings["covariates"], "selection": selection}
    return _with(lda, model, as_of=[0], horizons=[settings["horizon"]])


def families_beside(base: Analysis) -> list[Analysis]:
    """`base` and the other time-to-event families on its terms."""
    shared = base.model.model_dump(include=set(BaselineSpec.model_fields))
    competing = len(base.cohort.causes) > 1
    return [
        base if name == base.model.family else _with(base, shared | {"family": name})
        for name, family in FAMILIES.items()
        if name == base.model.family or family.spec.rivals_at_entry(competing)
    ]


def across_studies(base: Analysis, column: str, horizon: float) -> dict[str, Analysis]:
    """A regression with each study held out in turn; and three ways to combine studies, on one half-and-half split."""
    pooled = base.model.model_dump() | {"per_study": None, "recalibrate": None}
    combined = pooled | {"per_study": column}
    when = {"as_of": [0], "horizons": [horizon], "site": column, "cohort": None}
    split = when | {"method": "split", "test_share": 0.5}
    return {
        "Each study held out": _with(base, pooled, **when, method="by-site"),
        "One model for all": _with(base, pooled, **split),
        "One model per study": _with(base, combined, **split),
        "Per study, recalibrated": _with(base, combined | {"recalibrate": horizon}, **split),
    }


def _with(base: Analysis, model: dict[str, Any], **plan: Any) -> Analysis:
    validate = (base.plan.model_dump() if base.plan else {}) | plan
    return checked(Analysis, {"cohort": base.cohort, "model": model, "validate": validate, "seed": base.seed})
