"""Rewriting the JSON that a column holds."""

import json
from collections.abc import Callable
from typing import Any

from duckdb import DuckDBPyConnection


def rewrite_json(
    con: DuckDBPyConnection, table: str, column: str, change: Callable[[Any], Any], where: str = "true"
) -> None:
    """Replace each document by what `change` returns for it."""
    for row, text in con.execute(f"SELECT rowid, {column} FROM {table} WHERE {where}").fetchall():
        con.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [json.dumps(change(json.loads(text))), row])
