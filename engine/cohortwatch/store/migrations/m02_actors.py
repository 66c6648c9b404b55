"""Format 2: the audit log says in which cohort, and whether the name was verified; a snapshot, its release."""

from duckdb import DuckDBPyConnection


def migrate(con: DuckDBPyConnection) -> None:
    con.execute("ALTER TABLE audit ADD COLUMN cohort TEXT")
    con.execute("ALTER TABLE audit ADD COLUMN verified BOOLEAN DEFAULT false")
    con.execute("UPDATE audit SET cohort = persons.cohort FROM persons WHERE persons.person_key = audit.person_key")
    con.execute("ALTER TABLE snapshots ADD COLUMN version TEXT DEFAULT '0.1.0'")
