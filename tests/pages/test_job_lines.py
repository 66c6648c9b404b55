from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo
from cohortwatch.jobs import process
from tests.clinic.clinic import JUNE, Extract, load


def test_a_jobs_line_names_its_cohort_on_the_pages_of_another(store, open_page, monkeypatch):
    Demo("pbc", [pbc.records()], pbc.QUESTIONS, []).save(store)
    load(store, Extract(JUNE))
    process.list_job(store, "job", process.Listing("Cox model", "models", {"cohort": "pbc"}, "pbc"))
    monkeypatch.setattr(process, "status", lambda store, job: process.Status("running", 0.5, "Fold 2"))

    def line(page, cohort):
        return open_page(store, page, cohort=cohort).get("progress")[0].proto.text

    assert line("cohort", "clinic") == line("import", "pbc") == "**Cox model for Mayo Clinic PBC**: Fold 2"
    assert line("cohort", "pbc") == "**Cox model**: Fold 2"
