CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, snapshot TEXT, made_at TIMESTAMP, analysis TEXT, details TEXT, fit BLOB
);
CREATE TABLE IF NOT EXISTS frames (owner TEXT, name TEXT, has_people BOOLEAN, parquet BLOB);
