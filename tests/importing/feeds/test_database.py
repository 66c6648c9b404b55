import os
import secrets
from datetime import UTC, date, datetime, time

import pandas as pd
import pytest
import sqlalchemy as sa
import tomli_w

from cohortwatch.actions.loading import mapping_file, saved_feed
from cohortwatch.errors import DataError, SpecError
from cohortwatch.importing.feeds.database import query
from cohortwatch.store.database import Store
from tests.importing.feeds.clinic_tables import KEYS, SUBJECTS, VISITS, command, files_holding, load_mapping, snapshots

PASSWORD = "canary-password"
QUERIES = {
    "database": "CLINIC_DATABASE",
    "subjects": "sql:SELECT * FROM subjects WHERE status LIKE '%' AND site <> ':x;' ORDER BY id DESC;",
    "visits": "sql:-- Every result\nSELECT * FROM visits",
}
TABLES = (
    "subjects (id INTEGER, diagnosed DATE, site TEXT, volume FLOAT, status TEXT, last_seen TIMESTAMP)",
    "visits (id NUMERIC(12, 2), taken DATE, psa NUMERIC(8, 3))",
)


@pytest.fixture
def postgres():
    """The URL of a new database."""
    if not (server := os.environ.get("COHORTWATCH_TEST_POSTGRES")):
        pytest.skip("THE POSTGRESQL TESTS DID NOT RUN: .ci/run starts a server and sets COHORTWATCH_TEST_POSTGRES")
    url, name = sa.make_url(server).set(drivername="postgresql+pg8000"), f"test_{secrets.token_hex(4)}"
    with sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect() as con:
        con.exec_driver_sql(f"CREATE DATABASE {name}")
    return url.set(database=name, password=PASSWORD)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path, monkeypatch):
    """Runs a statement in the clinic's database."""
    local = sa.make_url(f"sqlite:///{tmp_path}/clinic.sqlite")
    url = local if request.param == "sqlite" else request.getfixturevalue("postgres")
    monkeypatch.setenv("CLINIC_DATABASE", url.render_as_string(hide_password=False).replace("+pg8000", ""))

    def execute(sql, rows=None):
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as con:
            result = con.execute(sa.text(sql), rows)
            return result.scalar() if result.returns_rows else None

    for table, rows in zip(TABLES, (SUBJECTS, VISITS), strict=True):
        execute(f"CREATE TABLE {table}")
        marks = ", ".join(f":{name}" for name in rows[0])
        execute(
            f"INSERT INTO {table.split()[0]} VALUES ({marks})", [{k: str(v) for k, v in row.items()} for row in rows]
        )
    return execute


def test_a_cohort_from_a_database_is_the_one_from_files(database, store, tmp_path):
    for name, rows in (("subjects", SUBJECTS), ("visits", VISITS)):
        pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
    load_mapping(tmp_path, subjects="subjects.csv", visits="visits.csv")
    (from_files,) = snapshots(store)
    # A snapshot's id is the hash of its content.
    assert f"has these data already, as snapshot {from_files}" in load_mapping(tmp_path, **QUERIES)
    assert "already" in load_mapping(tmp_path, **QUERIES | {"subjects": "subjects.csv"})
    assert "already" in command("import", "clinic")
    load_mapping(tmp_path, subjects="subjects.csv", visits="visits.csv")
    with pytest.raises(SpecError, match="has no feed"):
        command("import", "clinic")


def test_a_review_needs_no_files_and_keeps_no_secret(database, store, tmp_path):
    said = load_mapping(tmp_path, **QUERIES)
    database("INSERT INTO visits VALUES (1001, '2023-03-01', 9.5)")
    said += command("review", "clinic", "--out", tmp_path / "reports") + command("backup", tmp_path / "backup")
    assert len(snapshots(store)) == 2 and list((tmp_path / "reports").glob("*.pdf"))
    assert PASSWORD not in said and not files_holding(PASSWORD, tmp_path)
    assert "SELECT" not in mapping_file(store, "clinic")


