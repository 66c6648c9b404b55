from pathlib import Path

import pytest

from cohortwatch.analysis.file import read_analysis
from cohortwatch.errors import SpecError

CASES = sorted((Path(__file__).parents[1] / "reference" / "cases").glob("*.toml"))
TEXT = next(case for case in CASES if case.stem == "joint-pbc").read_text()


def read(tmp_path, text):
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    return read_analysis(tmp_path / "a.toml")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_an_exported_analysis_reads_back_the_same(case, tmp_path):
    analysis = read_analysis(case)
    assert read(tmp_path, analysis.to_toml()) == analysis


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("covariates", "covariate", "unknown key.*covariate"),
        ('"log"', '"ln"', "transform.*log1p"),
        ('"joint"', '"jiont"', "jiont"),
        ('["alive"]', '["alive", "DEATH"]', "'death' is listed with two meanings"),
        ("[model]", "[model", "not a TOML file"),
        ('"apparent"', '"external"', "validate.cohort"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(SpecError, match=message):
        read(tmp_path, TEXT.replace(old, new))


def test_the_run_id_follows_the_meaning_not_the_spelling(tmp_path):
    run_id = read(tmp_path, TEXT).run_id
    assert read(tmp_path, "\ufeff" + TEXT.replace('fixed = "time"', "")).run_id == run_id
    assert read(tmp_path, "seed = 2\n" + TEXT).run_id != run_id
