CREATE TABLE IF NOT EXISTS decisions (
    cohort TEXT, person_key TEXT, snapshot TEXT, made_at TIMESTAMP, action TEXT, decided_by TEXT, note TEXT,
    deferred_until DATE
);
CREATE TABLE IF NOT EXISTS approvals (cohort TEXT, run TEXT, approved_at TIMESTAMP, approved_by TEXT, note TEXT);
CREATE TABLE IF NOT EXISTS reviews (
    id TEXT PRIMARY KEY, cohort TEXT, question TEXT, snapshot TEXT, closed_at TIMESTAMP, closed_by TEXT, totals TEXT
);
