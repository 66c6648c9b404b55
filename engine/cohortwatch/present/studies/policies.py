"""The study of biopsy policies, beside the published means."""

from dataclasses import replace

import pandas as pd

from cohortwatch.base import TimeUnit
from cohortwatch.present.policies import trial_section
from cohortwatch.present.section import Chart, Headline, Section
from cohortwatch.present.studies.beside import ERROR, beside_chart, beside_table, with_error
from cohortwatch.studies.policy_study import PoliciesStudy
from cohortwatch.studies.replications import ERRORS_ALLOWED
from cohortwatch.words import percent

PAPER = "Tomer and colleagues, simulation study in chapter 4 of A. Tomer's thesis"
UNMATCHED = (
    "The two protocols use no fitted model, and their published means can be reproduced. The threshold policies' can "
    "only be approached: the authors fitted their model in two Bayesian stages, and here it is fitted by full "
    "likelihood. Their cap on the delay also chose its threshold by another rule. The personalised policy is new."
)


def design(study: PoliciesStudy) -> str:
    source = "the stored model, with its cohort's values at entry" if study.model else "the published PRIAS model"
    text = (
        f"People are drawn from {source}. In each replication the model is fitted afresh to {study.training_men:,} of "
        f"them, who also set the personalised policy's trade-off. Then {study.men:,} others each go through every "
        f"policy for {study.horizon:g} years, with the plan made again at each visit. "
    )
    if study.sensitivity < 1 or study.missed_visits:
        text += f"A biopsy finds {percent(study.sensitivity)} of progression and {percent(study.missed_visits)} of "
        text += "visits are missed. The model and the policies allow for that sensitivity. "
    if study.mri:
        text += f"Everyone has a yearly MRI, of {study.mri} accuracy, which the model learns. "
    own = " The stored model is taken to be true, so the results are no better than its calibration."
    return f"{text}Replications: {study.replications:,}.{own * bool(study.model)}"


def sections(study: PoliciesStudy, summary: pd.DataFrame, results: pd.DataFrame) -> list[Section]:
    unit = study.cells[0].protocol.time_unit
    headings = {
        "biopsies_if_progresses": "Biopsies if progressing",
        "biopsies_if_not": "Biopsies if not",
        "delay": f"Delay ({unit})",
        "biopsies": "Biopsies a patient",
    }
    lines = dict(iter(summary.dropna(subset=["estimate", "published"], how="all").groupby("measure")))
    charts = [
        Chart(heading, "The mean; further left is better.", beside_chart(lines[name], "policy", heading))
        for name, heading in headings.items()
        if name in lines
    ]
    if results.empty:
        return [Section("Overview", charts=charts, tables=[beside_table("Means", summary, headings, 2)])]
    missed = {"missed": "Share not found by the horizon"} if results["missed"].any() else {}
    scans = {"scans": "MRIs a patient"} if "scans" in results and results["scans"].any() else {}
    tables = [beside_table("Means", summary, headings | scans | missed, 2)]
    against = {"biopsies_against": "Biopsies a patient", "delay_against": headings["delay"]}
    tables.append(beside_table(f"Difference from the {summary['policy'].iloc[1]}", summary, against, 3))
    trade_offs = results.groupby("replication")["trade_off"].first()
    notes = [
        ERROR,
        f"The trade-off, in biopsies for a year's delay, was {trade_offs.median():.1f} in the median replication and "
        f"ran from {trade_offs.min():.1f} to {trade_offs.max():.1f}.",
    ]
    overview = Section("Overview", figures=_figures(summary, unit), charts=charts, tables=tables, notes=notes)
    # Its table is left out: people who share a fitted model are not independent, as its errors suppose.
    return [overview, replace(trial_section(results, unit), title="Distributions", tables=())]


def _figures(summary: pd.DataFrame, unit: TimeUnit) -> list[Headline]:
    (own, protocol, *_), figures = summary["policy"].unique(), []
    means = summary.set_index(["measure", "policy"])
    for name, label in (("biopsies", "Biopsies a patient"), ("delay", f"Mean delay in {unit}")):
        if (name, own) in means.index:
            lines = (means.loc[name, one] for one in (own, protocol))
            ours, theirs = (with_error(line["estimate"], line["se"], 2) for line in lines)
            figures.append(Headline(f"{label}, personalised", ours, f"{protocol}: {theirs}"))
    if len(agrees := summary.loc[summary["policy"].str.endswith("protocol"), "agrees"].dropna()):
        note = f"within {ERRORS_ALLOWED} Monte Carlo errors"
        figures.append(Headline("Protocols' published means reproduced", f"{agrees.sum()} of {len(agrees)}", note))
    return figures
