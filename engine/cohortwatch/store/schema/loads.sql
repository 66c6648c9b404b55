CREATE TABLE IF NOT EXISTS accounts (snapshot TEXT PRIMARY KEY, totals TEXT, notes TEXT);
CREATE TABLE IF NOT EXISTS queries (
    snapshot TEXT, person_key TEXT, file TEXT, "row" BIGINT, "column" TEXT, value TEXT, fate TEXT, reason TEXT
);
CREATE TABLE IF NOT EXISTS erasures (cohort TEXT, fingerprint TEXT, erased_at TIMESTAMP);
CREATE TABLE IF NOT EXISTS erased_keys (fingerprint TEXT);
