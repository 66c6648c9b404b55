CREATE TABLE IF NOT EXISTS links (
    id TEXT PRIMARY KEY, secret_hash TEXT, scope TEXT, made_by TEXT, made_at TIMESTAMP, expires_at TIMESTAMP,
    revoked_at TIMESTAMP
);
CREATE TABLE IF NOT EXISTS audit (happened_at TIMESTAMP, who TEXT, action TEXT, subject TEXT, person_key TEXT);
