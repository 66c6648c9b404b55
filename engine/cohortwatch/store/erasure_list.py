"""The hashes of erased ids, kept in a file beside the store too, so that they outlast damage to it."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from cohortwatch.files import write_whole

NAME = "erasures.txt"


def write_out(con: DuckDBPyConnection, home: Path) -> None:
    """The file only ever grows."""
    entries = _read(home) | set(con.execute("SELECT cohort, fingerprint FROM erasures").fetchall())
    if entries:
        write_whole({home / NAME: "".join(f"{hashed} {cohort}\n" for cohort, hashed in sorted(entries)).encode()})


def bring_in(con: DuckDBPyConnection, home: Path) -> None:
    for entry in _read(home) - set(con.execute("SELECT cohort, fingerprint FROM erasures").fetchall()):
        con.execute("INSERT INTO erasures (cohort, fingerprint) VALUES (?, ?)", entry)


def _read(home: Path) -> set[tuple[str, str]]:
    lines = (home / NAME).read_text(encoding="utf-8").splitlines() if (home / NAME).exists() else []
    return {(cohort, hashed) for hashed, _, cohort in (line.partition(" ") for line in lines)}
