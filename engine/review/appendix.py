"""The methods appendix: the TRIPOD+AI items that software can answer, and those that people must.

The item numbers are those of Collins et al., BMJ 2024;385:e078378; the topics are in our own words.
"""

import pandas as pd

from engine.analysis.plan import METHOD_TITLES
from engine.cohort.cohort import Cohort
from engine.present.section import Section, Table
from engine.present.words import day, duration, interval, model_title, percent
from engine.review.sections import risk_words
from engine.review.totals import Totals
from engine.validation.result import Run

TO_ADD = "TO ADD:"
_MEASURES = {
    "auc": "AUC",
    "brier": "Brier score",
    "observed_over_expected": "Observed/expected",
    "calibration_slope": "Calibration slope",
}
_FOR_PEOPLE = {
    "1–4": ("Title, abstract, background, aims", "the clinical setting, intended users, and known inequalities."),
    "6c": ("Treatments", "those given during surveillance, and how they were handled."),
    "8b–c, 9c": ("Assessors", "who assessed outcomes and predictors, and whether they were blinded."),
    "14": ("Fairness", "how groups of patients were checked for unequal accuracy."),
    "17–19": (
        "Ethics and openness",
        "approval, consent, funding, conflicts, protocol, registration, data sharing, and patient involvement.",
    ),
    "25–27": ("Discussion", "interpretation, limitations, and what users must know to use the model."),
}


def appendix_section(totals: Totals, run: Run, fitted: Cohort) -> Section:
    """`fitted` is the cohort that the run was fitted to."""
    items = _data(run, fitted) | _model(totals, run, fitted)
    items |= {item: (topic, f"{TO_ADD} {wanted}") for item, (topic, wanted) in _FOR_PEOPLE.items()}
    order = sorted(items, key=lambda item: (int("".join(filter(str.isdigit, item[:2]))), item))
    checklist = pd.DataFrame([(item, *items[item]) for item in order], columns=["Item", "Topic", "What is known"])
    estimates = run.fit.summary.table().rename(columns=str.capitalize).rename(columns={"Se": "SE"})
    tables = [Table("TRIPOD+AI items", checklist), _accuracy(run, fitted), Table("Model estimates", estimates)]
    return Section(
        "Appendix: methods",
        f"What the software knows about the approved model, by item of the TRIPOD+AI statement. People must supply "
        f"what is marked {TO_ADD[:-1]}.",
        tables=[table for table in tables if len(table.frame)],
    )


def _data(run: Run, cohort: Cohort) -> dict[str, tuple[str, str]]:
    about, question, summary, people = cohort.about, cohort.question, run.fit.summary, cohort.people
    origin = "Simulated data. " * about.simulated + (
        about.source or f"{TO_ADD} where the data come from, and why they suit."
    )
    entries = people["entry_date"].dropna()
    dates = f"{TO_ADD} the dates of entry and follow-up."
    if len(entries):
        dates = f"Entry from {day(entries.min())} to {day(entries.max())}; follow-up to {day(about.cutoff)}."
    sites = people.loc[people["site"] != "", "site"].nunique()
    timing = "It lies between the last negative biopsy and the first positive one. " if cohort.by_biopsy else ""
    others = f"Other events: {', '.join(question.causes[1:])}. " if question.causes[1:] else ""
    codes = ", ".join(map(str, (question.biopsy_events | question.events)[cohort.event]))
    follow_up = (
        f" Median follow-up {duration(cohort.outcomes['end'].median(), about.time_unit)}." if cohort.timed else ""
    )
    return {
        "5a": (
            "Data source",
            f"{about.title}, snapshot {run.analysis.cohort.snapshot} ({question.sampling} design). {origin}",
        ),
        "5b": ("Dates", dates),
        "6a": ("Setting", f"Sites: {sites}. " * bool(sites) + f"{TO_ADD} the kind of care and where it is given."),
        "6b": ("Eligibility", "; ".join(question.include) or f"Everyone in the data. {TO_ADD} who enters the cohort."),
        "7, 11": ("Preparation, missing data", " ".join(run.notes) or "Nobody was left out and no value went unused."),
        "8a": ("Outcome", f"{cohort.event} (recorded as {codes}). {timing}{others}{question.caveat}".strip()),
        "10": ("Sample size", f"All eligible people were used. {TO_ADD} why they are enough."),
        "20–21": (
            "Participants",
            f"{summary.subjects:,} people with {summary.events:,} events.{follow_up} {TO_ADD} their characteristics, from the Cohort page.",
        ),
    }


