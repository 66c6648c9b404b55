"""Numbers and models in words, the same on every page and report."""

import re
from datetime import date

import numpy as np
import pandas as pd

from cohortwatch.analysis.file import Analysis
from cohortwatch.base import TimeUnit
from cohortwatch.cohort.cohort import NO_EVENT
from cohortwatch.cohort.records import Metadata
from cohortwatch.formula import formulas
from cohortwatch.formula.expressions import carried_column
from cohortwatch.models.target import Target
from cohortwatch.numerics.arrays import Floats
from cohortwatch.store.snapshots import Snapshot

MISSING = "–"
_CHOICES = {"log1p": "log(value + 1)", "log2p1": "log₂(value + 1)", "log10": "log₁₀", "bayes": "Bayes"}
RESEARCH_USE = "For research use. Not a medical device."


class Worded(str):
    """Words for a table's cell that keep their `values` to sort and export by: a number, and its error or limits."""

    values: tuple[float, ...] = ()


def worded(text: str, *values: float) -> str:
    words = Worded(text)
    words.values = values
    return words


def percent(share: float) -> str:
    if pd.isna(share):
        return MISSING
    decimals = 1 if share < 0.0995 or 0.99 < share < 1 else 0
    return worded("<0.1%" if 0 < share < 0.001 else f"{share:.{decimals}%}", share)


def percent_band(share: float, lower: float, upper: float) -> str:
    """12% (8.1% to 17%)"""
    band = "" if pd.isna(lower) else f" ({percent(lower)} to {percent(upper)})"
    return worded(percent(share) + band, share, lower, upper)


def round_times(last: float, most: int) -> Floats:
    """Zero and up to `most` evenly spaced round numbers that reach towards `last`."""
    steps = 10 ** np.floor(np.log10(max(last, 1e-9) / most)) * np.array([1, 2, 5, 10])
    step = steps[steps * (most + 1) > last][0]
    return step * np.arange(last // step + 1)


def interval(estimate: float, lower: float, upper: float, decimals: int = 2) -> str:
    """0.71 (0.66 to 0.76)"""
    if pd.isna(estimate):
        return MISSING
    style = f"z.{decimals}f"
    limits = "" if pd.isna(lower) else f" ({lower:{style}} to {upper:{style}})"
    return worded(f"{estimate:{style}}{limits}", estimate, lower, upper)


def p_value(p: float) -> str:
    return MISSING if pd.isna(p) else worded("<0.001" if p < 0.001 else f"{p:.3f}", p)


def p_equals(p: float) -> str:
    """In a sentence: p = 0.042, or p < 0.001."""
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def duration(time: float, unit: TimeUnit) -> str:
    number = _time_number(time)
    return f"{number} {unit.removesuffix('s') if number == '1' else unit}"


def since_entry(unit: TimeUnit) -> str:
    """The title of an axis or a column of times."""
    return f"{unit.capitalize()} since entry"


def _time_number(time: float) -> str:
    """One decimal; but a time that someone chose, such as 2.25, stays as it is, and a short one is never zero."""
    if abs(time - round(time, 2)) < 1e-9:
        return f"{round(time, 2):g}"
    return f"{time:.1g}" if abs(time) < 0.1 else f"{round(time, 1):g}"


def day(when: date | pd.Timestamp | None) -> str:
    return MISSING if when is None or pd.isna(when) else f"{when.day} {when:%b %Y}"


def time_in_words(about: Metadata, entry_date: pd.Timestamp, time: float) -> str:
    """A person's time since entry as a date or, without a date of entry, as "year 4.5"."""
    if pd.isna(entry_date):
        return f"{about.time_unit.removesuffix('s')} {_time_number(time)}"
    return day(about.date_at(entry_date, time))


def prediction_name(target: Target, outcome: str, unit: TimeUnit, ahead: float) -> str:
    """Such as "risk of death within 3 years". A model of a class has a horizon of its own, and ignores `ahead`."""
    name = f"{target.word} {'for' if target.score else 'of'} {outcome}"
    if not target.by_class:
        return f"{name} within {duration(ahead, unit)}"
    if target.horizon:
        return f"{name} within {duration(target.horizon, unit)} of entry"
    return name if target.score else f"{name} during this cohort's follow-up"


def file_stem(*parts: object) -> str:
    """A file's name without its ending, safe on any system whatever the parts hold."""
    return "-".join(re.sub(r"\W+", "-", str(part))[:40].strip("-") for part in parts if part)


def capitalised(words: str) -> str:
    """Unlike `str.capitalize`, this leaves "PSA" alone."""
    return words[:1].upper() + words[1:]


def setting_words(value: object) -> str:
    """The value of a setting of an analysis, as a page shows it."""
    if isinstance(value, tuple):
        return ", ".join(map(setting_words, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return _CHOICES.get(value, value)
    return "none" if value is None else f"{value:g}" if isinstance(value, int | float) else "changed"


def model_kind(analysis: Analysis, about: Metadata) -> str:
    """The family, and what sets this model apart from others of it."""
    model = analysis.model
    kind = [*model.variant_words, *(f"with {about.name(name)}" for name in model.imaging)]
    kind += [f"on the scale of {analysis.cohort.origin}"] if analysis.cohort.origin else []
    kind += ["blanks imputed"] if model.impute else []
    kind += ["recalibrated"] if analysis.recalibrates and "recalibrated" not in kind else []
    kind += ["every subset"] if analysis.plan and analysis.plan.subsets else []
    return f"{model.title} ({', '.join(kind)})" if kind else model.title


def model_title(analysis: Analysis, about: Metadata) -> str:
    model, terms = analysis.model, formulas.terms(analysis.model.covariates)
    apart = formulas.variables_of(term for term in terms if formulas.is_strata(term))
    named = [about.name(marker.name) for marker in model.markers] or [
        f"latest {about.name(column)}" if (column := carried_column(name)) else about.name(name)
        for name in sorted(formulas.variables_of(term for term in terms if not formulas.is_strata(term)))
    ]
    inputs = " + ".join(named[:4]) + (f" and {len(named) - 4} more" if len(named) > 4 else "")
    strata = f", stratified by {' and '.join(map(about.name, sorted(apart)))}" if apart else ""
    return f"{model_kind(analysis, about)}: {inputs or 'no predictors'}{strata}"


def outcome_name(cause: str) -> str:
    return "No event" if cause == NO_EVENT else capitalised(cause)


def snapshot_label(snapshot: Snapshot) -> str:
    """No two of a cohort's snapshots have one label: a menu tells its options apart by them."""
    if snapshot.about.cutoff is None:
        return f"Loaded {day(snapshot.loaded_at)} ({snapshot.id[:6]})"
    return day(snapshot.dated) + ("" if snapshot.in_force else f" ({snapshot.state}, {snapshot.id[:6]})")
