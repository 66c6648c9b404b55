"""How early the alarm comes and what it costs, in the cohort and case by case."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cohortwatch.analysis.plan import Plan
from cohortwatch.present.lead_time import charts
from cohortwatch.present.lead_time.views import LeadTimeViews
from cohortwatch.present.lead_time.words import event_words, intervals, rule_title
from cohortwatch.present.section import Chart, Headline, Section, Table
from cohortwatch.validation.lead_time import lead_curve, lead_table
from cohortwatch.validation.screening import CaseDefinition, Rule
from cohortwatch.words import MISSING, duration, interval, outcome_name, p_equals, percent


def lead_time(views: LeadTimeViews) -> list[Section]:
    unit = views.cohort.about.time_unit
    table = lead_table(views.alarms, unit)
    own, others = table.iloc[0], (~views.main.screening.case).sum()
    curves = pd.concat([lead_curve(views.models[name], unit).assign(model=name) for name in views.drawn])
    figures = [
        Headline(
            "Cases caught",
            percent(own["share_caught"]),
            f"{own['caught']:,} of {own['cases']:,}, by {own['model']}",
        ),
        Headline(
            "Mean lead time",
            _time(views, own["mean_lead"]),
            f"of those caught; median {_time(views, own['median_lead'])}",
        ),
        Headline(
            "False alarms",
            interval(own["false_alarm_rate"], np.nan, np.nan, 1),
            f"per 100 person-years; {own['false_alarms']:,} of {others:,} without the event",
        ),
    ]
    plotted = (
        (
            "Earlier warning, and its cost",
            "lead_per_case",
            f"Lead time per case ({unit})",
            "a missed case counts as none",
        ),
        ("Cases caught, and the cost", "share_caught", "Cases caught", "higher and further left is better"),
    )
    drawn = [
        Chart(
            title,
            f"Each line follows a model as its cutoff falls, and the dot is the rule above; {remark}.",
            charts.against_false_alarms(curves, table.head(len(views.drawn)), views.drawn, column, axis),
        )
        for title, column, axis, remark in plotted
    ]
    return [Section("", figures=figures, charts=drawn, notes=_at_entry(views)), _lead_comparison(views, table)]


def cases(views: LeadTimeViews, visible: Callable[[pd.DataFrame], pd.DataFrame], link: Callable[[str], str]) -> Section:
    own, unit = views.main.screening, views.cohort.about.time_unit
    cases = visible(views.main.table().assign(watched=own.end - own.first_visit)[own.case])
    if cases.empty:
        return Section("", "There are no cases to show.")
    cases = cases.sort_values(["lead_time", "watched"], ascending=False)
    lines = cases.assign(label=views.labels(cases), link=cases["id"].map(link), lead=cases["lead_time"])
    text = "A line for each case: grey from the first visit, blue from the first alarm. Click one to open the patient."
    text += f" {charts.MOST_TIMELINES} are drawn, evenly spaced by lead time." * (len(cases) > charts.MOST_TIMELINES)
    times = {"Lead time": "lead_time", "First alarm": "first_alarm", "Diagnosis": "end"}
    times = {f"{name} ({unit})": column for name, column in times.items()}
    frame = pd.DataFrame({"Patient": lines["label"]} | {name: cases[column] for name, column in times.items()})
    frame["Outcome"] = cases["actual"].map(outcome_name)
    frame["Called"] = cases["called"].map(outcome_name).mask(cases["first_alarm"].isna(), "Missed")
    table = Table("Each case, by time since entry", frame, dict.fromkeys(times, 1), list(cases["id"]))
    chart = Chart("From first alarm to diagnosis", text, charts.timelines(lines, unit))
    return Section("", charts=[chart], tables=[table], notes=_other_rule(views))


def _at_entry(views: LeadTimeViews) -> list[str]:
    caught = ~np.isnan(views.main.lead)
    if not (count := (views.main.time == views.main.screening.first_visit)[caught].sum()):
        return []
    return [
        f"Of the {caught.sum():,} caught, {count:,} had the alarm at their first visit. Their lead time is simply "
        "how long they were followed before diagnosis."
    ]


def _other_rule(views: LeadTimeViews) -> list[str]:
    spec, plan = views.run.analysis.model, views.run.analysis.plan or Plan()
    rule, target = Rule.of(spec, plan), CaseDefinition.of(spec, views.cohort, plan.alarm_for)
    if (rule, target) == (views.rule, views.main.screening.target):
        return []
    own = f"{rule_title(rule).lower()}, for {event_words(target, views.cohort.about)}"
    return [f"The Patient page keeps to the rule saved with the model ({own}), so its first alarm may differ."]


def _lead_comparison(views: LeadTimeViews, table: pd.DataFrame) -> Section:
    unit, first = views.cohort.about.time_unit, table.iloc[0]
    columns = {
        "Model": table["model"],
        "Cases caught": table["share_caught"],
        "False alarms per 100 person-years": table["false_alarm_rate"],
        f"Mean lead ({unit})": table["mean_lead"],
    }
    text = ""
    if len(table) > 1:
        columns[f"Lead in those all caught ({unit})"] = table["shared_lead"]
        columns["Against the first"] = [None, *intervals(table, "difference", "lower", "upper", 1)[1:]]
        text = f"Of the {first['cases']:,} cases, {first['shared_cases']:,} were caught by all of these models."
        if not np.isnan(p := first["p_value"]):
            verdict = "differ" if p < 0.05 else "do not clearly differ"
            text += f" Among those, their lead times {verdict} ({p_equals(p)})."
        text += " A model can lead there just by raising more alarms, so read it beside the false alarms."
    formats = dict.fromkeys(columns, 1) | {"Cases caught": "percent"}
    return Section("Model by model", text, tables=[Table("", pd.DataFrame(columns), formats)])


def _time(views: LeadTimeViews, time: float) -> str:
    return MISSING if np.isnan(time) else duration(time, views.cohort.about.time_unit)
