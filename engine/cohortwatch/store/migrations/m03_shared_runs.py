"""A shared summary names its run in a key of its own, and not only in the sentence that gives its source."""

import re
from typing import Any

from duckdb import DuckDBPyConnection

from cohortwatch.store.migrations.stored_json import rewrite_json


def migrate(con: DuckDBPyConnection) -> None:
    rewrite_json(con, "settings", "value", _with_run, where="name LIKE 'shared/%'")


def _with_run(summary: dict[str, Any]) -> dict[str, Any]:
    named = re.search(r"Model (\w+)\.$", summary["source"])
    return summary | {"run": named[1] if named else None}