def _model(totals: Totals, run: Run, cohort: Cohort) -> dict[str, tuple[str, str]]:
    analysis, about, summary = run.analysis, cohort.about, run.fit.summary
    markers = [
        f"{about.axis(one.name)}: {one.distribution}, transform {one.transform}, trend {one.fixed}, each person's own "
        f"{one.random}" + (f", linked by {' and '.join(one.association)}." if analysis.model.family == "joint" else ".")
        for one in analysis.model.markers
    ]
    estimation = "Bayesian" if analysis.model.inference == "bayes" else "Not Bayesian"
    estimation = "Published parameters" if summary.borrowed else estimation
    updating = (
        f"The baseline risk of run {analysis.recalibrates} was estimated again." if analysis.recalibrates else "None."
    )
    return {
        "9a–b": ("Predictors", " ".join([f"At entry: {analysis.model.covariates}.", *markers, f"{TO_ADD} why these."])),
        "12a–c": (
            "Model",
            " ".join([f"{model_title(analysis, about)}. {estimation}; seed {analysis.seed}.", *summary.notes]),
        ),
        "12d–e": ("Validation", _validation(run)),
        "12f, 24": ("Updating", updating),
        "12g, 15": (
            "Output",
            f"Risk is {risk_words(run, totals, about)}. A patient is flagged at {percent(totals.rules.threshold)}. {TO_ADD} why that threshold.",
        ),
        "13": ("Class imbalance", "No resampling of classes is used to fit the model."),
        "16": (
            "Development and use",
            f"Fitted on data to {day(about.cutoff)} and applied here to data to {day(totals.on)}."
            if about.cutoff
            else f"{TO_ADD} how the data it is used on differ.",
        ),
        "18f, 22": (
            "Software, full model",
            f"Cohortwatch {run.version}, run {run.id}. Any estimates follow; the Models page exports the analysis file that repeats the fit.",
        ),
        "23": (
            "Performance",
            "See the table below and Model check." if run.validation else f"See Model check. {TO_ADD} a validation.",
        ),
    }


def _validation(run: Run) -> str:
    if run.validation is None:
        return "This run was not validated."
    method, plan = run.validation.method, run.analysis.plan
    folds = f", {plan.folds} folds of people" if plan and method == "k-fold" else ""
    return " ".join([f"{METHOD_TITLES[method]}{folds}.", *run.validation.notes])


def _accuracy(run: Run, cohort: Cohort) -> Table:
    if run.validation is None:
        return Table("", pd.DataFrame())
    unit, rows = cohort.about.time_unit, []
    for (as_of, horizon), group in run.validation.metrics.groupby(["as_of", "horizon"], dropna=False):
        found = group.set_index("metric")[["estimate", "lower", "upper"]].reindex([*_MEASURES, "events", "enough"])
        enough = found.at["enough", "estimate"] != 0
        when = {
            "Predicted at": duration(as_of, unit) if as_of < float("inf") else "Any visit",
            "Looking ahead": "Follow-up" if pd.isna(horizon) else duration(horizon, unit),
            "Events": found.at["events", "estimate"],
        }
        rows.append(
            when | {name: interval(*found.loc[key]) if enough else "Too few events" for key, name in _MEASURES.items()}
        )
    return Table(f"Accuracy when fitted: {METHOD_TITLES[run.validation.method].lower()}", pd.DataFrame(rows))
