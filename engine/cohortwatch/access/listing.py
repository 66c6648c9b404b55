"""The links and the audit log as tables."""

import pandas as pd

from cohortwatch.access.links import list_links
from cohortwatch.access.scope import Scope
from cohortwatch.store.database import Store
from cohortwatch.store.links import audit_log


def links_table(store: Store) -> pd.DataFrame:
    rows = [
        (one.id, one.scope.recipient, one.scope.role, _reach(one.scope), one.state, one.expires_at.date(), one.made_by)
        for one in list_links(store)
    ]
    return pd.DataFrame(rows, columns=["Link", "For", "Role", "Reaches", "State", "Expires", "Made by"])


def audit_table(store: Store) -> pd.DataFrame:
    log = audit_log(store)
    log["happened_at"] = log["happened_at"].dt.strftime("%Y-%m-%d %H:%M:%S")
    return log.set_axis(["Time (UTC)", "Who", "Did", "What", "Cohort", "Patient"], axis=1).fillna("")


def _reach(scope: Scope) -> str:
    if scope.role == "team":
        return "everything"
    patients = [f"{len(scope.patients)} named patients"] * bool(scope.patients)
    return f"{scope.cohort}: " + ", ".join(["summary", *scope.sites, *patients])
