"""Simulated cohorts that each break an assumption of the joint model, and one with many useless markers."""

import numpy as np
import pandas as pd

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.numerics.arrays import Floats

YEARS, STEPS = 12, 600
GRID = np.arange(STEPS) * YEARS / STEPS
LIMIT = "a limit that defines the event"
KINDS = ("an early bend", "serial correlation", "300 values a person", "a competing exit", LIMIT)
QUESTION = Question(events={"event": ("event",), "exit": ("exit",)}, no_event=("none",))


def awkward(kind: str, seed: int = 1, people: int = 500) -> Cohort:
    """One marker, `y`, whose true value drives the hazard."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    if kind == LIMIT:
        return _reaching_a_limit(rng, people)
    course = _lines(rng, people)
    if kind == "an early bend":
        course += rng.normal(2, 1, (people, 1)) * np.exp(-GRID / 0.4)
    if kind in ("serial correlation", "300 values a person"):
        course = 0.6 * course + _wandering(rng, people)
    settled = course - np.exp(-GRID / 0.4) * 2 * (kind == "an early bend")
    leaving = 0.06 * np.exp(0.7 * course) * (kind == "a competing exit")
    visits = np.arange(0, STEPS, 1 if kind == "300 values a person" else 25)
    return _cohort(rng, {"y": course}, 0.9 * settled, leaving, visits)


def many_markers(seed: int = 1, people: int = 500, markers: int = 50) -> Cohort:
    """Only `m0`, `m1` and `m2` bear on the hazard."""
    rng = np.random.default_rng(seed)
    courses = {f"m{number}": _lines(rng, people) for number in range(markers)}
    effect = 0.6 * courses["m0"] - 0.5 * courses["m1"] + 0.45 * courses["m2"]
    return _cohort(rng, courses, effect, np.zeros_like(effect), np.arange(0, STEPS, 50))


def _reaching_a_limit(rng: np.random.Generator, people: int) -> Cohort:
    """The event is the first value of 4 or more. A fifth of people start higher and grow, and whoever had a value of 1
    or more is seen again within about half a year, and not two years."""
    growing = rng.random((people, 1)) < 0.2
    course = growing * (rng.uniform(0.5, 3, (people, 1)) + rng.gamma(3, 0.1, (people, 1)) * GRID)
    values = course + 0.25 * _wandering(rng, people) + rng.normal(0, 0.15, (people, STEPS))
    end, status, visits = rng.uniform(5, YEARS, people), np.full(people, "none", object), []
    for person in range(people):
        step = 0
        while step < STEPS and GRID[step] < end[person]:
            if values[person, step] >= 4:
                end[person], status[person] = GRID[step], "event"
                break
            visits.append((person, GRID[step], values[person, step]))
            step += round((0.5 if values[person, step] >= 1 else 2) * rng.uniform(0.8, 1.2) / GRID[1])
    subjects = pd.DataFrame({"id": range(people), "age": rng.normal(60, 8, people), "end": end, "status": status})
    return ask(make_records(Metadata(), subjects, pd.DataFrame(visits, columns=["id", "time", "y"])), QUESTION)


def _lines(rng: np.random.Generator, people: int) -> Floats:
    return rng.normal(0, 0.8, (people, 1)) + rng.normal(0.03, 0.12, (people, 1)) * GRID


def _wandering(rng: np.random.Generator, people: int) -> Floats:
    """An Ornstein-Uhlenbeck process with an SD of 0.8 that forgets over three years."""
    kept = np.exp(-GRID[1] / 3)
    path = rng.normal(0, 0.8, (people, STEPS))
    for step in range(1, STEPS):
        path[:, step] = kept * path[:, step - 1] + np.sqrt(1 - kept**2) * path[:, step]
    return path


def _cohort(
    rng: np.random.Generator, courses: dict[str, Floats], effect: Floats, leaving: Floats, visits: np.ndarray
) -> Cohort:
    people = len(effect)
    age = rng.normal(60, 8, people)
    hazards = 0.05 * np.exp(effect + 0.03 * (age[:, None] - 60)), leaving
    steps = [(hazard.cumsum(axis=1) * GRID[1] < rng.exponential(size=(people, 1))).sum(axis=1) for hazard in hazards]
    times = np.c_[(np.transpose(steps) + rng.random((people, 2))) * GRID[1], rng.uniform(5, YEARS, people)]
    end, status = times.min(axis=1), np.array(["event", "exit", "none"])[times.argmin(axis=1)]
    person, visit = np.nonzero(GRID[visits] < end[:, None])
    values = {name: one[person, visits[visit]] + rng.normal(0, 0.35, len(person)) for name, one in courses.items()}
    subjects = pd.DataFrame({"id": range(people), "age": age, "end": end, "status": status})
    measured = pd.DataFrame({"id": person, "time": GRID[visits[visit]]} | values)
    return ask(make_records(Metadata(), subjects, measured), QUESTION)
