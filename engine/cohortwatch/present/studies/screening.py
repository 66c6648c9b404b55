"""The screening study, laid out as the paper's Tables 7 to 9."""

from collections import defaultdict

import pandas as pd

from cohortwatch.present.section import Chart, Section, Table
from cohortwatch.present.studies.beside import ERROR, beside_chart, beside_table, with_error
from cohortwatch.studies.blocks import analyse
from cohortwatch.studies.screening_study import SETS, VISIT_COUNTS, ScreeningStudy, gains
from cohortwatch.words import p_value

PAPER = "Morrell and colleagues, Screening for prostate cancer using multivariate mixed-effects models, Table 7"
UNMATCHED = (
    "The published values cannot be reproduced, only their order. The authors changed their cohort's covariances for "
    "the study and did not say how. Those that they printed, used here as they stand, separate the men better."
)
LETTERS = "L is log(PSA + 1), F the free testosterone index and B the body mass index."
RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "efficiency": "Efficiency"}
OPTIMAL = {f"{name}_optimal": heading for name, heading in RATES.items()} | {"auc": "AUC"}
ORDERINGS = (
    "A step compares two sets' means in one scenario, significant or not. With L the AUC and sensitivity are near 100% "
    "under the printed covariances, which leaves another marker little to add."
)
GROUPS = (
    "Each replication is a block. Means are listed from the highest down, and those that share a letter do not differ "
    "by Tukey's test at 5%. The paper's own groups are not at hand to compare with."
)


def design(study: ScreeningStudy) -> str:
    cells = study.cells
    fits = study.replications * len(SETS) * sum(cell.men for cell in cells)
    return (
        "Men with and without prostate cancer are simulated with three markers over 15 years. The classifier is fitted "
        "to each of the seven sets of markers, leaving out each man in turn, and flags him at the first visit where "
        f"his probability reaches a cutoff. Scenarios: {len(cells)}. Replications of each: {study.replications:,}. "
        f"Fits in all: {fits:,}."
    )


def sections(study: ScreeningStudy, summary: pd.DataFrame, results: pd.DataFrame) -> list[Section]:
    fixed = f"Cutoff {study.cutoff:g}"
    held_out = {f"{name}_held_out": heading for name, heading in RATES.items()}
    rates = [
        beside_table(f"{fixed} (Table 7a)", summary, RATES, 3),
        beside_table("Optimal cutoff, chosen in sample as in the paper (Table 7b)", summary, OPTIMAL, 3),
    ]
    if len(results) and study.held_out_cutoff:
        rates.append(beside_table("Optimal cutoff, chosen without the man who is scored", summary, held_out, 3))
    notes = [
        f"{LETTERS} r is the correlation of the errors within a visit. Efficiency is the share classed rightly.",
        f"The optimal cutoff is the one nearest to the ROC curve's corner. {ERROR}",
    ]
    found = [_overview(summary, results, fixed), Section("Both cutoffs", tables=rates, notes=notes)]
    measures = {name: f"{heading}, {fixed.lower()}" for name, heading in RATES.items()}
    measures |= {name: heading + ", optimal cutoff" * (name != "auc") for name, heading in OPTIMAL.items()}
    for title, number, within, among in (
        ("Marker sets compared", 8, "scenario", "markers"),
        ("Scenarios compared", 9, "markers", "scenario"),
    ):
        if len(results) and len(table := _groups(results, measures, within, among)):
            key = [f"{place}: {name}." for place, name in enumerate(results["scenario"].unique(), 1)]
            tables = [Table(f"Randomised-block analysis (Table {number})", table, {"F": 1, "Tukey's margin": 4})]
            found.append(Section(title, GROUPS, tables=tables, notes=[LETTERS if number == 8 else " ".join(key)]))
    if f"false_alarms_{VISIT_COUNTS[0]}" in results:
        unequal = summary[summary["measure"].str.startswith("false_alarms")]
        table = beside_table(fixed, unequal, {f"false_alarms_{n}": f"{n} visits" for n in VISIT_COUNTS}, 3)
        text = "The share of men without cancer who are ever flagged. Each further visit is one more chance of it."
        found.append(Section("False alarms by visits", text, tables=[table], notes=[LETTERS, ERROR]))
    return found


def _overview(summary: pd.DataFrame, results: pd.DataFrame, fixed: str) -> Section:
    first, charts = summary["scenario"].iloc[0], []
    own, whole = summary[summary["scenario"] == first], summary[summary["markers"] == SETS[-1]]
    shown = {"auc": ("AUC", "AUC"), "efficiency": ("Efficiency", f"Efficiency, {fixed.lower()}")}
    for lines, by, title, text in (
        (own, "markers", "by set of markers", f"In the scenario: {first}."),
        (whole, "scenario", "by scenario", "With all three markers."),
    ):
        for measure, (name, axis) in shown.items():
            drawn = lines[lines["measure"] == measure]
            if len(drawn) > 1 and drawn[["estimate", "published"]].count().any():
                charts.append(Chart(f"{name} {title}", text, beside_chart(drawn, by, axis)))
    return Section("Overview", LETTERS, charts=charts, tables=[_orderings(summary, results)], notes=[ORDERINGS])


def _orderings(summary: pd.DataFrame, results: pd.DataFrame) -> Table:
    lines: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for measure, heading in {"auc": "AUC", "efficiency": "Efficiency", "sensitivity": "Sensitivity"}.items():
        theirs = summary[summary["measure"] == measure].dropna(subset="published").assign(replication=1)
        for source, values, column in (("Ours", results, measure), ("Published", theirs, "published")):
            for ordering, steps in gains(values, column).groupby("ordering", sort=False) if len(values) else ():
                line, least = lines[heading, ordering], steps.loc[steps["gain"].idxmin()]
                line[source] = f"{(steps['gain'] > 0).sum()} of {len(steps)}"
                if source == "Ours":
                    line["Our least gain"] = f"{least['step']}: {with_error(least['gain'], least['se'], 4)}"
    table = pd.DataFrame({"Measure": key[0], "Ordering": key[1], **line} for key, line in lines.items())
    return Table("Steps that go the paper's way", table)


def _groups(results: pd.DataFrame, measures: dict[str, str], within: str, among: str) -> pd.DataFrame:
    if among == "scenario":
        results = results.assign(scenario=(pd.factorize(results["scenario"])[0] + 1).astype(str))
    lines = []
    for name, own in results.groupby(within, sort=False):
        wide = own.pivot(index="replication", columns=among, values=list(measures))
        for measure, heading in measures.items():
            if blocks := analyse(wide[measure]):
                order = ", ".join(f"{one} ({letters})" for one, letters in blocks.groups.items())
                lines.append((name, heading, order, blocks.f, p_value(blocks.p_value), blocks.margin))
    return pd.DataFrame(lines, columns=[within.capitalize(), "Measure", "Order and groups", "F", "p", "Tukey's margin"])
