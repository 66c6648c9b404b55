"""What several families have to say of their risks, and of the people and values behind a fit."""

from collections.abc import Sequence

import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import people
from cohortwatch.models.spec import Marker


def sampling_notes(cohort: Cohort) -> list[str]:
    if cohort.question.sampling == "cohort":
        return []
    return ["The cohort is a case-control sample, so this model's probabilities are scores and not risks."]


def dating_notes(cohort: Cohort) -> list[str]:
    said = "An event found by biopsy is dated midway between the last negative and the positive biopsy."
    return [said] if cohort.by_biopsy else []


def class_notes(cohort: Cohort, horizon: float | None) -> list[str]:
    """What a class family's probability is of, and whose class is unknown."""
    if horizon is None:
        return ["A probability is of being diagnosed during this cohort's follow-up, and not by any date."]
    notes = dating_notes(cohort)
    if unknown := cohort.classes(horizon).isna().sum():
        notes.append(
            f"Left out of the fit, and still given risks: {people(unknown)} whose follow-up ends before {horizon:g} "
            f"{cohort.about.time_unit}."
        )
    return notes


def unmeasured_notes(count: int, consequence: str) -> list[str]:
    return [f"No value of these markers, so {consequence}: {people(count)}."] if count else []


def limit_notes(markers: Sequence[Marker], measurements: pd.DataFrame) -> list[str]:
    own = measurements["marker"].isin([marker.name for marker in markers])
    count = measurements.loc[own, "limit"].ne(0).sum()
    return [f"Values reported as below or above a limit are taken to be at that limit: {count}."] if count else []
