import pytest

from cohortwatch.analysis.file import CohortSpec
from cohortwatch.importing.load import read_files


@pytest.fixture
def read(tmp_path):
    """read(subjects="id,...", visits=..., **keys) writes the tables, given as text or bytes, and reads them."""

    def reading(**keys):
        for role in ("subjects", "visits", "biopsies"):
            if isinstance(content := keys.get(role), bytes) or "\n" in (content or ""):
                keys[role] = f"{role}.csv"
                (tmp_path / keys[role]).write_bytes(content if isinstance(content, bytes) else content.encode())
        spec = CohortSpec(**keys).beside(tmp_path)
        return read_files(spec, question=spec.question, spellings=["psa", "age"])

    return reading


@pytest.fixture
def values():
    """A reading's measurements as sorted tuples of id, time, marker and value."""
    return lambda reading: sorted(
        (row.id, round(row.time, 6), row.marker, round(row.value, 6))
        for row in reading.records.measurements.itertuples()
    )
