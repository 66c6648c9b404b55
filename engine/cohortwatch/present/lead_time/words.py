"""Alarms in words."""

import numpy as np
import pandas as pd

from cohortwatch.analysis.file import Analysis
from cohortwatch.cohort.records import Metadata
from cohortwatch.validation.screening import CaseDefinition, Rule
from cohortwatch.validation.screening_run import NO_CUTOFF
from cohortwatch.words import duration, interval, percent


def event_words(target: CaseDefinition, about: Metadata) -> str:
    by = f" within {duration(target.horizon, about.time_unit)} of entry" if target.horizon else ""
    return " or ".join(target.events) + by


def risk_words(analysis: Analysis, target: CaseDefinition, about: Metadata, ahead: float) -> str:
    """Such as "risk of death within 3 years". `ahead` is the horizon of the model's risks at visits."""
    word = analysis.target.word
    start = f"{word} {'for' if word == 'score' else 'of'} {event_words(target, about)}"
    if not analysis.target.by_class:
        return f"{start} within {duration(ahead, about.time_unit)}"
    return start if target.horizon or word == "score" else f"{start} during this cohort's follow-up"


def rule_title(rule: Rule) -> str:
    return {
        "cutoff": f"At {percent(rule.value)}",
        "specificity": f"Holding {percent(rule.value)} specificity",
        "corner": "Nearest the corner, learned without the people judged",
        "corner in sample": "Nearest the corner, chosen on everyone",
    }[rule.kind]


def rule_sentence(rule: Rule, cutoff: float, risk: str, learned: bool) -> str:
    if not np.isfinite(cutoff):
        return NO_CUTOFF
    sentence = f"The alarm is raised at the first visit where the {risk} reaches {percent(cutoff)}."
    if rule.kind == "cutoff":
        return sentence
    aim = (
        f"keep {percent(rule.value)} of those without the event clear over their whole follow-up"
        if rule.kind == "specificity"
        else "best balance cases caught against false alarms"
    )
    how = "Each person is judged by one learned without them" if learned else "It was chosen on these same people"
    return f"{sentence} That cutoff is meant to {aim}. {how}."


def intervals(table: pd.DataFrame, estimate: str, lower: str, upper: str, decimals: int = 2) -> list[str]:
    return [
        interval(value, low, high, decimals) for value, low, high in table[[estimate, lower, upper]].to_numpy(float)
    ]
