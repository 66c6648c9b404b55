"""Putting a question to records: outcomes, eligibility, and the values that count."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.clock import check_origin
from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.question import Codes, Question
from cohortwatch.cohort.records import AT_ENTRY, Records
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.formula import expressions
from cohortwatch.presets.gleason import rank_at_entry, with_upgrades


def ask(records: Records, question: Question) -> Cohort:
    """The cohort that answers `question`. Whoever and whatever is left out is counted by reason."""
    if not question.causes:
        raise SpecError("The question has no event. List the values that mean one in `events` or `biopsy_events`.")
    people = records.people.sort_values("label", kind="stable")
    measurements = _by_subject(records.measurements, people.index, ["marker", "value"])
    biopsies, unused = _biopsies(records, question, people)
    cohort = Cohort(
        about=records.about,
        question=question,
        people=people,
        covariates=_entry_values(_with_levels(records).loc[people.index], measurements),
        outcomes=_outcomes(people, biopsies, question),
        measurements=measurements,
        biopsies=biopsies,
        unused=unused,
    )
    for condition in question.include:
        cohort = _eligible(cohort, condition)
    if question.asks_for_upgrades:
        cohort = cohort.without(~cohort.ids.isin(rank_at_entry(records.biopsies).index), "no grade at entry")
    cohort = cohort.without(cohort.outcomes["cause"].isna(), "outcome unknown")
    if cohort.outcomes["end"].notna().any():
        cohort = cohort.without(cohort.outcomes["end"].isna(), "end of follow-up unknown")
    if cohort.observation.interval_censored:
        cohort = cohort.without(cohort.outcomes["right"] <= 0, "event at or before entry")
    if question.origin:
        cohort.require_times("An `origin`")
        check_origin(question.origin, cohort.covariates, cohort.about)
        cohort = cohort.without(cohort.covariates[question.origin].isna(), f"{question.origin} missing")
    return _within_follow_up(cohort)


def _by_subject(long: pd.DataFrame, ids: pd.Index, ties: list[str]) -> pd.DataFrame:
    long = long.assign(subject=ids.get_indexer(long["id"]))
    return long.sort_values(["subject", "time", *ties], ignore_index=True)


def _meanings(values: pd.Series, labels: pd.Series, events: dict[str, Codes], none: Codes, keys: str) -> pd.Series:
    """Each value's event name or "none"; missing for a blank. Any other value is refused."""
    known = {expressions.code(one): name for name, codes in (events | {NO_EVENT: none}).items() for one in codes}
    meaning = {value: known.get(expressions.code(value)) for value in values.unique()}
    if unlisted := [value for value, name in meaning.items() if name is None and value.strip()]:
        first = labels[(values == unlisted[0]).to_numpy()].iloc[0]
        raise DataError(
            f"The question gives no meaning to {listing(unlisted)} (first for id '{first}'). "
            f"Add each value to {keys}, or correct the data."
        )
    return values.map(meaning).astype(object)


def _biopsies(records: Records, question: Question, people: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, int]]:
    if not question.biopsy_events:
        return _by_subject(records.biopsies.iloc[:0], people.index, []).assign(positive=False, cause=NO_EVENT), {}
    if records.biopsies.empty:
        raise SpecError("The question has `biopsy_events`, but the cohort has no biopsies. Name a `biopsies` file.")
    table = _by_subject(records.biopsies, people.index, ["result"])
    owner = people.iloc[table["subject"]]
    keys = "`biopsy_events`, `biopsy_no_event` or `biopsy_not_done`"
    results = with_upgrades(table) if question.asks_for_upgrades else table["result"]
    not_done = results.map({result: question.is_not_done(result) for result in results.unique()}).astype(bool)
    cause = _meanings(
        results.mask(not_done, ""), owner["label"], question.biopsy_events, question.biopsy_no_event, keys
    )
    table = table.assign(cause=cause, positive=cause.notna() & (cause != NO_EVENT))
    after_end = table["time"] > owner["end"].to_numpy()
    found = table["time"].where(table["positive"] & ~after_end).groupby(table["subject"]).transform("min")
    later = (table["time"] > found) | ((table["time"] == found) & ~table["positive"])
    reasons = {
        "biopsies without a result": cause.isna() & ~not_done,
        "inadequate biopsies, counted as not done": not_done,
        "biopsies after the first positive one": cause.notna() & later,
        "biopsies after the end of follow-up": cause.notna() & ~later & after_end,
    }
    kept = table[cause.notna() & ~later & ~after_end].reset_index(drop=True)
    return kept, {reason: int(mask.sum()) for reason, mask in reasons.items() if mask.any()}


