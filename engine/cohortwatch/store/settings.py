"""What a team may change about a stored cohort: its questions, mapping and protocol."""

import json
from typing import Any

from cohortwatch.base import TimeUnit
from cohortwatch.cohort.question import Question
from cohortwatch.schedules import protocols
from cohortwatch.store.database import Store, insert_row

MAPPING = "mapping"


def feed_setting(cohort: str) -> tuple[str, str]:
    """A feed is among the server's own settings, which no backup replaces: a backup can be sent from a browser."""
    return "", f"feed of {cohort}"


def save_setting(store: Store, cohort: str, name: str, value: Any) -> None:
    """`value` is anything that JSON can hold."""
    with store.transaction() as con:
        insert_row(con, "settings", {"cohort": cohort, "name": name, "value": json.dumps(value)}, "REPLACE")


def load_setting(store: Store, cohort: str, name: str, default: Any = None) -> Any:
    rows = store.rows("SELECT value FROM settings WHERE cohort = ? AND name = ?", cohort, name)
    return json.loads(rows[0][0]) if rows else default


def load_questions(store: Store, cohort: str) -> dict[str, Question]:
    """By name, the main question first."""
    return {name: Question(**keys) for name, keys in load_setting(store, cohort, "questions", {}).items()}


def save_question(store: Store, cohort: str, name: str, question: Question) -> None:
    questions = load_setting(store, cohort, "questions", {}) | {name: question.model_dump(mode="json")}
    save_setting(store, cohort, "questions", questions)


def protocol_of(store: Store, cohort: str, unit: TimeUnit) -> protocols.SurveillanceProtocol | None:
    return protocols.read_protocol(load_setting(store, cohort, protocols.SETTING), unit)


def cohorts_with(store: Store, setting: str) -> list[str]:
    return [name for (name,) in store.rows("SELECT cohort FROM settings WHERE name = ? ORDER BY 1", setting)]


def model_names(store: Store, cohort: str) -> dict[str, str]:
    """The names that people have given to the cohort's runs, by id."""
    return load_setting(store, cohort, "model names", {})


def save_model_name(store: Store, cohort: str, run_id: str, name: str) -> None:
    """A blank takes the name away."""
    with store.transaction():
        names = model_names(store, cohort) | {run_id: name}
        save_setting(store, cohort, "model names", {id: name for id, name in names.items() if name})
