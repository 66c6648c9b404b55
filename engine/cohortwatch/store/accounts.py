"""The account of each load: its counts of rows, and its query list."""

import json

import pandas as pd

from cohortwatch.importing.account import QUERIES, Account
from cohortwatch.store.database import Connection, Store, insert, insert_row
from cohortwatch.store.erased import erased_among
from cohortwatch.store.snapshots import person_keys


def write_account(con: Connection, cohort: str, snapshot: str, account: Account) -> None:
    """Even an id that matches nobody gets a key, so that erasure finds its rows."""
    queries = account.queries[~account.queries["id"].isin(erased_among(con, cohort, account.queries["id"].unique()))]
    keys = person_keys(con, cohort, queries["id"][queries["id"] != ""]).astype(object)
    insert(con, "queries", queries.assign(snapshot=snapshot, person_key=keys).drop(columns="id"))
    totals = account.totals.to_json(orient="records")
    insert_row(con, "accounts", {"snapshot": snapshot, "totals": totals, "notes": json.dumps(account.notes)})


def load_account(store: Store, snapshot: str) -> Account | None:
    """None for a snapshot that did not come from files."""
    with store.connection():
        found = store.rows("SELECT totals, notes FROM accounts WHERE snapshot = ?", snapshot)
        queries = store.frame(
            "SELECT coalesce(label, '') AS id, queries.* FROM queries LEFT JOIN persons USING (person_key) "
            "WHERE snapshot = ? ORDER BY queries.rowid",
            snapshot,
        )
    return (
        Account(pd.DataFrame(json.loads(found[0][0])), queries[[*QUERIES, "lost"]], tuple(json.loads(found[0][1])))
        if found
        else None
    )
