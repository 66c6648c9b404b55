"""A snapshot can be replaced or withdrawn, and keeps its mapping. A query says what, if anything, was lost."""

from duckdb import DuckDBPyConnection

# No earlier load was compared with the one before it, so each is in doubt.
_CHANGES = """
ALTER TABLE snapshots ADD COLUMN chosen_at TIMESTAMP;
ALTER TABLE snapshots ADD COLUMN replaced_by TEXT;
ALTER TABLE snapshots ADD COLUMN withdrawn TEXT;
ALTER TABLE snapshots ADD COLUMN doubted BOOLEAN DEFAULT true;
ALTER TABLE snapshots ADD COLUMN mapping TEXT;
ALTER TABLE queries ADD COLUMN lost TEXT DEFAULT '';

UPDATE snapshots SET mapping = value FROM settings
WHERE settings.cohort = snapshots.cohort AND name = 'mapping'
    AND loaded_at = (SELECT max(loaded_at) FROM snapshots later WHERE later.cohort = snapshots.cohort);

UPDATE queries SET lost = CASE file
    WHEN (SELECT json_extract_string(mapping, '$.mapping.biopsies') FROM snapshots WHERE id = snapshot) THEN 'biopsy'
    WHEN (SELECT json_extract_string(mapping, '$.mapping.subjects') FROM snapshots WHERE id = snapshot) THEN 'detail'
    ELSE 'value' END
WHERE fate = 'unreadable' OR reason LIKE 'the id is not in%' OR reason LIKE 'an impossible%';
"""


def migrate(con: DuckDBPyConnection) -> None:
    con.execute(_CHANGES)
