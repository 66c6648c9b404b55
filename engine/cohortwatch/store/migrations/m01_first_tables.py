"""Format 1: the tables of release 0.1.0."""

from duckdb import DuckDBPyConnection

_TABLES = """
CREATE TABLE store AS SELECT 1 AS format, 0::BIGINT AS generation;
CREATE TABLE settings (cohort TEXT, name TEXT, value TEXT, PRIMARY KEY (cohort, name));
CREATE TABLE persons (cohort TEXT, label TEXT, person_key TEXT);
CREATE TABLE snapshots (id TEXT PRIMARY KEY, cohort TEXT, loaded_at TIMESTAMP, about TEXT);
CREATE TABLE people (
    snapshot TEXT, person_key TEXT, site TEXT, entry_date DATE, "end" DOUBLE, status TEXT
);
CREATE TABLE covariates (snapshot TEXT, person_key TEXT, name TEXT, number DOUBLE, text TEXT);
CREATE TABLE measurements (
    snapshot TEXT, person_key TEXT, time DOUBLE, marker TEXT, value DOUBLE, "limit" TINYINT
);
CREATE TABLE biopsies (snapshot TEXT, person_key TEXT, time DOUBLE, result TEXT);
CREATE TABLE accounts (snapshot TEXT PRIMARY KEY, totals TEXT, notes TEXT);
CREATE TABLE queries (
    snapshot TEXT, person_key TEXT, file TEXT, "row" BIGINT, "column" TEXT, value TEXT, fate TEXT, reason TEXT
);
CREATE TABLE erasures (cohort TEXT, fingerprint TEXT, erased_at TIMESTAMP);
CREATE TABLE erased_keys (fingerprint TEXT);
CREATE TABLE runs (
    id TEXT PRIMARY KEY, snapshot TEXT, made_at TIMESTAMP, analysis TEXT, details TEXT, fit BLOB
);
CREATE TABLE frames (owner TEXT, name TEXT, has_people BOOLEAN, parquet BLOB);
CREATE TABLE decisions (
    cohort TEXT, person_key TEXT, snapshot TEXT, made_at TIMESTAMP, action TEXT, decided_by TEXT, note TEXT,
    deferred_until DATE
);
CREATE TABLE approvals (cohort TEXT, run TEXT, approved_at TIMESTAMP, approved_by TEXT, note TEXT);
CREATE TABLE reviews (
    id TEXT PRIMARY KEY, cohort TEXT, question TEXT, snapshot TEXT, closed_at TIMESTAMP, closed_by TEXT, totals TEXT
);
CREATE TABLE links (
    id TEXT PRIMARY KEY, secret_hash TEXT, scope TEXT, made_by TEXT, made_at TIMESTAMP, expires_at TIMESTAMP,
    revoked_at TIMESTAMP
);
CREATE TABLE audit (happened_at TIMESTAMP, who TEXT, action TEXT, subject TEXT, person_key TEXT);
"""


def migrate(con: DuckDBPyConnection) -> None:
    con.execute(_TABLES)
