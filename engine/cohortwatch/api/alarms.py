"""Lead time: how early a model's alarm comes, under a rule that is chosen after validation."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cohortwatch.analysis.plan import Plan
from cohortwatch.api.cohorts import with_given_ids
from cohortwatch.api.scored import ScoredRisks
from cohortwatch.api.settings import settings_for
from cohortwatch.base import checked
from cohortwatch.errors import SpecError
from cohortwatch.validation.result import Run
from cohortwatch.validation.screening import CaseDefinition, Rule, folds_of
from cohortwatch.validation.screening_run import alarm_tables, screenings


@dataclass(frozen=True, eq=False, repr=False)
class LeadTime:
    """A line or more for the model, and for each subset of its markers that was validated with it.

    table: cases caught, lead time and false alarms. alarms: each person's first. curve: lead time against false alarms
    at every cutoff. classification: sensitivity and specificity under each customary rule.
    """

    table: pd.DataFrame
    alarms: pd.DataFrame
    curve: pd.DataFrame
    classification: pd.DataFrame

    @classmethod
    def of(cls, run: Run, scored: ScoredRisks, cutoff: Any, specificity: Any, alarm_for: Any) -> "LeadTime":
        spec, plan, cohort = run.analysis.model, run.analysis.plan or Plan(), scored.cohort
        if not spec.updates:
            raise SpecError("Lead time is of a risk that is updated at each visit. Fit a model with markers.")
        cohort.require_times("Lead time")
        given = settings_for(Plan, {"cutoff": cutoff, "specificity": specificity, "alarm_for": alarm_for})
        chosen = checked(Plan, given, "The alarm")
        rule = Rule.of(spec, chosen if chosen.cutoff or chosen.specificity else plan)
        cases = CaseDefinition.of(spec, cohort, chosen.alarm_for or plan.alarm_for)
        models = screenings(spec, scored.validation, cohort, cases, folds_of(scored.validation.visit_risks))
        tables = alarm_tables(spec, models, rule, cohort)
        alarms = with_given_ids(tables["alarms"], cohort)
        return cls(tables["lead_time"], alarms, tables["lead_time_curve"], tables["screening"])

    def __repr__(self) -> str:
        return self.table.set_index("model").T.to_string(float_format="{:.4g}".format)
