"""The study of a yes/no outcome, beside the paper's Table 4 and the best that any model could do."""

import pandas as pd

from cohortwatch.present.section import Chart, Section
from cohortwatch.present.studies.beside import ERROR, beside_chart, beside_table
from cohortwatch.studies.binary_study import BinaryStudy

PAPER = "Dandis and colleagues (2020), Biometrical Journal, Table 4"
UNMATCHED = (
    "The joint models' published figures cannot be reproduced. In scenarios 3 and 4 they are far above the best "
    "achievable, which no prediction from the markers can beat; figures like them arise when each woman's own outcome "
    "enters her prediction. The two-stage figures can be reproduced, as nearly as one simulated cohort allows."
)


def design(study: BinaryStudy) -> str:
    return (
        f"Weekly hCG is simulated for {study.women:,} women after a molar pregnancy, a third of whom develop "
        "trophoblastic neoplasia, with more or less variation between and within women. Each method is fitted to them, "
        f"and predicts for {study.test_women:,} new women from age and the values up to week {study.week}. "
        f"Replications: {study.replications:,}."
    )


def sections(study: BinaryStudy, summary: pd.DataFrame, results: pd.DataFrame) -> list[Section]:
    charts = []
    for scenario, lines in summary.groupby("scenario", sort=False):
        auc, best = (lines[lines["measure"] == name] for name in ("auc", "auc_best"))
        if auc[["estimate", "published"]].count().any():
            chart = beside_chart(auc, "method", "AUC", best["estimate"].mean())
            charts.append(Chart(f"Scenario {scenario}", "Further right is better.", chart))
    tables = [
        beside_table(title, summary, _headings(name, title), 3, 2)
        for name, title in (("auc", "AUC"), ("brier", "Mean squared error"))
    ]
    notes = [
        "The best achievable is Bayes's rule with the true parameters, on the same new women. In sample means on the "
        f"women who were fitted to, still without their outcomes. {ERROR}",
        "The paper gives one figure a scenario, with no error. Its Table 3 is read with the two groups' headings "
        "exchanged, and the groups' trends, which it omits, are R. de la Cruz's fit to the same women.",
        *["The likelihood fits carry a weak penalty."] * study.penalised,
    ]
    return [Section("Overview", charts=charts), Section("Table 4", tables=tables, notes=notes)]


def _headings(name: str, title: str) -> dict[str, str]:
    return {name: title, f"{name}_best": "Best achievable", f"{name}_in_sample": "In sample"}