def test_a_backup_brings_no_feed_with_it(database, store, tmp_path, monkeypatch):
    load_mapping(tmp_path, **QUERIES)
    command("backup", tmp_path / "backup")
    monkeypatch.setenv("COHORTWATCH_HOME", str(tmp_path / "other"))
    command("restore", tmp_path / "backup", "--yes")
    assert snapshots(Store()) == snapshots(store)
    assert saved_feed(store, "clinic") and not saved_feed(Store(), "clinic")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DELETE FROM visits", "visits query gave no rows"),
        ("DROP TABLE visits", "visits query failed.*visits"),
        ("DELETE FROM subjects WHERE id > 1010", "Nothing was loaded"),
    ],
)
def test_a_failing_feed_changes_nothing(database, store, tmp_path, change, message):
    load_mapping(tmp_path, **QUERIES)
    before = snapshots(store)
    database(change)
    with pytest.raises(DataError, match=message):
        command("review", "clinic", "--out", tmp_path / "reports")
    assert snapshots(store) == before and not (tmp_path / "reports").exists()


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM visits",
        "SELECT 1; COMMIT; DELETE FROM visits",
        "WITH one AS (SELECT 1) DELETE FROM visits RETURNING *",
        "WITH gone AS (DELETE FROM visits RETURNING *) SELECT * FROM gone",
    ],
)
def test_a_query_cannot_write(database, tmp_path, sql):
    with pytest.raises((DataError, SpecError), match=r"one SELECT|read-?only|syntax error"):
        load_mapping(tmp_path, **QUERIES | {"visits": f"sql:{sql}"})
    assert database("SELECT count(*) FROM visits") == len(VISITS)


def test_a_slow_query_is_given_up(postgres, store, tmp_path, monkeypatch):
    monkeypatch.setenv("CLINIC_DATABASE", postgres.render_as_string(hide_password=False))
    with pytest.raises(DataError, match=r"did not answer within 0\.2 seconds"):
        load_mapping(tmp_path, database="CLINIC_DATABASE", visits="sql:SELECT pg_sleep(60)", feed_timeout=0.2)
    assert not snapshots(store)


def test_a_timestamp_keeps_the_day_of_the_databases_clock(postgres):
    with sa.create_engine(postgres, poolclass=sa.NullPool).begin() as con:
        con.exec_driver_sql(f"ALTER DATABASE {postgres.database} SET timezone = 'Pacific/Auckland'")
    moment = datetime.combine(date(2025, 1, 19), time(20), UTC)
    sql = f"SELECT '{moment}'::timestamptz AS taken, NULL::date AS none, 12345678901234567890::numeric AS id"
    (sheet,) = query(postgres.render_as_string(hide_password=False), {"query": sql}, 60)
    assert [cells[0] for cells in sheet.cells] == ["2025-01-20 09:00:00", "", "12345678901234567890"]


@pytest.mark.parametrize(
    "url", ["", PASSWORD, f"postgresql://me:{PASSWORD}@/x?unix_sock={{}}/none", "sqlite:///{}/none"]
)
def test_a_wrong_url_is_not_repeated(url, tmp_path, monkeypatch):
    monkeypatch.setenv("CLINIC_DATABASE", url.format(tmp_path))
    with pytest.raises((DataError, SpecError), match=r"URL|not set") as error:
        load_mapping(tmp_path, **QUERIES)
    assert PASSWORD not in str(error.value) and not (tmp_path / "none").exists()


@pytest.mark.parametrize("keys", [{"database": f"postgresql://me:{PASSWORD}@host/x"}, {"redcap": "AB" * 16}])
def test_a_secret_in_place_of_its_name_is_refused(keys, tmp_path):
    with pytest.raises(SpecError, match="not the secret") as error:
        load_mapping(tmp_path, **QUERIES | keys)
    assert not any(secret in str(error.value) for secret in keys.values())


@pytest.mark.parametrize("url", ["https://:{}@redcap.invalid/api/", "https://redcap.invalid/api/#token={}"])
def test_an_address_with_a_secret_in_it_is_refused(url, tmp_path):
    with pytest.raises(SpecError, match="no token or password") as error:
        load_mapping(tmp_path, **QUERIES, redcap_url=url.format(PASSWORD))
    assert PASSWORD not in str(error.value)


def test_an_analysis_file_reads_a_database(database, tmp_path):
    model = {"family": "cox", "covariates": "volume"}
    (tmp_path / "cox.toml").write_text(tomli_w.dumps({"cohort": KEYS | QUERIES, "model": model}))
    command("run", tmp_path / "cox.toml", "--out", tmp_path / "out")
    assert files_holding("volume", tmp_path / "out") and not files_holding(PASSWORD, tmp_path)
