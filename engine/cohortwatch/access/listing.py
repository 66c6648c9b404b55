"""The links and the audit log as tables, as far as an actor's cohorts reach."""

import pandas as pd

from cohortwatch.access.actor import Actor
from cohortwatch.access.links import Link, Scope, list_links
from cohortwatch.store.audit import audit_log
from cohortwatch.store.database import Store

_AUDIT_COLUMNS = {
    "happened_at": "Time (UTC)",
    "who": "Who",
    "action": "Did",
    "subject": "What",
    "cohort": "Cohort",
    "patient": "Patient",
}


def links_of(store: Store, actor: Actor) -> list[Link]:
    return [link for link in list_links(store) if actor.is_team and actor.reaches(link.scope.cohort)]


def links_table(store: Store, actor: Actor) -> pd.DataFrame:
    rows = [
        (one.id, _for_whom(one.scope), one.scope.role, reach(one.scope), one.state, one.expires_at.date(), one.made_by)
        for one in links_of(store, actor)
    ]
    return pd.DataFrame(rows, columns=["Link", "For", "Role", "Reaches", "State", "Expires", "Made by"])


def audit_table(store: Store, actor: Actor) -> pd.DataFrame:
    log = audit_log(store)
    log = log.loc[[actor.is_team and actor.reaches(cohort) for cohort in log["cohort"]]]
    log = log.assign(
        happened_at=log["happened_at"].dt.strftime("%Y-%m-%d %H:%M:%S"),
        who=log["who"].mask(log["verified"], log["who"] + " (verified)"),
    )
    return log[list(_AUDIT_COLUMNS)].rename(columns=_AUDIT_COLUMNS).fillna("")


def reach(scope: Scope) -> str:
    if scope.role == "team":
        return scope.cohort or "everything"
    patients = [f"{len(scope.patients)} named patients"] if scope.patients else []
    return f"{scope.cohort}: " + ", ".join(["summary", *scope.sites, *patients])


def _for_whom(scope: Scope) -> str:
    if scope.email:
        return f"{scope.email} (signs in)"
    return f"The group {scope.group} (signs in)" if scope.group else scope.recipient
