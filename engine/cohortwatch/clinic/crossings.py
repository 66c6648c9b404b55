"""Who is newly over the risk threshold, and why."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortwatch.clinic import changes as kinds
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.rules import Rules
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.schedules.today import times_today

NEW_RESULT, CORRECTION, NEW_MODEL = "a new result", "a corrected result", "a new model"
TIME_SINCE_BIOPSY, TIME = "time since the last biopsy", "time passing"
NEW_RULES, NEW_PATIENT, FIRST_SCORE = "a new threshold or horizon", "a new patient", "scored for the first time"


@dataclass(frozen=True, eq=False)
class Before:
    """The previous review: its cohort, its risks by id, its rules, and whether its model was the present one."""

    cohort: Cohort
    risks: pd.Series
    rules: Rules
    same_model: bool


def crossings(
    model: RiskModel, cohort: Cohort, risks: pd.Series, rules: Rules, before: Before | None, changes: pd.DataFrame
) -> pd.DataFrame:
    """`id`, the risk `before` and the `cause`, for those at or over the threshold who were not at the last review."""
    over = risks[risks >= rules.threshold]
    if before is None:
        return pd.DataFrame({"id": over.index, "before": np.nan, "cause": FIRST_SCORE})
    table = pd.DataFrame({"before": before.risks.reindex(over.index), "cause": FIRST_SCORE})
    table = table[~(table["before"] >= before.rules.threshold)].copy()
    table.loc[~table.index.isin(before.cohort.ids), "cause"] = NEW_PATIENT
    if len(known := table.index[table["before"].notna()].intersection(before.cohort.ids)):
        steps = _steps(model, rules.horizon, cohort, risks[known], before, changes)
        table.loc[known, "cause"] = steps.diff(axis=1).iloc[:, 1:].idxmax(axis=1)
    table.loc[table["before"] >= rules.threshold, "cause"] = NEW_RULES
    return table.rename_axis("id").reset_index()


def _steps(
    model: RiskModel, horizon: float, cohort: Cohort, risks: pd.Series, before: Before, changes: pd.DataFrame
) -> pd.DataFrame:
    """The risk as last month's is brought up to date one thing at a time. The largest rise is called the cause."""
    ids = risks.index
    then, now = times_today(before.cohort)[ids], times_today(cohort)[ids]
    # The old snapshot's clock may differ from the new one's, by a corrected entry date.
    aged = times_today(replace(before.cohort, about=cohort.about))[ids]
    aged = aged.where(cohort.people.loc[ids, "entry_date"].notna(), now)

    def risk(source: Cohort, as_of: pd.Series) -> pd.Series:
        return model.event_risks(source.history(as_of, ids), horizon)["risk"]

    return pd.DataFrame(
        {
            "before": before.risks[ids],
            NEW_RULES if before.same_model else NEW_MODEL: risk(before.cohort, then),
            TIME_SINCE_BIOPSY if cohort.by_biopsy else TIME: risk(before.cohort, aged),
            CORRECTION: risk(_without_additions(cohort, changes), now),
            NEW_RESULT: risks,
        }
    )


def _without_additions(cohort: Cohort, changes: pd.DataFrame) -> Cohort:
    """The cohort with its corrections and deletions, but none of the results that have come since."""

    def without(rows: pd.DataFrame, added: tuple[str, str], names: dict[str, str]) -> pd.DataFrame:
        unwanted = pd.MultiIndex.from_frame(changes.loc[changes["kind"].isin(added), list(names.values())])
        return rows[~pd.MultiIndex.from_frame(rows[list(names)]).isin(unwanted)]

    place = {"id": "id", "time": "time"}
    return replace(
        cohort,
        measurements=without(cohort.measurements, (kinds.NEW_VALUE, kinds.LATE_VALUE), place | {"marker": "what"}),
        biopsies=without(cohort.biopsies, (kinds.NEW_BIOPSY, kinds.LATE_BIOPSY), place),
    )
