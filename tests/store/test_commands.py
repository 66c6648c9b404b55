from click.testing import CliRunner

from cohortwatch.actions.loading import mapping_file
from cohortwatch.cli import cohortwatch
from cohortwatch.store.snapshots import list_snapshots, load_records


def run(*arguments, answers=None):
    result = CliRunner().invoke(cohortwatch, list(map(str, arguments)), answers, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_saved_mapping_starts_another_cohort(store, first, tmp_path):
    (file := tmp_path / "jan" / "mapping.toml").write_text(mapping_file(store, "as"), encoding="utf-8")
    said = run("import", "Second Site", "--mapping", file, "--queries", tmp_path / "queries.csv")
    assert "lab-jan.csv: 4 rows received = 2 used + 0 duplicate + 1 excluded + 1 unreadable." in said
    assert list_snapshots(store, "second-site")[0].about.title == "Second Site"
    assert "lab-jan.csv,4,GONE-2,psa,SECRET,unreadable,not a number" in (tmp_path / "queries.csv").read_text()


def test_backup_import_erase_and_restore(store, first, extract, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    run("backup", folder)
    run("import", "as", extract("feb", (",m\n", ",x\n")), "--cutoff", "2021-04-01", "--accept-new-codes")
    assert [str(one.about.cutoff) for one in list_snapshots(store)] == ["2021-03-01", "2021-04-01"]
    run("erase", "as", answers="GONE-2\ny\n")
    run("restore", *folder.iterdir(), "--yes")
    (only,) = list_snapshots(store)
    assert load_records(store, only.id).people["label"].tolist() == ["KEPT-1"]
