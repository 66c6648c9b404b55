CREATE TABLE IF NOT EXISTS settings (cohort TEXT, name TEXT, value TEXT, PRIMARY KEY (cohort, name));
CREATE TABLE IF NOT EXISTS persons (cohort TEXT, label TEXT, person_key TEXT);
CREATE TABLE IF NOT EXISTS snapshots (id TEXT PRIMARY KEY, cohort TEXT, loaded_at TIMESTAMP, about TEXT);
CREATE TABLE IF NOT EXISTS people (
    snapshot TEXT, person_key TEXT, site TEXT, entry_date DATE, "end" DOUBLE, status TEXT
);
CREATE TABLE IF NOT EXISTS covariates (snapshot TEXT, person_key TEXT, name TEXT, number DOUBLE, text TEXT);
CREATE TABLE IF NOT EXISTS measurements (
    snapshot TEXT, person_key TEXT, time DOUBLE, marker TEXT, value DOUBLE, "limit" TINYINT
);
CREATE TABLE IF NOT EXISTS biopsies (snapshot TEXT, person_key TEXT, time DOUBLE, result TEXT);
