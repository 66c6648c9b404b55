"""How long before diagnosis the alarm is raised, and what that costs in false alarms."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cohortwatch.base import TimeUnit, per_year
from cohortwatch.numerics.anova import block_anova
from cohortwatch.numerics.arrays import Floats
from cohortwatch.validation.screening import Alarms, Screening

CURVE_POINTS = 50


def figures(alarms: Alarms, unit: TimeUnit) -> dict[str, float]:
    """`lead_per_case` counts a missed case as no lead. `false_alarm_rate` is the number of people without the event
    who are ever flagged, per 100 years of such people's follow-up."""
    case, raised = alarms.screening.case, alarms.raised
    lead, false = alarms.lead[case & raised], int((raised & ~case).sum())
    years = alarms.screening.end[~case].sum() / per_year(unit)
    return {
        "cases": int(case.sum()),
        "caught": len(lead),
        "share_caught": _ratio(len(lead), case.sum()),
        "mean_lead": _ratio(lead.sum(), len(lead)),
        "median_lead": float(np.median(lead)) if len(lead) else np.nan,
        "lead_per_case": _ratio(lead.sum(), case.sum()),
        "false_alarms": false,
        "person_years": years,
        "false_alarm_rate": _ratio(100 * false, years),
    }


def lead_table(models: Mapping[str, Alarms], unit: TimeUnit) -> pd.DataFrame:
    """Each model's `figures`; and among the `shared_cases` that every model caught, its `shared_lead`, the paired
    `difference` from the first model's with 95% limits, and the `p_value` of all being equal."""
    leads = np.column_stack([alarms.lead for alarms in models.values()])
    shared = leads[~np.isnan(leads).any(axis=1)]
    table = pd.DataFrame({"model": name, **figures(alarms, unit)} for name, alarms in models.items())
    means = shared.mean(axis=0) if len(shared) else np.full(len(models), np.nan)
    margin = np.full(len(models), np.nan)
    if len(shared) > 1:
        margin = stdtrit(len(shared) - 1, 0.975) * (shared - shared[:, :1]).std(axis=0, ddof=1) / np.sqrt(len(shared))
    difference = means - means[0]
    return table.assign(
        shared_cases=len(shared),
        shared_lead=means,
        difference=difference,
        lower=difference - margin,
        upper=difference + margin,
        p_value=equal_leads(shared),
    )


def equal_leads(leads: Floats) -> float:
    """The p-value of the analysis of variance of `leads` (cases, models), with each case as a block.

    Models that share a marker agree more than others do, so the degrees of freedom are Greenhouse and Geisser's.
    """
    return block_anova(leads).corrected_p_value if min(leads.shape) > 1 else np.nan


def lead_curve(screening: Screening, unit: TimeUnit) -> pd.DataFrame:
    """The `figures` as the `cutoff` falls from the highest risk that anyone reached to the lowest."""
    reached = screening.highest[screening.highest >= 0]
    cutoffs = np.quantile(reached, np.linspace(0, 1, CURVE_POINTS), method="lower") if len(reached) else np.empty(0)
    cutoffs = np.append(np.inf, np.unique(cutoffs)[::-1])
    return pd.DataFrame({"cutoff": cutoff, **figures(screening.alarms(cutoff), unit)} for cutoff in cutoffs)


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator > 0 else np.nan
