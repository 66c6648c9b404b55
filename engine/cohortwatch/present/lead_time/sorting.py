"""How well the alarm sorts people, and what an added marker changes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cohortwatch.present.accuracy import charts as accuracy_charts
from cohortwatch.present.lead_time import charts
from cohortwatch.present.lead_time.views import LeadTimeViews
from cohortwatch.present.lead_time.words import intervals, rule_title
from cohortwatch.present.section import Chart, Headline, Section, Table
from cohortwatch.validation import screening_tables
from cohortwatch.validation.screening import Rule
from cohortwatch.validation.screening_run import has_own_shares, one_marker_added, rules_for
from cohortwatch.words import interval, outcome_name, p_value, percent

_MEANINGS = {
    "sensitivity": "of cases had an alarm",
    "specificity": "of the others never had one",
    "efficiency": "of everyone was called rightly",
}


def sorting(views: LeadTimeViews) -> list[Section]:
    by_class = [name for name, spec in views.specs.items() if has_own_shares(spec, views.cohort)]
    auc, rates = screening_tables.discrimination_table(views.alarms, by_class), screening_tables.rates(views.main)
    figures = [Headline(name.capitalize(), percent(value), _MEANINGS[name]) for name, value in rates.items()]
    figures.append(Headline("AUC", interval(*auc.iloc[0][["auc", "lower", "upper"]]), f"of {views.drawn[0]}"))
    frame = pd.DataFrame({"Model": auc["model"], "AUC": intervals(auc, "auc", "lower", "upper")})
    if len(auc) > 1:
        frame["Against the first"] = [
            None,
            *intervals(auc, "difference", "difference_lower", "difference_upper", 3)[1:],
        ]
        frame["p (DeLong)"] = auc["p_value"].map(p_value)
    if by_class:
        frame["p (Hosmer-Lemeshow)"] = auc["hosmer_lemeshow_p"].map(p_value)
    curves = pd.concat([screening_tables.roc_curve(views.models[name]).assign(model=name) for name in views.drawn])
    text = "Cases caught against false alarms over the whole follow-up, as the cutoff moves."
    roc = Chart("ROC curves of the stopping rule", text, accuracy_charts.roc(curves, views.drawn))
    text = "The area under each curve, with its 95% interval; 0.5 is no better than chance."
    areas = Chart("AUC", text, charts.areas(auc.head(len(views.drawn)), views.drawn))
    tables = [Table("Discrimination and calibration", frame), *_by_rule(views), _confusion(views)]
    note = "Hosmer and Lemeshow's test takes the visit that decides: the first alarm, or else the last visit."
    return [Section("", figures=figures, charts=[roc, areas], tables=tables, notes=[note] * bool(by_class))]


def additions(views: LeadTimeViews) -> list[Section]:
    table = screening_tables.changes_table(views.alarms, one_marker_added(views.specs))
    frame = pd.DataFrame({"From": table["model"], "To": table["becomes"]})
    frame["Change in AUC"] = intervals(table, "auc_difference", "lower", "upper", 3)
    frame["p (DeLong)"] = table["p_value"].map(p_value)
    frame["Cases gained, lost"] = [f"+{a}, −{b}" for a, b in table[["cases_gained", "cases_lost"]].to_numpy()]
    moved = table[["false_alarms_added", "false_alarms_removed"]].to_numpy()
    frame["False alarms added, removed"] = [f"+{a}, −{b}" for a, b in moved]
    text = "Each line adds one marker. The p-values make no allowance for the number of lines."
    return [Section("What a marker adds", text, tables=[Table("", frame)])] if len(table) else []


def reclassified(
    views: LeadTimeViews, before: str, after: str, visible: Callable[[pd.DataFrame], pd.DataFrame]
) -> Section:
    moved = visible(screening_tables.reclassified(views.alarms[before], views.alarms[after]))
    if moved.empty:
        return Section("", "These two models call everyone the same.")
    moved = moved.sort_values(["actual", "before"], kind="stable")
    columns = {"Outcome": "actual", f"Called by {before}": "before", f"Called by {after}": "after"}
    frame = pd.DataFrame(
        {"Patient": views.labels(moved)} | {name: moved[one].map(outcome_name) for name, one in columns.items()}
    )
    return Section(
        "", f"{len(moved):,} people are called differently.", tables=[Table("", frame, patients=list(moved["id"]))]
    )


def _by_rule(views: LeadTimeViews) -> list[Table]:
    tables = []
    for rule in rules_for(views.run.analysis.model, views.rule):
        if rule.kind != "corner" or views.main.screening.training or rule == views.rule:
            table = screening_tables.classification_table(views.models, [rule]).drop(columns="rule")
            frame = table.replace(np.inf, np.nan).rename(columns=str.capitalize)
            title = rule_title(
                rule if views.main.screening.training or rule.kind != "corner" else Rule("corner in sample")
            )
            tables.append(Table(title, frame, dict.fromkeys(frame.columns, "percent")))
    return tables


def _confusion(views: LeadTimeViews) -> Table:
    counts = screening_tables.confusion(views.main)
    names = list(map(outcome_name, counts["called"].unique()))
    frame = pd.DataFrame(
        counts["people"].to_numpy().reshape(len(names), -1), columns=[f"Called: {name}" for name in names]
    )
    frame.insert(0, "Outcome", names)
    return Table(f"Who is called what by {views.drawn[0]}", frame)
