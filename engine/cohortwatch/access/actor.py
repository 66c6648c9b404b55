"""Who is acting, and what they may see and do. A sign-in gives an Actor, and so does the operating system's user."""

from typing import Literal

import pandas as pd
import psutil

from cohortwatch.base import Frozen
from cohortwatch.errors import SpecError
from cohortwatch.store.audit import AuditEntry

Role = Literal["team", "clinician", "viewer"]


class NotAllowed(SpecError):
    """The actor's role or reach does not cover the action."""


class Actor(Frozen):
    """verified: a sign-on service vouches for the name, which otherwise is only what a link or an account is called.

    cohorts: those within reach; None for all, present and future.
    sites, patients: whom a clinician may see, the patients by their random keys.
    question, summary: what someone outside the team is shown: a question's name, and a frozen summary's id.
    """

    name: str
    role: Role
    verified: bool = False
    cohorts: tuple[str, ...] | None = None
    sites: tuple[str, ...] = ()
    patients: tuple[str, ...] = ()
    question: str | None = None
    summary: str | None = None

    @property
    def is_team(self) -> bool:
        return self.role == "team"

    @property
    def runs_the_store(self) -> bool:
        return self.is_team and self.cohorts is None

    @property
    def signs_for_others(self) -> bool:
        """A team's link or account may be shared, as in a meeting, so whoever uses it says whose decision it is."""
        return self.is_team and not self.verified

    def reaches(self, cohort: str | None) -> bool:
        return self.cohorts is None or cohort in self.cohorts

    def visible(self, people: pd.DataFrame) -> pd.Index:
        """The keys, among the `Records.people` of a cohort within reach, of those whose own data may be shown."""
        if self.is_team:
            return people.index
        named = people["site"].isin(self.sites) | people.index.isin(self.patients)
        return people.index[named & (self.role == "clinician")]

    def require_team(self, to: str, cohort: str | None = None) -> None:
        """Raise unless this is a team member of the cohort or, with none named, of every cohort."""
        if not (self.is_team and self.reaches(cohort)):
            whose = "this cohort" if cohort else "every cohort"
            raise NotAllowed(f"Only a team member of {whose} may {to}. Ask one of them.")

    def signature(self, typed: str | None) -> str:
        """The name that goes under a decision, an approval or a closing."""
        return typed if typed is not None and self.signs_for_others else self.name

    def did(self, action: str, subject: str = "", cohort: str | None = None, patient: str | None = None) -> AuditEntry:
        return AuditEntry(self.name, self.verified, action, subject, cohort, patient)


def local_actor() -> Actor:
    """The operating system's user, as whom commands and Python act. Whoever can open the store's file has all of it."""
    return Actor(name=psutil.Process().username(), role="team")
