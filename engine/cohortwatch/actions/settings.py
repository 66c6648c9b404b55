"""Changing what a cohort is asked, and the rules and protocol that decide its worklist."""

from itertools import count
from typing import Any

from cohortwatch.access.actor import Actor
from cohortwatch.clinic.rules import save_rules
from cohortwatch.cohort.question import Question
from cohortwatch.schedules.protocols import SETTING, SurveillanceProtocol
from cohortwatch.store.audit import record
from cohortwatch.store.database import Store
from cohortwatch.store.settings import load_questions, save_question, save_setting


def add_question(store: Store, actor: Actor, cohort: str, question: Question) -> str:
    """Save a question beside the cohort's others, and return its name."""
    actor.require_team("add a question", cohort)
    with store.transaction():
        taken = load_questions(store, cohort)
        name = next(name for number in count(len(taken) + 1) if (name := f"question-{number}") not in taken)
        save_question(store, cohort, name, question)
        record(store, actor.did("added a question", name, cohort))
    return name


def change_rules(store: Store, actor: Actor, cohort: str, question_name: str, changed: dict[str, Any]) -> None:
    actor.require_team("change the rules", cohort)
    with store.transaction():
        save_rules(store, cohort, question_name, changed)
        values = ", ".join(f"{name} = {value}" for name, value in changed.items())
        record(store, actor.did("changed the rules", f"question {question_name}: {values or 'no change'}", cohort))


def change_protocol(store: Store, actor: Actor, cohort: str, protocol: SurveillanceProtocol) -> None:
    actor.require_team("change the protocol", cohort)
    with store.transaction():
        save_setting(store, cohort, SETTING, protocol.model_dump(mode="json"))
        record(store, actor.did("changed the protocol", protocol.name, cohort))