def _outcomes(people: pd.DataFrame, biopsies: pd.DataFrame, question: Question) -> pd.DataFrame:
    cause = pd.Series(NO_EVENT, index=people.index, dtype=object)
    if question.events or question.no_event:
        cause = _meanings(
            people["status"], people["label"], question.events, question.no_event, "`events` or `no_event`"
        )
    end = people["end"]
    if not question.biopsy_events:
        right = end.mask((cause == NO_EVENT) & end.notna(), np.inf)
        return pd.DataFrame({"cause": cause, "left": end, "right": right, "end": end})

    found = biopsies[biopsies["positive"]].drop_duplicates("id").set_index("id").reindex(people.index)
    last_negative = biopsies[~biopsies["positive"]].groupby("id")["time"].max().reindex(people.index)
    left = last_negative.fillna(0).clip(lower=0)
    end = found["time"].fillna(end)
    cause = found["cause"].where(found["time"].notna(), cause)
    # Someone still under surveillance needs no recorded end: the last negative biopsy is what is known of the event.
    end = end.mask(end.isna() & (cause == NO_EVENT), np.inf)
    return pd.DataFrame({"cause": cause, "left": left, "right": end.mask(cause == NO_EVENT, np.inf), "end": end})


def _with_levels(records: Records) -> pd.DataFrame:
    """Text whose levels the mapping states is Categorical, so that every formula takes them in that order."""
    stated = {}
    for name, values in records.covariates.items():
        if (variable := records.about.variable(name)).stated and values.dtype == object:
            spelling = {expressions.code(level): level for level in variable.levels}
            spelt = {value: spelling[expressions.code(value)] for value in values.dropna().unique()}
            stated[name] = pd.Categorical(values.map(spelt), variable.levels)
    return records.covariates.assign(**stated)


def _entry_values(covariates: pd.DataFrame, measurements: pd.DataFrame) -> pd.DataFrame:
    early = measurements[measurements["time"] <= 0].drop_duplicates(["subject", "marker"], keep="last")
    values = early.pivot(index="id", columns="marker", values="value").add_suffix(AT_ENTRY)
    return covariates.join(values.drop(columns=covariates.columns, errors="ignore"))


def _eligible(cohort: Cohort, condition: str) -> Cohort:
    """In a condition, a marker's plain name means its value at entry."""
    columns = {name.removesuffix(AT_ENTRY): values for name, values in cohort.covariates.items()}
    columns |= {"site": cohort.people["site"].replace("", None)} | dict(cohort.covariates.items())
    tree = expressions.parse(condition)
    known = np.ones(len(cohort), dtype=bool)
    for name in expressions.variables(tree) & set(columns):
        known &= columns[name].notna().to_numpy()
    holds = np.asarray(expressions.evaluate(tree, {name: values[known] for name, values in columns.items()}))
    if not expressions.is_condition(tree) or holds.shape != (known.sum(),):
        raise SpecError(f"The condition '{condition}' is not a yes or no for each person. Write one like age >= 55.")
    return cohort.without(~known, f"unknown whether {condition}").without(holds != 1, f"not {condition}")


def _within_follow_up(cohort: Cohort) -> Cohort:
    if not cohort.timed:
        return cohort
    values, outcomes = cohort.measurements, cohort.outcomes
    last_value = values.groupby("id")["time"].max().reindex(cohort.ids)
    end = outcomes["end"].mask(np.isinf(outcomes["end"]), np.fmax(last_value, outcomes["left"]))
    early, late = values["time"] < 0, values["time"] > end.to_numpy()[values["subject"]]
    counts = {"values before entry": int(early.sum()), "values after the event or exit": int(late.sum())}
    return replace(
        cohort,
        outcomes=outcomes.assign(end=end),
        measurements=values[~early & ~late].reset_index(drop=True),
        unused=cohort.unused | {reason: count for reason, count in counts.items() if count},
    )
