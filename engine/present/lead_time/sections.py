"""What the Lead time page shows of some models, on the same people and under one rule."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from engine.analysis.model import ClassSpec, ModelSpec
from engine.analysis.plan import METHOD_TITLES
from engine.cohort.cohort import Cohort
from engine.present import accuracy_charts
from engine.present.lead_time import charts
from engine.present.lead_time.words import event_words, p_value, risk_words, rule_sentence, rule_title
from engine.present.section import Chart, Figure, Section, Table
from engine.present.theme import PALETTE
from engine.present.words import MISSING, duration, interval, outcome_name, percent
from engine.validation import screening_tables
from engine.validation.lead_time import lead_curve, lead_table
from engine.validation.result import Run
from engine.validation.screening import Alarms, Rule, Screening, Target, folds_of
from engine.validation.screening_run import one_marker_added, rules_for, screenings, subset
from engine.validation.truth import FEWEST_EVENTS


@dataclass(frozen=True, eq=False)
class LeadTimeViews:
    """`models` and their `specs` by title, that of `run` first."""

    run: Run
    cohort: Cohort
    models: Mapping[str, Screening]
    specs: Mapping[str, ModelSpec]
    rule: Rule

    @classmethod
    def of(
        cls, chosen: tuple[tuple[str, Run, str], ...], cohort: Cohort, rule: Rule, target: Target
    ) -> "LeadTimeViews":
        """From each model's title, run, and name among that run's subsets; on the people whom every run scored."""
        validations = {run: run.validation for _, run, _ in chosen if run.validation}
        people, *others = (folds_of(one.visit_risks) for one in validations.values())
        for other in others:
            people = people[people.index.isin(other.index)]
        found = {run: screenings(run.analysis.model, one, cohort, target, people) for run, one in validations.items()}
        models = {title: found[run][name] for title, run, name in chosen}
        specs = {title: subset(run.analysis.model, name) for title, run, name in chosen}
        return cls(chosen[0][1], cohort, models, specs, rule)

    @cached_property
    def alarms(self) -> dict[str, Alarms]:
        return {name: one.alarms(one.cutoffs(self.rule)) for name, one in self.models.items()}

    @property
    def main(self) -> Alarms:
        return next(iter(self.alarms.values()))

    @property
    def drawn(self) -> list[str]:
        """As many models as there are colours."""
        return list(self.models)[: len(PALETTE)]

    def heading(self) -> Section:
        """The rule, and what limits any figure under it."""
        validation, own = self.run.validation, self.main.screening
        assert validation is not None
        risk = risk_words(self.run.analysis, own.target, self.cohort.about, validation.visit_risks["horizon"].iloc[0])
        warnings = []
        if validation.in_sample:
            warnings.append("These figures are in sample: the model was fitted to the very people it is judged on.")
        if min(own.case.sum(), (~own.case).sum()) < FEWEST_EVENTS:
            warnings.append(f"Only {own.case.sum()} cases and {(~own.case).sum()} others: too few to tell much.")
        return Section("", rule_sentence(self.rule, own.cutoff(self.rule), risk, bool(own.training)), warnings)

    def notes(self) -> Section:
        own, validation = self.main.screening, self.run.validation
        assert validation is not None
        notes = [
            f"Validation: {METHOD_TITLES[validation.method].lower()}.",
            f"A case is someone with {event_words(own.target, self.cohort.about)}. Only visits before the day of "
            "diagnosis count. Someone called a false alarm may yet be diagnosed after follow-up ends.",
        ]
        if self.cohort.question.sampling == "case-control":
            notes.append("The cohort is a case-control sample, so efficiency and calibration are not a population's.")
        if left_out := len(self.cohort) - len(own.ids):
            notes.append(
                f"{left_out:,} people are not counted: their outcome is unknown, or a model did not score them."
            )
        if len(self.models) > len(self.drawn):
            notes.append(f"The charts show the first {len(self.drawn)} models.")
        return Section("", notes=[*notes, *filter(_OF_WHO_WAS_SCORED.match, validation.notes)])

    def lead_time(self) -> list[Section]:
        unit = self.cohort.about.time_unit
        table = lead_table(self.alarms, unit)
        own = table.iloc[0]
        curves = pd.concat([lead_curve(self.models[name], unit).assign(model=name) for name in self.drawn])
        figures = [
            Figure(
                "Cases caught",
                percent(own["share_caught"]),
                f"{own['caught']:,} of {own['cases']:,}, by {own['model']}",
            ),
            Figure(
                "Mean lead time",
                self._time(own["mean_lead"]),
                f"of those caught; median {self._time(own['median_lead'])}",
            ),
            Figure(
                "False alarms per 100 person-years",
                interval(own["false_alarm_rate"], np.nan, np.nan, 1),
                f"{own['false_alarms']:,} of {(~self.main.screening.case).sum():,} people without the event",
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
                charts.against_false_alarms(curves, table.head(len(self.drawn)), self.drawn, column, axis),
            )
            for title, column, axis, remark in plotted
        ]
        return [Section("", figures=figures, charts=drawn), self._lead_comparison(table)]

    def sorting(self) -> list[Section]:
        by_class = [name for name, spec in self.specs.items() if isinstance(spec, ClassSpec)]
        auc, rates = screening_tables.discrimination_table(self.alarms, by_class), screening_tables.rates(self.main)
        figures = [Figure(name.capitalize(), percent(value), _MEANINGS[name]) for name, value in rates.items()]
        figures.append(Figure("AUC", interval(*auc.iloc[0][["auc", "lower", "upper"]]), f"of {self.drawn[0]}"))
        frame = pd.DataFrame({"Model": auc["model"], "AUC": _intervals(auc, "auc", "lower", "upper")})
        if len(auc) > 1:
            frame["Against the first"] = [
                None,
                *_intervals(auc, "difference", "difference_lower", "difference_upper", 3)[1:],
            ]
            frame["p (DeLong)"] = auc["p_value"].map(p_value)
        if by_class:
            frame["p (Hosmer-Lemeshow)"] = auc["hosmer_lemeshow_p"].map(p_value)
        curves = pd.concat([screening_tables.roc_curve(self.models[name]).assign(model=name) for name in self.drawn])
        text = "Cases caught against false alarms over the whole follow-up, as the cutoff moves."
        roc = Chart("ROC curves of the stopping rule", text, accuracy_charts.roc(curves, self.drawn))
        text = "The area under each curve, with its 95% interval; 0.5 is no better than chance."
        areas = Chart("AUC", text, charts.areas(auc.head(len(self.drawn)), self.drawn))
        tables = [Table("Discrimination and calibration", frame), *self._by_rule(), self._confusion()]
        note = "Hosmer and Lemeshow's test takes the visit that decides: the first alarm, or else the last visit."
        return [Section("", figures=figures, charts=[roc, areas], tables=tables, notes=[note] * bool(by_class))]

    def additions(self) -> list[Section]:
        table = screening_tables.changes_table(self.alarms, one_marker_added(self.specs))
        frame = pd.DataFrame({"From": table["model"], "To": table["becomes"]})
        frame["Change in AUC"] = _intervals(table, "auc_difference", "lower", "upper", 3)
        frame["p (DeLong)"] = table["p_value"].map(p_value)
        frame["Cases gained, lost"] = [f"+{a}, −{b}" for a, b in table[["cases_gained", "cases_lost"]].to_numpy()]
        moved = table[["false_alarms_added", "false_alarms_removed"]].to_numpy()
        frame["False alarms added, removed"] = [f"+{a}, −{b}" for a, b in moved]
        text = "Each line adds one marker. The p-values make no allowance for the number of lines."
        return [Section("What a marker adds", text, tables=[Table("", frame)])] if len(table) else []

    def reclassified(self, before: str, after: str, visible: Callable[[pd.DataFrame], pd.DataFrame]) -> Section:
        moved = visible(screening_tables.reclassified(self.alarms[before], self.alarms[after]))
        if moved.empty:
            return Section("", "These two models call everyone the same.")
        moved = moved.sort_values(["actual", "before"], kind="stable")
        columns = {"Outcome": "actual", f"Called by {before}": "before", f"Called by {after}": "after"}
        frame = pd.DataFrame(
            {"Patient": self._labels(moved)} | {name: moved[one].map(outcome_name) for name, one in columns.items()}
        )
        return Section(
            "", f"{len(moved):,} people are called differently.", tables=[Table("", frame, patients=list(moved["id"]))]
        )

    def cases(self, visible: Callable[[pd.DataFrame], pd.DataFrame], link: Callable[[str], str]) -> Section:
        own, unit = self.main.screening, self.cohort.about.time_unit
        first_visit = pd.Series(own.time).groupby(own.person).min()
        cases = visible(self.main.table().assign(watched=own.end - first_visit.reindex(range(len(own.ids))))[own.case])
        if cases.empty:
            return Section("", "There are no cases to show.")
        cases = cases.sort_values(["lead_time", "watched"], ascending=False)
        lines = cases.assign(label=self._labels(cases), link=cases["id"].map(link), lead=cases["lead_time"])
        text = (
            "A line for each case: grey from the first visit, blue from the first alarm. Click one to open the patient."
        )
        text += f" {charts.MOST_TIMELINES} are drawn, evenly spaced by lead time." * (
            len(cases) > charts.MOST_TIMELINES
        )
        times = {
            f"First alarm ({unit})": "first_alarm",
            f"Diagnosis ({unit})": "end",
            f"Lead time ({unit})": "lead_time",
        }
        frame = pd.DataFrame({"Patient": lines["label"], "Outcome": cases["actual"].map(outcome_name)})
        frame["Called"] = cases["called"].map(outcome_name).mask(cases["first_alarm"].isna(), "Missed")
        frame = frame.assign(**{name: cases[column] for name, column in times.items()})
        table = Table("Each case, by time since entry", frame, dict.fromkeys(times, 1), list(cases["id"]))
        return Section(
            "", charts=[Chart("From first alarm to diagnosis", text, charts.timelines(lines, unit))], tables=[table]
        )

    def _lead_comparison(self, table: pd.DataFrame) -> Section:
        unit, first = self.cohort.about.time_unit, table.iloc[0]
        columns = {
            "Model": table["model"],
            "Cases caught": table["share_caught"],
            "False alarms per 100 person-years": table["false_alarm_rate"],
            f"Mean lead ({unit})": table["mean_lead"],
        }
        text = ""
        if len(table) > 1:
            columns["Lead in shared cases"] = table["shared_lead"]
            columns["Against the first"] = [None, *_intervals(table, "difference", "lower", "upper", 1)[1:]]
            text = f"Every one of these models caught {first['shared_cases']} of the {first['cases']} cases."
            if not np.isnan(p := first["p_value"]):
                verdict = "differ" if p < 0.05 else "do not clearly differ"
                text += f" Among those, their lead times {verdict} (p {'' if p < 0.001 else '= '}{p_value(p)})."
            text += " A model can lead there just by raising more alarms, so read it beside the false alarms."
        formats = dict.fromkeys(columns, 1) | {"Cases caught": "percent"}
        return Section("Model by model", text, tables=[Table("", pd.DataFrame(columns), formats)])

    def _by_rule(self) -> list[Table]:
        tables = []
        for rule in rules_for(self.run.analysis.model, self.rule):
            if rule.kind != "corner" or self.main.screening.training or rule == self.rule:
                table = screening_tables.classification_table(self.models, [rule]).drop(columns="rule")
                frame = table.replace(np.inf, np.nan).rename(columns=str.capitalize)
                title = rule_title(
                    rule if self.main.screening.training or rule.kind != "corner" else Rule("corner in sample")
                )
                tables.append(Table(title, frame, dict.fromkeys(frame.columns, "percent")))
        return tables

    def _confusion(self) -> Table:
        counts = screening_tables.confusion(self.main)
        names = list(map(outcome_name, counts["called"].unique()))
        frame = pd.DataFrame(
            counts["people"].to_numpy().reshape(len(names), -1), columns=[f"Called: {name}" for name in names]
        )
        frame.insert(0, "Outcome", names)
        return Table(f"Who is called what by {self.drawn[0]}", frame)

    def _labels(self, people: pd.DataFrame) -> pd.Series:
        return people["id"].map(self.cohort.people["label"])

    def _time(self, time: float) -> str:
        return MISSING if np.isnan(time) else duration(time, self.cohort.about.time_unit)


_OF_WHO_WAS_SCORED = re.compile("Not scored:|Subset |The subset |No cutoff ")
_MEANINGS = {
    "sensitivity": "of cases had an alarm",
    "specificity": "of the others never had one",
    "efficiency": "of everyone was called rightly",
}


def _intervals(table: pd.DataFrame, estimate: str, lower: str, upper: str, decimals: int = 2) -> list[str]:
    return [
        interval(value, low, high, decimals) for value, low, high in table[[estimate, lower, upper]].to_numpy(float)
    ]
