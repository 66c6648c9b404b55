from datetime import timedelta

import pytest
import tomli_w
from click.testing import CliRunner

from benchmarks.review import MAPPING, write_extract
from cohortwatch.cli import cohortwatch
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import review_of
from cohortwatch.errors import SpecError
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate


def run(*arguments):
    result = CliRunner().invoke(cohortwatch, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_one_command_imports_reviews_closes_and_reports_and_can_be_repeated(store, tmp_path):
    design = SurveillanceDesign(men=60, follow_up=(0.01, 3), as_reported=True)
    simulated, before = simulate(design), design.cutoff - timedelta(days=92)
    first = write_extract(simulated.extract(before), tmp_path / "first")
    table = MAPPING | simulated.question.model_dump(mode="json", exclude_defaults=True)
    (first / "mapping.toml").write_text(tomli_w.dumps({"cohort": table}))
    run("import", "Our clinic", "--mapping", first / "mapping.toml", "--cutoff", before)

    second, out = write_extract(simulated.records, tmp_path / "second"), tmp_path / "reports"
    monthly = ("review", "Our clinic", second, "--cutoff", design.cutoff, "--out", out, "--close", "Registry")
    run(*monthly)
    assert "has these data already" in run(*monthly)
    assert sorted(path.suffix for path in out.iterdir()) == [".html", ".pdf", ".xlsx"]
    review = review_of(review_inputs(store, "our-clinic"))
    assert review.closed.closed_by == "Registry"
    assert review.totals.new == 60 - len(simulated.extract(before).people) > 0

    assert str(before) in run("report", "Our clinic", "--snapshot", before, "--out", out)
    assert "patient" in run("report", "Our clinic", "--patient", "0001", "--out", out)
    assert len(list(out.iterdir())) == 7
    for wrong in (
        ["other"],
        ["our-clinic", "--question", "x"],
        ["our-clinic", "--snapshot", "x"],
        ["our-clinic", "--patient", "9999"],
    ):
        with pytest.raises(SpecError):
            run("report", *wrong, "--out", out)
