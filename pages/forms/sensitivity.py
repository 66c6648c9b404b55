"""How often a biopsy finds the event, as part of a question."""

from functools import partial
from typing import Any

import streamlit as st

from cohortwatch.cohort.observation import LEAST_SENSITIVITY, PERFECT, WIDEST_PRIOR, Sensitivity
from cohortwatch.cohort.question import Question
from cohortwatch.errors import DataError
from cohortwatch.presets.gleason import SENSITIVITY
from pages.widgets.typed import NumberBoxes, typed_exact

ALWAYS, PROSTATE, OTHER = "Always", "About 3 times in 4, as in prostate surveillance", "Another share"
_USUAL = Sensitivity(**SENSITIVITY)


def sensitivity_form(start: Question, graded: bool, key: str) -> dict[str, Any] | None:
    """The question's key; None until answered. Only prostate grades have an answer to start from."""
    choices = {ALWAYS: PERFECT, PROSTATE: _USUAL, OTHER: None}
    before = start.observation.sensitivity or (_USUAL if graded else None)
    chosen = st.radio(
        "Once the event has happened, how often does a biopsy find it?",
        list(choices),
        list(choices.values()).index(before if before in (PERFECT, _USUAL) else None) if before else None,
        key=f"{key}.sensitivity",
        horizontal=True,
        help="A needle can miss. Risks after a negative biopsy, and the delay of every schedule, depend on how often.",
    )
    if chosen is None:
        return None
    answer = choices[chosen] or _typed(before, key)
    if answer is None:
        return None
    is_default = graded and answer == _USUAL and start.biopsy_sensitivity is None
    return {} if is_default else {"biopsy_sensitivity": answer}


def _typed(before: Sensitivity | None, key: str) -> Any:
    left, right, _ = st.columns([1, 1, 2])
    numbers = NumberBoxes(key)
    read_mean, read_sd = partial(_percentage, 100 * LEAST_SENSITIVITY, 100), partial(_percentage, 0, 100 * WIDEST_PRIOR)
    mean = numbers.ask(left, "Found, in %", "found", 100 * before.mean if before else None, read_mean)
    hint = "One standard deviation. With 0 the share is taken as known."
    sd = numbers.ask(right, "Give or take, in %", "found.sd", 100 * before.sd if before else 0, read_sd, help=hint)
    return (
        None if mean is None or numbers.refused else {"mean": round(mean / 100, 10), "sd": round((sd or 0) / 100, 10)}
    )


def _percentage(least: float, most: float, text: str) -> float:
    if not least <= (percentage := typed_exact(text, "%")) <= most:
        raise DataError(f"This must be from {least:g} to {most:g}%.")
    return percentage
