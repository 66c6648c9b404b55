"""One small clinic, as typed tables, and the command that loads it."""

import tomllib
from datetime import date, timedelta
from decimal import Decimal

import tomli_w
from click.testing import CliRunner

from cohortwatch.cli import cohortwatch
from cohortwatch.store.snapshots import every_snapshot

ENTRIES = {1000 + n: date(2021, 1, 4) + timedelta(days=9 * n) for n in range(40)}
SUBJECTS = [
    {"id": id, "diagnosed": day, "site": "Zürich" if id % 2 else "North", "volume": 30.125 + id % 7}
    | {"status": "treated" if id % 5 == 0 else "active", "last_seen": day + timedelta(days=800)}
    for id, day in ENTRIES.items()
]
VISITS = [
    {"id": id, "taken": day + timedelta(days=180 * n), "psa": Decimal(f"{4 + n}.{id % 4}25")}
    for id, day in ENTRIES.items()
    for n in range(4)
]
KEYS = tomllib.loads("""
time = "taken"
entry = "diagnosed"
site = "site"
end = "last_seen"
outcome = "status"
events = { treatment = ["treated"] }
no_event = ["active"]
""")


def command(*words):
    return CliRunner().invoke(cohortwatch, list(map(str, words)), catch_exceptions=False).output


def load_mapping(folder, **tables):
    (folder / "clinic.toml").write_text(tomli_w.dumps({"cohort": KEYS | tables}), encoding="utf-8")
    return command("import", "clinic", "--mapping", folder / "clinic.toml")


def snapshots(store):
    return [one.id for one in every_snapshot(store, "clinic")]


def files_holding(secret, *folders):
    return [
        one for folder in folders for one in folder.rglob("*") if one.is_file() and secret.encode() in one.read_bytes()
    ]
